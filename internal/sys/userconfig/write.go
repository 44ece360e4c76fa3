package userconfig

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/replace"
)

// An Outcome is what was done or, in check mode, would be.
type Outcome struct {
	Dest, Context string
	// Data is the content of a file that was issued or assembled. It holds the key.
	Data []byte
	// Cert is nil in check mode if it has yet to be issued.
	Cert     *x509.Certificate
	Changes  []change.Change
	Warnings []string

	jobs []*install.Job
}

type credentials struct {
	ca, cert, key []byte
	// paths are the user's own files that hold the three, if it has such.
	paths *Paths
	// reason is why the certificate is new, and profile what it says.
	reason  change.Reason
	profile string
	// known reports whether the old certificate is an earlier one of the same login.
	known func(*x509.Certificate) bool
}

func output(kind replace.Kind, ours bool) replace.Output {
	return replace.Output{What: "the kubeconfig", Kind: kind, Ours: func(string) bool { return ours }}
}

func (f File) save(o *Outcome) error {
	for _, job := range o.jobs {
		o.Changes, o.Warnings = append(o.Changes, job.Changes...), append(o.Warnings, job.Notices...)
		if f.Check {
			continue
		}
		if err := job.Save(); err != nil {
			return fmt.Errorf("cannot write %s: %w; remove the cause and run again", f.Dest, err)
		}
	}
	return nil
}

func (f File) plan(old *survey, c credentials) (_ *Outcome, err error) {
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
		// Merged users share their cluster's entry. It stays with the copy of the CA that it names, while that is right.
		if shared := old.config.CA.Path; f.Merge && strings.HasPrefix(shared, f.Dest+".") && bytes.Equal(f.content(old.config.CA), c.ca) {
			want.CA = old.config.CA
		}
	}
	data := kubeconfig.Render(want)
	if old.editable {
		if data, err = kubeconfig.Merge(old.data, want); err != nil {
			return nil, fmt.Errorf("cannot edit %s: %w", f.Dest, err)
		}
	}
	o.Data = data
	written, err := f.put(o, data, !old.foreign && !f.loses(old, c))
	if written != nil {
		if old.damaged {
			written.Reason = change.Unreadable
		}
		if f.Embed {
			written.Reason = cmp.Or(c.reason, written.Reason)
		}
		want.Cert, want.Namespace = kubeconfig.Source{}, cmp.Or(want.Namespace, named(data, f.Context).Namespace)
		written.Before, written.After = f.describe(named(old.data, old.config.Context)), f.describe(want)+c.profile
	}
	return o, err
}

// put plans the kubeconfig's file, and returns the change to its content, or nil. Unless what it holds is ours, a copy is kept.
func (f File) put(o *Outcome, data []byte, ours bool) (*change.Change, error) {
	found := install.Read(install.Want(install.Copy(f.Dest, data, f.Rights.Private(f.Dest))), nil, f.Now)
	job, err := found.Prepare(plan.Input{}, output(replace.Kubeconfig, ours))
	if err != nil {
		return nil, err
	}
	o.jobs = append(o.jobs, job)
	return job.Writing(f.Dest), nil
}

// loses reports whether the new file lacks a key that the old one embeds and that is not
// the same login's, or a CA on which other contexts rely.
func (f File) loses(old *survey, c credentials) bool {
	cert := old.cert.Cert()
	if len(old.config.Key.Data) > 0 && !bytes.Equal(old.config.Key.Data, c.key) && (cert == nil || !c.known(cert)) {
		return true
	}
	return f.Merge && f.losesCA(old.data, c.ca)
}

// beside keeps issued credentials in files next to the kubeconfig.
func (f File) beside(o *Outcome, want *kubeconfig.Config, c credentials) error {
	paths := f.besidePaths()
	want.CA.Path, want.Cert.Path, want.Key.Path = paths.CA, paths.Cert, paths.Key
	access := f.Rights.Private(f.Dest)
	pair := layout.Item{Kind: layout.Leaf, Path: paths.Cert, KeyPath: paths.Key}
	old := install.Read(install.Want(pair), nil, f.Now).Files
	cert := old[paths.Cert].Cert()
	ours := output(replace.Pair, false)
	ours.Ours = func(path string) bool {
		return cert != nil && c.known(cert) && (path != paths.Key || old[path] != nil && old[path].KeyID == pki.KeyID(cert.PublicKey))
	}
	files := install.Want(install.Copy(paths.CA, c.ca, access), install.Copy(paths.Cert, c.cert, access), install.Copy(paths.Key, c.key, access))
	job, err := install.Read(files, nil, f.Now).Prepare(plan.Input{Diff: true}, ours)
	if err != nil {
		return err
	}
	if written := job.Writing(paths.Key); written != nil {
		written.Reason = cmp.Or(c.reason, written.Reason)
	}
	if written := job.Writing(paths.Cert); written != nil {
		written.Reason, written.Before, written.After = cmp.Or(c.reason, written.Reason), pki.Describe(cert), c.profile
	}
	o.jobs = append(o.jobs, job)
	return nil
}

// named returns a context of a kubeconfig. It is empty if there is none.
func named(data []byte, context string) kubeconfig.Config {
	all, _ := kubeconfig.ParseAll(data)
	if i := slices.IndexFunc(all, func(c kubeconfig.Config) bool { return c.Context == context }); i >= 0 {
		return all[i]
	}
	return kubeconfig.Config{}
}

// describe is one side of a diff.
func (f File) describe(c kubeconfig.Config) string {
	if c.Server == "" {
		return ""
	}
	return fmt.Sprintf("context: %s\nserver: %s\nnamespace: %s\n%s", c.Context, c.Server, c.Namespace, pki.Describe(f.leaf(c.Cert)))
}
