// Package host is the part of OpenShift's roles that runs on an etcd member or client.
package host

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/statedir"
)

// Survey reports a host's certificates, and the public key to which the CA host seals what it sends.
var Survey = ansible.New("node.openshift_survey", ansible.Doc{}, survey)

// A Target is where a host keeps its files.
type Target struct {
	Host   string `json:"host" required:"true"`
	Dir    string `json:"dir" required:"true" path:"true"`
	Prefix string `json:"prefix"`
	// Profiles is empty for a survey that only looks for signs of a CA.
	Profiles []string `json:"profiles" choices:"server,peer,client"`
	Owner    string   `json:"owner"`
	// ForEtcd gives the files to the user etcd, if there is one and no Owner.
	ForEtcd  bool   `json:"for_etcd"`
	StateDir string `json:"state_dir" path:"true"`
}

// Surveyed is the public side of a host's files.
type Surveyed struct {
	Target
	Have       *plan.Have `json:"have"`
	SealingKey []byte     `json:"sealing_key,omitempty"`
}

type surveyResult struct {
	ansible.Result
	Survey Surveyed `json:"survey"`
	// Missing is set if the host lacks a file that OpenShift's role looked for.
	Missing bool `json:"missing"`
}

// Path returns the place of one of the host's files.
func (t Target) Path(name string) string { return filepath.Join(t.Dir, t.Prefix+name) }

// Want returns the host's CA file, and then a pair for each profile. Their IDs are the profiles.
func (t Target) Want() *layout.Want {
	items := []layout.Item{{Kind: layout.Trust, CA: "ca", Path: t.Path("ca.crt")}}
	for _, profile := range slices.Compact(slices.Sorted(slices.Values(t.Profiles))) {
		items = append(items, layout.Item{Kind: layout.Leaf, CA: "ca", ID: profile, Path: t.Path(profile + ".crt"), KeyPath: t.Path(profile + ".key")})
	}
	return install.Want(items...)
}

func survey(c *ansible.Context, o *struct {
	Target Target `json:"target" required:"true"`
}) (*surveyResult, error) {
	r := &surveyResult{Survey: Surveyed{Target: o.Target}}
	s := &r.Survey
	if err := pki.CheckFileName(s.Prefix + "ca.crt"); err != nil {
		return nil, fmt.Errorf("etcd_cert_prefix: %w", err)
	}
	if _, err := s.rights(); err != nil {
		return nil, err
	}
	if err := Absolute(s.Dir); err != nil {
		return nil, fmt.Errorf("etcd_cert_config_dir: %w", err)
	}
	if len(s.Profiles) == 0 {
		s.Profiles = []string{"server", "peer", "client"}
	} else if !c.Check {
		state, err := s.keep()
		if err != nil {
			return nil, err
		}
		defer state.Close()
		key, err := state.SealingKey()
		if err == nil {
			s.SealingKey, err = key.Public()
		}
		if err != nil {
			return nil, err
		}
	}
	found := install.Read(s.Want(), nil, c.Now)
	s.Have = found.Have
	r.Missing = slices.ContainsFunc(found.Want.Items, func(it layout.Item) bool {
		return found.Files[it.Path] == nil || it.ID == "client" && found.Files[it.KeyPath] == nil
	})
	return r, nil
}

// Absolute refuses a relative path.
func Absolute(paths ...string) error {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			return fmt.Errorf("the path %q is relative, so its place would depend on how Ansible connects; start it with / or ~/", path)
		}
	}
	return nil
}

// rights states nothing where the files stay with whoever has them. OpenShift runs the server
// role before etcd's package has made its user, so the lack of that one is no error.
func (t Target) rights() (install.Rights, error) {
	var o install.Ownership
	switch root := os.Geteuid() == 0; {
	case t.Owner != "":
		o.Owner, o.Group, _ = strings.Cut(t.Owner, ":")
	case root && t.ForEtcd:
		if _, err := install.LookupOwner("etcd:etcd"); err == nil {
			o.Owner, o.Group = "etcd", "etcd"
		}
	case root && slices.Equal(t.Profiles, []string{"client"}):
		o.Owner, o.Group = "0", "0"
	}
	rights, err := o.Rights()
	if err != nil {
		err = fmt.Errorf("etcd_cert_owner: %w", err)
	}
	return rights, err
}

// keep locks the host's state: its sealing key, the journal and the files that were replaced.
func (t Target) keep() (_ *files.Session, err error) {
	if t.StateDir == "" {
		t.StateDir, err = statedir.DataDir()
	}
	if err = cmp.Or(err, Absolute(t.StateDir)); err != nil {
		return nil, fmt.Errorf("pki_state_dir: %w", err)
	}
	return files.Keep(filepath.Join(t.StateDir, "openshift"))
}
