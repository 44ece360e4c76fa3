package deployed

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// errUnready marks what the task that makes the tarball puts right. In check mode that task has written nothing.
var errUnready = errors.New("run the task that makes the tarball first")

// Offer describes a tarball. It refuses one that the CA directory has left behind.
func Offer(c wire.Call, m *wire.Offer) (*wire.Offered, error) {
	o, err := offer(c, &m.Shipment)
	if errors.Is(err, errUnready) && c.Check {
		return &wire.Offered{Unready: err.Error()}, nil
	}
	return o, err
}

func offer(c wire.Call, sh *wire.Shipment) (*wire.Offered, error) {
	files, err := unpack(sh.Src)
	if err != nil {
		return nil, err
	}
	d := &describer{view: &plan.View{}, salt: sh.Salt, Offered: &wire.Offered{Deployment: cadir.Deployment{Src: sh.Src, Dest: sh.Dest}}}
	s, err := open(c, sh, false)
	if err != nil {
		return nil, err
	}
	if s != nil {
		defer s.Close()
		member, err := read(s, sh.Member)
		if err == nil {
			d.view, err = s.View(sh.Salt)
		}
		if err != nil {
			return nil, err
		}
		d.CAPath, d.Recorded, d.secrets = s.Path, find(member, sh), s.Layout.Secrets
	}
	for _, name := range slices.Sorted(maps.Keys(d.view.CAs)) {
		ca := d.view.CAs[name]
		d.cas, d.Issuers = append(d.cas, ca), slices.Concat(d.Issuers, ca.Trusted(), ca.Retired)
	}
	for _, f := range files {
		_, leaves := bundle.CertsIn(f.Data)
		d.Deployment.Leaves = append(d.Deployment.Leaves, leaves...)
	}
	for _, f := range files {
		if err := d.add(f); err != nil {
			return nil, fmt.Errorf("%s in %s %w", f.Name, sh.Src, err)
		}
	}
	return d.Offered, nil
}

func unpack(src string) ([]bundle.Member, error) {
	src, err := disk.ExpandHome(src)
	if err != nil {
		return nil, fmt.Errorf("src %w", err)
	}
	data, _, err := disk.Read(src, bundle.MaxSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no %s; correct src or ca_host, or %w", src, errUnready)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; reach the CA host as the file's owner, or as root (become)", err)
	case err != nil:
		return nil, fmt.Errorf("%w; src is the tarball that a module has returned", err)
	}
	files, err := bundle.UnpackPlain(data)
	if err == nil && len(files) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a tarball of certwright's modules (%w); correct src, or %w", src, err, errUnready)
	}
	return files, nil
}

func private(f bundle.Member) bool {
	return f.Mode&0o004 == 0 || bytes.Contains(f.Data, []byte("PRIVATE KEY"))
}

// A describer compares a tarball's files with the CA directory. Without a directory, the view is empty.
type describer struct {
	*wire.Offered
	view    *plan.View
	cas     []*plan.Authority
	secrets []layout.Secret
	salt    []byte
}

func (d *describer) add(f bundle.Member) error {
	out := wire.OfferedFile{Name: f.Name, Data: f.Data}
	if private(f) {
		out.Data, out.Digest = nil, secret.Digest(f.Data, d.salt)
	}
	cas, leaves := bundle.CertsIn(f.Data)
	if slices.ContainsFunc(leaves, func(c *x509.Certificate) bool { return d.view.Revoked.Has("", c) }) {
		return fmt.Errorf("is revoked; %w", errUnready)
	}
	var err error
	if len(cas) > 0 {
		out.Supersedes, err = d.trust(cas)
	} else if len(leaves) == 0 {
		out.Format, out.Secret, err = d.secret(f)
	}
	d.Files, d.Deployment.Files = append(d.Files, out), append(d.Deployment.Files, f.Name)
	return err
}

// trust notes a file's CAs, and returns those that may give way to them.
func (d *describer) trust(cas plan.Certs) (plan.Certs, error) {
	supersedes := cas
	for _, ca := range d.cas {
		needed := slices.Concat(ca.Chain[:1], ca.Also[:min(1, len(ca.Also))])
		dropped := slices.DeleteFunc(slices.Clone(ca.Retired), func(c *x509.Certificate) bool { return !ca.Dropped(c) })
		if !slices.ContainsFunc(slices.Concat(needed, dropped), cas.HasKey) {
			continue
		}
		if slices.ContainsFunc(dropped, cas.HasKey) || slices.ContainsFunc(needed, func(c *x509.Certificate) bool { return !cas.HasKey(c) }) {
			return nil, fmt.Errorf("is from an earlier phase of a rotation; %w", errUnready)
		}
		supersedes = slices.Concat(supersedes, ca.Chain, dropped)
		for _, old := range dropped {
			// A handshake tells CAs apart by their subjects alone.
			if !slices.ContainsFunc(slices.Concat(cas, d.Deployment.Dropped), func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, old.RawSubject) }) {
				d.Deployment.Dropped = append(d.Deployment.Dropped, old)
			}
		}
	}
	d.Deployment.Trusts = append(d.Deployment.Trusts, cas)
	return supersedes, nil
}

// secret describes a file that hosts share: one of the layout's, or a key that no leaf of the tarball certifies.
func (d *describer) secret(f bundle.Member) (secret.Format, plan.Secret, error) {
	for _, row := range d.secrets {
		if filepath.Base(row.Path) == filepath.Base(f.Name) {
			parts, err := secret.Parts(row.Format, f.Data, d.salt)
			if err != nil {
				err = fmt.Errorf("is damaged (%w); %w", err, errUnready)
			}
			return row.Format, plan.Secret{Parts: parts, Retired: d.view.Secrets[row.Name].Retired}, err
		}
	}
	keys, _ := secret.Parts(secret.PrivateKeys, f.Data, d.salt) // Any other file has none.
	if len(keys) == 0 || slices.Contains(d.Deployment.Leaves.KeyIDs(), keys[0]) {
		return "", plan.Secret{}, nil
	}
	return secret.PrivateKeys, plan.Secret{Parts: keys}, nil
}

// Ship seals the tarball's private files for a member. From then until Record, the member holds up a rotation.
func Ship(c wire.Call, m *wire.Ship) (*wire.Shipped, error) {
	files, err := unpack(m.Src)
	if err != nil {
		return nil, err
	}
	out := &wire.Shipped{Sealed: map[string][]byte{}}
	for _, f := range files {
		if !private(f) {
			continue
		}
		if out.Sealed[f.Name], err = bundle.Seal(m.SealingKey, m.Member, f.Name, f.Data); err != nil {
			return nil, err
		}
	}
	return out, update(c, &m.Shipment, func(member *cadir.Member) {
		if find(member, &m.Shipment) == nil {
			member.Deployments = append(member.Deployments, &cadir.Deployment{Src: m.Src, Dest: m.Dest})
		}
		find(member, &m.Shipment).Unfinished = true
	})
}
