package openshift

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/hostkit"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/statedir"
)

// Survey is openshift_survey.
var Survey = ansible.New("openshift_survey", ansible.Doc{
	Short:       "Report a host's OpenShift etcd certificates",
	Description: `Runs on an etcd member or client, for the OpenShift roles. Returns its certificates, the identifiers of its keys, and the public key to which the CA host seals what it sends. It changes none of those files.`,
	Examples:    example("etcd_server_certificates"),
}, look)

const trustFile = "ca.crt"

var leafSuffixes = []string{".key", ".csr", ".crt"}

// target is where a host keeps its files.
type target struct {
	Host     string   `json:"host" required:"true" doc:"The host's name in the inventory."`
	Dir      string   `json:"dir" required:"true" path:"true" doc:"C(etcd_cert_config_dir)."`
	Prefix   string   `json:"prefix" doc:"C(etcd_cert_prefix)."`
	Profiles []string `json:"profiles" choices:"server,peer,client" doc:"The certificates. Unset, it only looks for signs of a CA."`
	Owner    string   `json:"owner" doc:"C(etcd_cert_owner)."`
	ForEtcd  bool     `json:"for_etcd" doc:"Without I(owner), give the files to the user C(etcd) if there is one."`
	StateDir string   `json:"state_dir" path:"true" doc:"C(pki_state_dir)."`
}

// A survey is the public side of a host's files.
type survey struct {
	Host     string   `json:"host"`
	Dir      string   `json:"dir"`
	Prefix   string   `json:"prefix"`
	Profiles []string `json:"profiles"`
	// Files is by name without the prefix.
	Files      map[string]*plan.File `json:"files"`
	SealingKey []byte                `json:"sealing_key,omitempty"`
}

func (s *survey) path(name string) string { return filepath.Join(s.Dir, s.Prefix+name) }

// evidence names a file that some CA must have made, or is empty.
func (s *survey) evidence() string {
	for _, name := range []string{trustFile, "server.crt", "peer.crt", "client.crt"} {
		if s.Files[name] != nil {
			return s.path(name)
		}
	}
	return ""
}

type surveyOptions struct {
	Target target `json:"target" required:"true" doc:"The host's files."`
}

type surveyResult struct {
	ansible.Result
	Survey  *survey `json:"survey" opaque:"true" doc:"For M(certwright.kube.openshift_cert) and M(certwright.kube.openshift_ca)."`
	Missing bool    `json:"missing" doc:"Whether the host lacks a file that OpenShift's role looked for."`
}

func look(c *ansible.Context, o *surveyOptions) (*surveyResult, error) {
	t := o.Target
	s := &survey{Host: t.Host, Dir: t.Dir, Prefix: t.Prefix, Profiles: t.Profiles, Files: map[string]*plan.File{}}
	if len(t.Profiles) == 0 {
		t.Profiles = []string{"server", "peer", "client"}
	} else if !c.Check {
		state, err := t.openState()
		if err != nil {
			return nil, err
		}
		defer state.lock.Release()
		if s.SealingKey, err = state.key.Public(); err != nil {
			return nil, err
		}
	}
	files, err := t.read()
	if err != nil {
		return nil, err
	}
	if _, err := t.owner(); err != nil {
		return nil, err
	}
	r := &surveyResult{Survey: s}
	for name, f := range files {
		if f.File != nil {
			s.Files[name] = f.File
		} else if filepath.Ext(name) == ".crt" || name == "client.key" {
			r.Missing = true
		}
	}
	return r, nil
}

// names lists the host's files without their prefix.
func (t target) names() []string {
	names := []string{trustFile}
	for _, profile := range slices.Compact(slices.Sorted(slices.Values(t.Profiles))) {
		for _, suffix := range leafSuffixes {
			names = append(names, profile+suffix)
		}
	}
	return names
}

func (t target) read() (map[string]*hostkit.Found, error) {
	if err := pki.CheckFileName(t.Prefix + trustFile); err != nil {
		return nil, fmt.Errorf("etcd_cert_prefix: %w", err)
	}
	if err := absolute(t.Dir); err != nil {
		return nil, fmt.Errorf("etcd_cert_config_dir: %w", err)
	}
	contents := map[string]hostkit.Content{".crt": hostkit.Certs, ".key": hostkit.Key, ".csr": hostkit.Other}
	files := map[string]*hostkit.Found{}
	for _, name := range t.names() {
		f, err := hostkit.Read(filepath.Join(t.Dir, t.Prefix+name), contents[filepath.Ext(name)])
		if err != nil {
			return nil, err
		}
		files[name] = f
	}
	return files, nil
}

// owner is nil where the files stay with whoever has them. OpenShift runs the server
// role before etcd's package has made its user, so the lack of that one is no error.
func (t target) owner() (*disk.Owner, error) {
	root := os.Geteuid() == 0
	switch {
	case t.Owner != "":
		owner, err := install.LookupOwner(t.Owner)
		if err != nil {
			return nil, fmt.Errorf("the files' owner %q does not exist; create it first, or correct etcd_cert_owner (numbers work too)", t.Owner)
		}
		if !root && owner.UID != os.Geteuid() {
			return nil, fmt.Errorf("only root can give files to %q; use become, or leave etcd_cert_owner unset", t.Owner)
		}
		return &owner, nil
	case root && t.ForEtcd:
		if owner, err := install.LookupOwner("etcd:etcd"); err == nil {
			return &owner, nil
		}
	case root && slices.Equal(t.Profiles, []string{"client"}):
		return &disk.Owner{}, nil
	}
	return nil, nil
}

// state is the host's locked private folder: the sealing key, the journal and replaced files.
type state struct {
	dir  string
	lock *disk.Lock
	key  bundle.Key
}

func (t target) openState() (*state, error) {
	base := t.StateDir
	if base == "" {
		var err error
		if base, err = statedir.DataDir(); err != nil {
			return nil, fmt.Errorf("%w; set pki_state_dir", err)
		}
	}
	s := &state{dir: filepath.Join(base, "openshift")}
	err := cmp.Or(absolute(base), files.CheckPrivate(s.dir))
	if err == nil {
		s.lock, err = disk.Exclusive(s.dir)
	}
	if err != nil {
		return nil, fmt.Errorf("pki_state_dir: %w", err)
	}
	if err := cmp.Or(s.lock.Keep(), disk.Recover(s.dir), s.loadKey()); err != nil {
		s.lock.Release()
		return nil, err
	}
	return s, nil
}

func (s *state) loadKey() error {
	path := filepath.Join(s.dir, "sealing.key")
	key, _, err := disk.Read(path, pki.MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(key) != bundle.KeySize {
		key = bundle.NewKey()
		err = disk.WriteFile(disk.File{Path: path, Data: key, Mode: 0o600})
	}
	s.key = key
	return err
}
