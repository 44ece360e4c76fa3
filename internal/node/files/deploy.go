package files

import (
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/probe"
	"github.com/certwright/certwright/internal/sys/proc"
	"github.com/certwright/certwright/internal/sys/replace"
)

// A deployment is the member's side of cert_deploy: a tarball's files beside those in its folder.
type deployment struct {
	*wire.Deploy
	call  wire.Call
	state *state
	dir   string
	out   *wire.Deployed
	// old and next are the content of each file, by its name in the tarball.
	old, next map[string][]byte
	// foreign are the paths that only the option overwrite gives up, and staged the keys that move into place.
	foreign, staged []string
}

// Deploy compares a folder with a tarball and, once that is shipped, verifies it and switches all files at once.
func Deploy(c wire.Call, m *wire.Deploy) (*wire.Deployed, error) {
	dir, err := disk.ExpandHome(m.Dest)
	if err != nil || !filepath.IsAbs(dir) {
		return nil, fmt.Errorf("dest %.200q is not an absolute path", m.Dest)
	}
	d := &deployment{Deploy: m, call: c, dir: filepath.Clean(dir), out: &wire.Deployed{}, old: map[string][]byte{}, next: map[string][]byte{}}
	if d.state, err = openState(&layout.Host{Root: d.dir, StateDir: m.StateDir}, c.Check); err != nil {
		return nil, err
	}
	defer d.state.close()
	job, err := d.prepare()
	if err != nil {
		return nil, fmt.Errorf("nothing is installed: %w", err)
	}
	if !slices.ContainsFunc(m.Users, func(u cadir.User) bool { return !proc.Process{PID: u.PID, Age: u.Age}.Alive() }) {
		d.out.Users = m.Users
	}
	switch writes := slices.ContainsFunc(job.Changes, change.Change.Writes); {
	case c.Check:
	case writes && m.Shipped == nil:
		d.out.SealingKey, err = d.state.sealingPublic()
		return d.out, err
	default:
		if err = d.state.install(job, d.staged...); writes && m.Watch {
			d.noteUsers(job.Changes)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot install in %s: %w; nothing is lost, so remove the cause and run again", d.dir, err)
	}
	d.out.Changes, d.out.Warnings = job.Changes, append(d.out.Warnings, job.Notices...)
	d.out.Handshakes = probe.Each(c, m.Endpoints)
	return d.out, nil
}

// noteUsers adds the processes that name a file which was replaced.
func (d *deployment) noteUsers(changes []change.Change) {
	var paths []string
	for _, c := range changes {
		if c.Writes() {
			paths = append(paths, c.Path)
		}
	}
	for _, p := range proc.Using(paths) {
		if u := (cadir.User{Program: filepath.Base(p.Args[0]), PID: p.PID, Age: p.Age}); !slices.Contains(d.out.Users, u) {
			d.out.Users = append(d.out.Users, u)
		}
	}
}

func (d *deployment) path(name string) string { return filepath.Join(d.dir, name) }

// read returns nil for a file that is absent. One that cannot be read stops the plan.
func (d *deployment) read(name string) []byte {
	data, _, _ := disk.Read(d.path(name), bundle.MaxSize)
	return data
}

// excuse turns an error into a warning in check mode, where an earlier task may have been about to put it right.
func (d *deployment) excuse(err error) error {
	if err == nil || !d.call.Check {
		return err
	}
	d.out.Warnings = append(d.out.Warnings, "unless an earlier task puts it right, this fails outside check mode: "+err.Error())
	return nil
}

func (d *deployment) prepare() (*install.Job, error) {
	rights, err := install.Ownership{Owner: d.Owner, Group: d.Group, Mode: d.Mode}.Rights()
	if err = d.excuse(err); err != nil {
		return nil, err
	}
	for _, f := range d.Files {
		d.old[f.Name] = d.read(f.Name)
		if d.next[f.Name], err = d.content(f); err != nil {
			return nil, err
		}
	}
	var items []layout.Item
	folders := []string{d.dir}
	for _, f := range d.Files {
		if err := d.spare(f); err != nil {
			return nil, err
		}
		ownKey, err := d.verify(f.Name)
		if err = d.excuse(err); err != nil {
			return nil, fmt.Errorf("%s: %w", d.path(f.Name), err)
		}
		if ownKey != "" {
			items = append(items, install.Copy(d.path(ownKey), d.next[ownKey], rights.Private(d.path(ownKey))))
		}
		path, access := d.path(f.Name), rights.Public
		if f.Digest != "" {
			access = rights.Private
		}
		items, folders = append(items, install.Copy(path, d.next[f.Name], access(path))), append(folders, filepath.Dir(path))
	}
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(folders))) {
		items = append(items, install.Folder(folder, rights.Folder(folder)))
	}
	// What is ours is kept in the state folder, for some runs. The rest is kept beside the file, for good.
	output := replace.Output{What: "the member's files", Kind: replace.Pair, Ours: func(path string) bool { return !slices.Contains(d.foreign, path) }}
	return install.Read(install.Want(items...), nil, d.call.Now).Prepare(plan.Input{Diff: d.call.Diff}, output)
}

