package login

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/hostkit"
	"github.com/certwright/certwright/internal/issuer"
	"github.com/certwright/certwright/internal/kubeconfig"
	"github.com/certwright/certwright/internal/pki"
)

const private = 0o600

// An Outcome is what was done or, in check mode, would be.
type Outcome struct {
	Dest, Context string
	// Cert is nil in check mode if it has yet to be issued.
	Cert     *x509.Certificate
	Changes  []change.Change
	Warnings []string

	files, fixes []disk.File
}

type credentials struct {
	ca, cert, key []byte
	// paths are the user's own files that hold the three, if it has such.
	paths *Paths
	// reason is why the certificate is new, and profile what it says.
	reason  change.Reason
	profile string
	newKey  bool
}

// write reads the file again under a lock, because forks may merge into one file at once.
func (f File) write(c credentials) (*Outcome, error) {
	if !f.Check {
		unlock, err := lockFolder(filepath.Dir(f.Dest))
		if err != nil {
			return nil, fmt.Errorf("cannot write %s: %w", f.Dest, err)
		}
		defer unlock()
	}
	o, err := f.plan(c)
	if err != nil || f.Check {
		return o, err
	}
	if err := o.apply(); err != nil {
		return nil, fmt.Errorf("cannot write %s: %w; remove the cause and run again", f.Dest, err)
	}
	return o, nil
}

func (o *Outcome) apply() error {
	for _, file := range o.files {
		if err := disk.WriteFile(file); err != nil {
			return err
		}
	}
	for _, file := range o.fixes {
		if err := disk.SetAccess(file.Path, file.Mode, nil); err != nil {
			return err
		}
	}
	return nil
}

// lockFolder locks the folder itself, so that no lock file appears in ~/.kube.
func lockFolder(dir string) (unlock func(), err error) {
	if err := disk.Mkdir(dir, 0o700, nil); err != nil {
		return nil, err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	// NFS cannot lock a folder. Each write is still atomic there.
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX)
	return func() { disk.Unlock(folder) }, nil
}

func (f File) plan(c credentials) (*Outcome, error) {
	old, err := f.survey(c.ca)
	if err != nil {
		return nil, err
	}
	o := &Outcome{Dest: f.Dest, Context: f.Context}
	if certs, err := pki.ParseCerts(c.cert); err == nil {
		o.Cert, c.profile = certs[0], pki.Describe(certs[0])
	}
	want := kubeconfig.Config{Cluster: f.Cluster, Context: f.Context, User: old.config.User, Namespace: f.Namespace, Server: f.Server}
	switch {
	case f.Embed:
		want.CA.Data, want.Cert.Data, want.Key.Data = c.ca, c.cert, c.key
	case c.paths != nil:
		want.CA.Path, want.Cert.Path, want.Key.Path = c.paths.CA, c.paths.Cert, c.paths.Key
	default:
		if err := f.beside(o, &want, c); err != nil {
			return nil, err
		}
	}
	data := kubeconfig.Render(want)
	if old.editable {
		if data, err = kubeconfig.Merge(old.Data, want); err != nil {
			return nil, fmt.Errorf("cannot edit %s: %w", f.Dest, err)
		}
	}
	if old.foreign {
		backup := f.Dest + ".before-" + f.Now.UTC().Format("20060102T150405.000Z")
		o.files = append(o.files, disk.File{Path: backup, Data: old.Data, Mode: private, Owner: disk.Keep(f.Dest)})
		o.Warnings = append(o.Warnings, fmt.Sprintf("%s held something else, which is kept as %s; merge adds to a kubeconfig instead", f.Dest, backup))
	}

	var before string
	if old.config.Server != "" {
		before = "server: " + old.config.Server + "\n" + pki.Describe(old.have.Cert.Cert())
	}
	if !f.Embed {
		c.reason = ""
	}
	o.put(old.Found, data, c.reason, before, "server: "+f.Server+"\n"+c.profile)
	return o, nil
}

// beside keeps issued credentials in files next to the kubeconfig.
func (f File) beside(o *Outcome, want *kubeconfig.Config, c credentials) error {
	paths := f.besidePaths()
	want.CA.Path, want.Cert.Path, want.Key.Path = paths.CA, paths.Cert, paths.Key
	ca, caErr := hostkit.Read(want.CA.Path, hostkit.Certs)
	cert, certErr := hostkit.Read(want.Cert.Path, hostkit.Certs)
	key, keyErr := hostkit.Read(want.Key.Path, hostkit.Key)
	if err := cmp.Or(caErr, certErr, keyErr); err != nil {
		return err
	}
	o.put(ca, c.ca, "", "", "")
	o.put(cert, c.cert, c.reason, pki.Describe(cert.Cert()), c.profile)
	if !c.newKey {
		c.reason = ""
	}
	o.put(key, c.key, c.reason, "", "")
	return nil
}

// put makes a file hold data. With a reason it counts as changed whatever data is,
// since check mode has no new certificate to compare.
func (o *Outcome) put(old *hostkit.Found, data []byte, reason change.Reason, before, after string) {
	switch {
	case reason != "":
	case old.File == nil:
		reason = change.Missing
	case old.Damage != "":
		reason = change.Unreadable
	case !bytes.Equal(old.Data, data):
		reason = change.Content
	default:
		if changes := old.AccessChanges(private, nil); len(changes) > 0 {
			o.Changes, o.fixes = append(o.Changes, changes...), append(o.fixes, disk.File{Path: old.Path, Mode: private})
		}
		return
	}
	o.Changes = append(o.Changes, issuer.Written(old.Path, old.File != nil, reason, before, after))
	o.files = append(o.files, disk.File{Path: old.Path, Data: data, Mode: private, Owner: disk.Keep(o.Dest)})
}
