package folder

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// Revoke revokes the certificates that the folders have had, earlier ones included, and signs
// the revocation lists. A folder without Pairs stands for all that it has. With remove, the
// pairs also leave the folder and the tarball, and those two go with their last pair.
func Revoke(is *sign.Issuer, folders []*Folder, remove bool) ([]*Outcome, error) {
	byHost := map[string]*Outcome{}
	var outcomes []*Outcome
	var sel wire.Selection
	for _, f := range folders {
		o := &Outcome{Folder: f, issuer: is, Certs: map[string]*x509.Certificate{}}
		if err := o.findPairs(); err != nil {
			return nil, err
		}
		byHost[f.Host], outcomes = o, append(outcomes, o)
		for _, cert := range o.Certs {
			if is.Trusts(cert) {
				sel.Certs = append(sel.Certs, cert)
			}
		}
	}
	unknown := maps.Clone(byHost)
	for e, err := range is.Ledger.Mentioning(slices.Collect(maps.Keys(byHost))) {
		if err != nil {
			return nil, err
		}
		if o := byHost[e.Host]; o != nil && !e.OfUser() && o.wrote(e.File) {
			sel.Serials = append(sel.Serials, e.Serial)
			delete(unknown, e.Host)
		}
	}
	for _, o := range unknown {
		if len(o.Certs) == 0 {
			o.Notices = append(o.Notices, fmt.Sprintf("nothing is revoked for %q, since %s has never had such a certificate; check name, dest and the names of the files", o.Host, o.Dir))
		}
	}
	if err := revoke(is, sel); err != nil || !remove {
		return outcomes, err
	}
	for _, o := range outcomes {
		if err := o.remove(); err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}

// RevokeUser revokes the certificates that a user has had in the kubeconfig at dest, and returns their serials.
func RevokeUser(is *sign.Issuer, user, dest string) ([]string, error) {
	var sel wire.Selection
	for e, err := range is.Ledger.Mentioning([]string{user}) {
		if err != nil {
			return nil, err
		}
		if e.Host == user && e.File == dest {
			sel.Serials = append(sel.Serials, e.Serial)
		}
	}
	if len(sel.Serials) == 0 {
		is.Warn("nothing is revoked, since %s has never given %q a certificate in %s; check user and dest", is.Path, user, dest)
	}
	return sel.Serials, revoke(is, sel)
}

// revoke leaves its changes and warnings in the store.
func revoke(is *sign.Issuer, sel wire.Selection) error {
	if extent, err := is.Ledger.Extent(); err != nil {
		return err
	} else if extent.Lost > 0 {
		is.Warn("%s", is.Ledger.Loss())
	}
	if len(sel.Serials)+len(sel.Certs) == 0 {
		return nil
	}
	done, err := authority.Revoke(is.Store, sel)
	if err != nil {
		return err
	}
	for _, e := range done.Entries {
		if signs := is.Layout.Signs; e.OfUser() || is.Layout.Kubernetes && slices.Contains([]string{signs.APIClient, signs.APIServer, signs.FrontProxy}, e.CA) {
			is.Warn("Kubernetes ignores revocation lists, so it accepts a revoked certificate until that expires; remove its user's role bindings too")
		}
	}
	unable, err := authority.UpdateCRLs(is.Store, new(false))
	is.Warnings = append(is.Warnings, unable...)
	return err
}

// findPairs fills in Certs with those of the folder's certificates that the CA directory issued.
func (o *Outcome) findPairs() error {
	return filepath.WalkDir(o.Dir+"/", func(path string, _ fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil || !o.wrote(path) {
			return err
		}
		if _, f := read(path); f.Cert() != nil && !pki.CanSign(f.Cert()) && o.issuer.Issued(f.Cert()) {
			o.Certs[strings.TrimSuffix(o.name(path), ".crt")] = f.Cert()
			return o.claim(path, f.Cert())
		}
		return nil
	})
}

// wrote reports whether a path is that of one of the folder's certificates. The CA directory may have moved since.
func (f *Folder) wrote(path string) bool {
	within := "/" + filepath.Base(f.Dir) + "/"
	if len(f.Pairs) == 0 {
		return strings.Contains(path, within) && filepath.Ext(path) == ".crt"
	}
	return slices.ContainsFunc(f.Pairs, func(p Pair) bool { return strings.HasSuffix(path, within+p.Name+".crt") })
}

// remove takes the revoked pairs away. Whatever else is in the folder, and not in the tarball, stays.
func (o *Outcome) remove() error {
	drop := func(path string) {
		if disk.Exists(path) {
			o.writes = append(o.writes, disk.File{Path: path, Remove: true})
			o.Changes = append(o.Changes, change.Change{Path: path, Action: change.Remove, Reason: change.Revoked})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Certs)) {
		drop(o.Path(name + ".crt"))
		if _, key := read(o.Path(name + ".key")); key.KeyID == pki.KeyID(o.Certs[name].PublicKey) {
			drop(o.Path(name + ".key"))
		}
	}
	data, _ := read(o.Tarball())
	old, _ := bundle.UnpackPlain(data) // A damaged one is not known to be the folder's, and stays.
	if !o.made(old) {
		return nil
	}
	rest, err := o.carried(old)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(rest, func(m bundle.Member) bool { return leaf(m) != nil }) {
		return o.repack()
	}
	for _, m := range rest {
		if _, f := read(o.Path(m.Name)); !slices.ContainsFunc(f.Certs, func(c *x509.Certificate) bool { return !o.issuer.Knows(c) }) && replace.Keeper(o.Path(m.Name)) == "" {
			drop(o.Path(m.Name))
		}
	}
	drop(o.Tarball())
	o.emptied = true
	return nil
}
