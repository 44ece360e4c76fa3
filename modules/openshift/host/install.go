package host

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/replace"
)

// Install opens what the CA host sealed, verifies it, and switches all files together. It also repairs modes and owners.
var Install = ansible.New("node.openshift_install", ansible.Doc{}, put)

// A Delivery is what a host must install. It holds no secret.
type Delivery struct {
	// Changes are those of the plan for the host.
	Changes []change.Change `json:"changes,omitempty"`
	// Sealed is a tarball for the host's sealing key. Check mode has none.
	Sealed []byte `json:"sealed,omitempty"`
}

type installOptions struct {
	Target   Target   `json:"target" required:"true"`
	Delivery Delivery `json:"delivery" opaque:"true"`
	// OwnDir is set if the folder is etcd's alone, and gets the files' owner.
	OwnDir bool `json:"own_dir"`
}

type installResult struct {
	ansible.Result
	// Replaced is set if the content of a file changed, so that its user must restart.
	Replaced bool `json:"replaced"`
}

func put(c *ansible.Context, o *installOptions) (*installResult, error) {
	t := o.Target
	var s *files.Session
	var delivered map[string][]byte
	rights, err := t.rights()
	if err == nil && !c.Check {
		if s, err = t.keep(); err == nil {
			defer s.Close()
			delivered, err = o.open(s, c.Now)
		}
	}
	if err != nil {
		return nil, err
	}
	// What is replaced is kept in the state folder, so only a CA's file is in the way.
	output := replace.Output{What: "the host's files", Kind: replace.Pair, Ours: func(string) bool { return true }}
	job, err := install.Read(install.Want(o.items(delivered, rights, c.Now)...), nil, c.Now).Prepare(plan.Input{Diff: c.Diff}, output)
	if err != nil {
		return nil, err
	}
	for _, planned := range o.Delivery.Changes {
		if written := job.Writing(planned.Path); written != nil {
			*written = planned
		}
	}
	r := &installResult{ansible.Result{Changes: job.Changes}, slices.ContainsFunc(job.Changes, change.Change.Writes)}
	if c.Check {
		return r, nil
	}
	if err := s.Install(job); err != nil {
		return nil, fmt.Errorf("cannot install the files in %s: %w; remove the cause and run again", t.Dir, err)
	}
	return r, nil
}

// items lists each file with what it is to hold. Pairs follow the delivery even when they
// are good, so that the host and generated_certs stay the same.
func (o *installOptions) items(delivered map[string][]byte, rights install.Rights, now time.Time) (items []layout.Item) {
	t := o.Target
	content := install.Read(t.Want(), nil, now).Data
	for _, planned := range o.Delivery.Changes {
		content[planned.Path] = []byte(install.Pending)
	}
	for path, data := range delivered {
		if path != t.Path("ca.crt") || string(content[path]) == install.Pending {
			content[path] = data
		}
	}
	for _, path := range slices.Sorted(maps.Keys(content)) {
		access := rights.Private(path)
		if filepath.Ext(path) != ".key" {
			access.OtherModes = []fs.FileMode{0o644} // Someone may rely on reading it.
		}
		items = append(items, install.Copy(path, content[path], access))
	}
	// On the CA host the folder exists already, as root's.
	if o.OwnDir && rights.Stated() || !disk.Exists(t.Dir) {
		items = append(items, install.Folder(t.Dir, layout.Access{Mode: 0o700, Owner: rights.Folder(t.Dir).Owner, Stated: true}))
	}
	return items
}

// open returns the delivery's files by their paths, verified.
func (o *installOptions) open(s *files.Session, now time.Time) (map[string][]byte, error) {
	if len(o.Delivery.Changes) == 0 {
		return nil, nil
	}
	t := o.Target
	key, keyErr := s.SealingKey()
	tarball, err := key.Open(t.Host, t.Dir, o.Delivery.Sealed)
	var members []bundle.Member
	if err = cmp.Or(keyErr, err); err == nil {
		members, err = bundle.UnpackPlain(tarball)
	}
	content := map[string][]byte{}
	for _, m := range members {
		content[filepath.Join(t.Dir, filepath.Base(m.Name))] = m.Data
	}
	for _, it := range t.Want().Items[1:] {
		cas, caErr := pki.ParseCerts(content[t.Path("ca.crt")])
		certs, certErr := pki.ParseCerts(content[it.Path])
		key, keyErr := pki.ParseKey(content[it.KeyPath], "")
		if err = cmp.Or(err, caErr, certErr, keyErr); err == nil {
			err = install.Verify(certs[0], key.Public(), cas, now)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("nothing is installed, because what the CA host sent is of no use here: %w", err)
	}
	return content, nil
}
