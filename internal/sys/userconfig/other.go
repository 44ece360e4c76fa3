package userconfig

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
)

// Import merges the contexts of the kubeconfig at src into the file. If the file states a
// server or a name, it takes only the current context, and applies those to it.
func (f File) Import(src string) (*Outcome, error) {
	contexts, err := load(&src, kubeconfig.ParseAll)
	other, _, _ := disk.Read(src, kubeconfig.MaxSize) // load has reported any error.
	if err == nil && (len(contexts) == 0 || f.Server+f.Cluster+f.Context+f.User != "") {
		var current kubeconfig.Config
		current, err = load(&src, kubeconfig.Parse)
		contexts = []kubeconfig.Config{current}
	}
	if err != nil {
		return nil, err
	}
	release, err := f.open()
	if err != nil {
		return nil, err
	}
	defer release()
	data, _, err := disk.Read(f.Dest, kubeconfig.MaxSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w; check its path and its owner", err)
	}
	o, loses := &Outcome{Dest: f.Dest}, false
	var before, after string
	for _, from := range contexts {
		to, err := f.renamed(from, src)
		if err != nil {
			return nil, err
		}
		old, replaced, err := f.copy(&data, other, from, to)
		if err != nil {
			return nil, fmt.Errorf("cannot merge %s into %s, which is left as it is: %w", src, f.Dest, err)
		}
		loses, o.Context = loses || replaced, cmp.Or(o.Context, to.Context)
		before, after = before+f.describe(old), after+f.describe(to)
		if certs, err := pki.ParseCerts(f.content(to.Cert)); err == nil && o.Context == to.Context {
			o.Cert = certs[0]
		}
	}
	job, err := f.job(data, !loses)
	if err != nil {
		return nil, err
	}
	if written := job.Writing(f.Dest); written != nil {
		written.Before, written.After = before, after
	}
	o.jobs = append(o.jobs, job)
	return o, f.save(o)
}

// renamed returns a context of the kubeconfig at src as it is to be in the file.
func (f File) renamed(c kubeconfig.Config, src string) (kubeconfig.Config, error) {
	if c.User = cmp.Or(f.User, c.User); f.Cluster != "" {
		c.Cluster, c.Context = f.Cluster, c.User+"@"+f.Cluster
	}
	c.Context, c.Server, c.Namespace = cmp.Or(f.Context, c.Context), cmp.Or(f.Server, c.Server), cmp.Or(f.Namespace, c.Namespace)
	for _, s := range []*kubeconfig.Source{&c.CA, &c.Cert, &c.Key} {
		if len(s.Data) > 0 || s.Path == "" {
			continue
		}
		s.Path = kubeconfig.Locate(src, s.Path)
		data, err := load(&s.Path, func(data []byte) ([]byte, error) { return data, nil })
		if err != nil {
			return c, fmt.Errorf("%s: %w", src, err)
		}
		if f.Embed {
			s.Data = data
		}
	}
	return c, nil
}

// copy adds one context to data, and returns what that had under its name.
func (f File) copy(data *[]byte, other []byte, from, to kubeconfig.Config) (old kubeconfig.Config, replaced bool, err error) {
	entries, err := kubeconfig.ParseEntries(*data)
	if err != nil {
		return old, false, err
	}
	f.Server, f.Cluster, f.Context = to.Server, to.Cluster, to.Context
	if slices.ContainsFunc(entries, func(c kubeconfig.Config) bool { return c.Cluster == to.Cluster && !f.sameCluster(c, f.content(to.CA)) }) {
		return old, false, fmt.Errorf("its cluster %q has another server and another CA; give this one a cluster_name of its own", to.Cluster)
	}
	old, losesCA := named(*data, to.Context), f.losesCA(*data, f.content(to.CA))
	*data, replaced, err = kubeconfig.Copy(*data, other, from, to)
	return old, replaced || losesCA, err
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
	var cert plan.File
	cert.ReadCerts(f.content(c.Cert))
	return fmt.Sprintf("context: %s\nserver: %s\nnamespace: %s\n%s", c.Context, c.Server, c.Namespace, pki.Describe(cert.Cert()))
}

// Withdraw has revoke deal with the user's certificates, and then, with remove, takes away
// each context whose certificate revoke's answer owns. The file goes with its last context.
func (f File) Withdraw(remove bool, revoke func(dest string) (owns func(*x509.Certificate) bool, err error)) (*Outcome, error) {
	release, err := f.open()
	if err != nil {
		return nil, err
	}
	defer release()
	o := &Outcome{Dest: f.Dest}
	owns, err := revoke(f.Dest)
	if err != nil || !remove || !disk.Exists(f.Dest) {
		return o, err
	}
	data, _, err := disk.Read(f.Dest, kubeconfig.MaxSize)
	all, parseErr := kubeconfig.ParseAll(data)
	var gone []string
	for _, c := range all {
		if certs, _ := pki.ParseCerts(f.content(c.Cert)); err == nil && len(certs) > 0 && owns(certs[0]) {
			f.Context = c.Context
			if paths := f.besidePaths(); c.Cert.Path == paths.Cert && c.Key.Path == paths.Key {
				gone = append(gone, paths.CA, paths.Cert, paths.Key)
			}
			data, err = kubeconfig.Remove(data, c.Context)
		}
	}
	if err = cmp.Or(err, parseErr); err != nil {
		return nil, fmt.Errorf("the certificates are revoked, but %s is left as it is: %w", f.Dest, err)
	}
	if rest, _ := kubeconfig.ParseEntries(data); len(rest) == 0 && len(all) > 0 && !f.Merge {
		gone = append(gone, f.Dest)
	} else if job, err := f.job(data, true); err != nil {
		return nil, err
	} else if written := job.Writing(f.Dest); written != nil {
		written.Reason, o.jobs = change.Revoked, append(o.jobs, job)
	}
	if err := f.save(o); err != nil {
		return nil, err
	}
	removed, err := install.Remove(f.Check, gone...)
	o.Changes = append(o.Changes, removed...)
	return o, err
}
