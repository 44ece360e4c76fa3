package userconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Import merges the contexts of the kubeconfig at src into the file. If the file states a
// server or a name, it takes only the current context, and applies those to it.
func (f File) Import(src string) (*Outcome, error) {
	var other []byte
	contexts, err := load(&src, func(data []byte) ([]kubeconfig.Config, error) {
		other = data
		if all, err := kubeconfig.ParseAll(data); err != nil || len(all) > 0 && f.Server+f.Cluster+f.Context+f.User == "" {
			return all, err
		}
		current, err := kubeconfig.Parse(data)
		return []kubeconfig.Config{current}, err
	})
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
		old, replaced, err := f.copy(&data, other, src, from, to)
		if err != nil {
			return nil, fmt.Errorf("cannot merge %s into %s, which is left as it is: %w", src, f.Dest, err)
		}
		loses, o.Context = loses || replaced, cmp.Or(o.Context, to.Context)
		before, after = before+f.describe(old), after+f.describe(to)
		if o.Context == to.Context {
			o.Cert = f.leaf(to.Cert)
		}
	}
	written, err := f.put(o, data, !loses)
	if err != nil {
		return nil, err
	}
	if written != nil {
		written.Before, written.After = before, after
	}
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
func (f File) copy(data *[]byte, other []byte, src string, from, to kubeconfig.Config) (old kubeconfig.Config, replaced bool, err error) {
	entries, err := kubeconfig.ParseEntries(*data)
	if err != nil {
		return old, false, err
	}
	f.Server, f.Cluster, f.Context = to.Server, to.Cluster, to.Context
	if slices.ContainsFunc(entries, func(c kubeconfig.Config) bool { return c.Cluster == to.Cluster && !f.sameCluster(c, f.content(to.CA)) }) {
		return old, false, fmt.Errorf("its cluster %q has another server and another CA; give this one a cluster_name of its own", to.Cluster)
	}
	old, losesCA := named(*data, to.Context), f.losesCA(*data, f.content(to.CA))
	*data, replaced, err = kubeconfig.Copy(*data, other, src, from, to)
	return old, replaced || losesCA, err
}
