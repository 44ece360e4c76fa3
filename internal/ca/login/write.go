package login

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/ca/hostkit"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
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
	// known reports whether the old certificate is an earlier one of the same login.
	known func(*x509.Certificate) bool
}

func output(kind replace.Kind, ours bool) replace.Output {
	return replace.Output{What: "the kubeconfig", Kind: kind, Ours: func(string) bool { return ours }}
}

// lock makes calls for one file take turns, since forks may merge into it at once. It comes
// before any lock on a CA directory.
func (f File) lock() (release func(), err error) {
	if _, err := output(replace.Kubeconfig, true).Check(f.Dest); err != nil || f.Check {
		return func() {}, err
	}
	l, err := disk.ExclusiveFile(f.Dest)
	if err != nil {
		return nil, err
	}
	return l.Release, nil
}

func (f File) write(c credentials) (*Outcome, error) {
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
	if !bytes.Equal(old.Data, data) || c.reason != "" {
		if err := o.clear(f, f.Dest, replace.Kubeconfig, !old.foreign && !f.loses(old, c)); err != nil {
			return nil, err
		}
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

// loses reports whether the new file lacks a key that the old one embeds and that is not
// the same login's, or a CA on which other contexts rely.
func (f File) loses(old *survey, c credentials) bool {
	cert := old.have.Cert.Cert()
	if len(old.config.Key.Data) > 0 && !bytes.Equal(old.config.Key.Data, c.key) && (cert == nil || !c.known(cert)) {
		return true
	}
	all, _ := kubeconfig.ParseAll(old.Data) // What fails here is foreign already.
	shared := slices.ContainsFunc(all, func(other kubeconfig.Config) bool { return other.Cluster == f.Cluster && other.Context != f.Context })
	theirs, _ := pki.ParseCerts(f.content(old.config.CA))
	ours, _ := pki.ParseCerts(c.ca)
	return f.Merge && shared && len(theirs) > 0 && len(ours) > 0 && !slices.ContainsFunc(ours, plan.Certs(theirs).HasKey)
}

// clear makes way for a new file. What the old one holds is kept, unless it is ours.
func (o *Outcome) clear(f File, path string, kind replace.Kind, ours bool) error {
	kept, err := output(kind, ours).Prepare(path, f.Now)
	if kept != nil {
		o.files, o.Warnings = append(o.files, kept.File), append(o.Warnings, kept.Notice())
	}
	return err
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
	ours := cert.Cert() != nil && c.known(cert.Cert())
	for _, file := range []struct {
		*hostkit.Found
		data []byte
		ours bool
	}{{ca, c.ca, ours}, {cert, c.cert, ours}, {key, c.key, ours && key.File != nil && key.KeyID == pki.KeyID(cert.Cert().PublicKey)}} {
		if bytes.Equal(file.Data, file.data) && c.reason == "" {
			continue
		}
		if err := o.clear(f, file.Path, replace.Pair, file.ours); err != nil {
			return err
		}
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
	o.Changes = append(o.Changes, sign.Written(old.Path, old.File != nil, reason, before, after))
	o.files = append(o.files, disk.File{Path: old.Path, Data: data, Mode: private, Owner: disk.Keep(o.Dest)})
}
