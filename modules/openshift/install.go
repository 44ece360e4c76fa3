package openshift

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/hostkit"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// Install is openshift_install.
var Install = ansible.New("openshift_install", ansible.Doc{
	Short:       "Install a host's OpenShift etcd certificates",
	Description: `Runs on an etcd member or client, for the OpenShift roles. Opens what the CA host sealed, verifies it, and switches all files together. It also repairs modes and owners. It restarts nothing.`,
	Examples:    example("etcd_server_certificates"),
}, put)

const (
	fileMode = 0o600
	dirMode  = 0o700
)

type installOptions struct {
	Target   target   `json:"target" required:"true" doc:"The host's files."`
	Delivery delivery `json:"delivery" opaque:"true" doc:"From M(certwright.kube.openshift_cert)."`
	OwnDir   bool     `json:"own_dir" doc:"The folder is etcd's alone, and gets the files' owner."`
}

type installResult struct {
	ansible.Result
	Replaced bool `json:"replaced" doc:"Whether the content of a file changed, so that its user must restart."`
}

func put(c *ansible.Context, o *installOptions) (*installResult, error) {
	t := o.Target
	var s *state
	var members map[string][]byte
	owner, err := t.owner()
	if err == nil && !c.Check {
		if s, err = t.openState(); err == nil {
			defer s.lock.Release()
			members, err = o.open(s, c.Now)
		}
	}
	if err != nil {
		return nil, err
	}
	files, err := t.read()
	if err != nil {
		return nil, err
	}

	r := &installResult{}
	var writes, fixes []disk.File
	for _, name := range t.names() {
		f, reason := files[name], o.Delivery.Reasons[name]
		data, delivered := members[name]
		// Leaves follow the tarball even when they are good, so that the two stay the same.
		differs := delivered && string(data) != string(f.Data) && (name != trustFile || reason != "")
		switch {
		case differs || c.Check && reason != "":
			// What it replaces is kept below, so only a CA's file is in the way.
			output := replace.Output{What: "the host's files", Kind: replace.Pair, Ours: func(string) bool { return true }}
			if _, err := output.Check(f.Path); err != nil {
				return nil, err
			}
			r.Changes = append(r.Changes, sign.Written(f.Path, f.File != nil, cmp.Or(reason, change.Content), pki.Describe(f.Cert()), describe(data)))
			writes = append(writes, disk.File{Path: f.Path, Data: data, Mode: fileMode, Owner: cmp.Or(owner, disk.Keep(f.Path))})
			if s != nil && len(f.Data) > 0 {
				kept := filepath.Join(s.dir, "replaced", plan.Sum([]byte(t.Dir))[:16], t.Prefix+name)
				writes = append(writes, disk.File{Path: kept, Data: f.Data, Mode: fileMode})
			}
		case f.File == nil || filepath.Ext(name) == ".csr":
		default:
			mode := os.FileMode(fileMode)
			if filepath.Ext(name) == ".crt" && f.Mode == 0o644 {
				mode = f.Mode // Someone may rely on reading it.
			}
			fixes = r.fix(fixes, f, mode, owner)
		}
	}
	var dirOwner *disk.Owner
	if o.OwnDir {
		dirOwner = owner
	}
	// On the CA host the folder exists already, as root's.
	if info, err := os.Stat(t.Dir); err == nil && dirOwner != nil {
		fixes = r.fix(fixes, &hostkit.Found{Path: t.Dir, File: &plan.File{Mode: info.Mode().Perm(), Owner: disk.OwnerOf(info)}}, dirMode, dirOwner)
	}
	if r.Replaced = len(writes) > 0; c.Check {
		return r, nil
	}

	tx := disk.Begin(s.dir)
	tx.Mkdir(t.Dir, dirMode, owner)
	for _, f := range writes {
		tx.Add(f)
	}
	err = tx.Commit()
	for _, f := range fixes {
		err = cmp.Or(err, disk.SetAccess(f.Path, f.Mode, f.Owner))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot install the files in %s: %w; remove the cause and run again", t.Dir, err)
	}
	return r, nil
}

func (r *installResult) fix(fixes []disk.File, f *hostkit.Found, mode os.FileMode, owner *disk.Owner) []disk.File {
	changes := f.AccessChanges(mode, owner)
	if len(changes) == 0 {
		return fixes
	}
	r.Changes = append(r.Changes, changes...)
	return append(fixes, disk.File{Path: f.Path, Mode: mode, Owner: owner})
}

// describe is empty for anything but a certificate.
func describe(data []byte) string {
	var f plan.File
	f.ReadCerts(data)
	return pki.Describe(f.Cert())
}

// open returns the delivery's files by their names without the prefix, verified.
func (o *installOptions) open(s *state, now time.Time) (map[string][]byte, error) {
	if len(o.Delivery.Reasons) == 0 {
		return nil, nil
	}
	t := o.Target
	tarball, err := s.key.Open(t.Host, t.Dir, o.Delivery.Sealed)
	var list []hostkit.Member
	if err == nil {
		list, err = hostkit.Unpack(tarball)
	}
	members := map[string][]byte{}
	for _, m := range list {
		members[strings.TrimPrefix(m.Name, t.Prefix)] = m.Data
	}
	for _, profile := range t.Profiles {
		err = cmp.Or(err, verify(members, profile, now))
	}
	if err != nil {
		return nil, fmt.Errorf("nothing is installed, because what the CA host sent is of no use here: %w", err)
	}
	return members, nil
}

func verify(members map[string][]byte, profile string, now time.Time) error {
	var trust, pair plan.File
	trust.ReadCerts(members[trustFile])
	pair.ReadCerts(members[profile+".crt"])
	pair.ReadKey(members[profile+".key"])
	cert := pair.Cert()
	switch {
	case cert == nil || pair.KeyID != pki.KeyID(cert.PublicKey) || !trust.Certs.Issued(cert):
		return fmt.Errorf("its %s certificate does not match its key or its CA; run again", profile)
	case now.Before(cert.NotBefore):
		return fmt.Errorf("this host's clock is at least %s behind the CA host's; correct it", cert.NotBefore.Sub(now).Round(time.Second))
	case now.After(cert.NotAfter):
		return fmt.Errorf("this host's clock is at least %s ahead of the CA host's; correct it", now.Sub(cert.NotAfter).Round(time.Second))
	}
	return nil
}