// content returns what a file is to hold.
func (d *deployment) content(f wire.OfferedFile) ([]byte, error) {
	old := d.old[f.Name]
	if f.Format != "" {
		if parts, err := secret.Parts(f.Format, old, d.Salt); err == nil && slices.Equal(parts, f.Secret.Parts) {
			return old, nil
		}
	}
	switch {
	case f.Digest == "":
		return f.Data, nil
	case secret.Digest(old, d.Salt) == f.Digest:
		return old, nil
	case d.Shipped == nil:
		return []byte(install.Pending), nil
	}
	data, err := d.state.sealingKey().Open(d.Member, f.Name, d.Shipped.Sealed[f.Name])
	if err != nil || secret.Digest(data, d.Salt) != f.Digest {
		return nil, fmt.Errorf("%s or the state folder %s changed while the task ran; run it again", d.Src, d.state.dir)
	}
	return secret.Merge(f.Format, data, old), nil
}

// spare refuses to replace a CA, a certificate or a secret that the tarball's CA directory knows nothing of.
func (d *deployment) spare(f wire.OfferedFile) error {
	old := d.old[f.Name]
	if len(old) == 0 || string(old) == string(d.next[f.Name]) {
		return nil
	}
	var has string
	cas, leaves := bundle.CertsIn(old)
	strange := slices.DeleteFunc(cas, f.Supersedes.HasKey)
	switch {
	case len(strange) > 0:
		has = fmt.Sprintf("trusts %s, which the tarball's CA does not succeed", strange)
	case len(leaves) > 0 && !slices.Concat(d.Issuers, trusted(d.next)).Issued(leaves[0]) && len(trusted(d.old)) == 0:
		has = fmt.Sprintf("is from %q, which is not the tarball's CA", leaves[0].Issuer)
	case f.Format.Guarded():
		if parts, err := secret.Parts(f.Format, old, d.Salt); err != nil || !f.Secret.Knows(parts) {
			has = "holds a key or a secret that the CA directory has never had"
		}
	}
	if has != "" && !d.Overwrite {
		return fmt.Errorf("%s %s. If the CA host was rebuilt, restore its CA directory; otherwise check src, ca_path and dest. "+
			"If it is this member that is wrong, set overwrite: true, which keeps a copy", d.path(f.Name), has)
	}
	if has != "" {
		d.foreign = append(d.foreign, d.path(f.Name))
	}
	return nil
}

// trusted returns the CAs in some files.
func trusted(files map[string][]byte) (all plan.Certs) {
	for _, data := range files {
		cas, _ := bundle.CertsIn(data)
		all = append(all, cas...)
	}
	return all
}

// verify checks a file's certificate against its CA, its key and this host's clock. It returns
// the key's name if that was made here, and so is not in the tarball.
func (d *deployment) verify(name string) (ownKey string, err error) {
	cas, leaves := bundle.CertsIn(d.next[name])
	if len(leaves) == 0 {
		return "", nil
	}
	if err := install.Verify(leaves[0], nil, slices.Concat(trusted(d.next), d.Issuers), d.call.Now); err != nil || len(cas) > 0 {
		return "", err // A kubeconfig has its key within.
	}
	keyName := strings.TrimSuffix(name, filepath.Ext(name)) + ".key"
	if key, sent := d.next[keyName]; sent {
		if string(key) != install.Pending && !certifies(leaves[0], key) {
			return "", errors.New("the tarball has another key beside it; run the task that makes the tarball")
		}
		return "", nil
	}
	for _, candidate := range []string{keyName, keyName + ".new"} {
		if key := d.read(candidate); certifies(leaves[0], key) {
			if d.next[keyName] = key; candidate != keyName {
				d.staged = append(d.staged, d.path(candidate))
			}
			return keyName, nil
		}
	}
	return "", fmt.Errorf("its key is neither in the tarball nor in %s; have certificate_request make the key there, and give its csr to certificate", d.path(keyName))
}

func certifies(cert *x509.Certificate, keyFile []byte) bool {
	key, err := pki.ParseKey(keyFile, "")
	return err == nil && pki.SameKey(key.Public(), cert.PublicKey)
}
