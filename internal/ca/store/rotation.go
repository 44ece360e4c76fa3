package store

import (
	"crypto/x509"
	"errors"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Rotation keeps, for each CA that is being replaced, the other CA: the one that is trusted beside the signer.
type Rotation struct{ s *Store }

// Beside is the place of the file that a rotation keeps beside rel.
func Beside(rel string) string { return filepath.Join(cadir.RotationDir, rel) }

// crossFile holds the cross-certificate: the new CA as the old one signed it.
func crossFile(row *layout.CA) string { return Beside(row.Cert + ".cross") }

// Other returns the other CA, with its key unless that is lost.
func (r Rotation) Other(name string) (*pki.CA, error) {
	row := r.s.Layout.CA(name)
	if !r.s.Keys.Has(Beside(row.Key)) {
		return r.s.CAs.load(Beside(row.Cert), "")
	}
	return r.s.CAs.load(Beside(row.Cert), Beside(row.Key))
}

// PutOther sets it.
func (r Rotation) PutOther(name string, ca *pki.CA) error {
	row := r.change(name)
	if err := r.s.Put(Beside(row.Cert), pki.EncodeCerts(ca.Path()...), 0o644, change.Change{Reason: change.Forced, After: pki.Describe(ca.Cert)}); err != nil {
		return err
	}
	if ca.Key == nil {
		return r.s.Keys.retire(Beside(row.Key), row.Key)
	}
	return r.s.Keys.Put(Beside(row.Key), ca.Key, change.Forced)
}

// PutCross keeps the cross-certificate.
func (r Rotation) PutCross(name string, cert *x509.Certificate) error {
	return r.s.Put(crossFile(r.change(name)), pki.EncodeCerts(cert), 0o644, change.Change{Reason: change.Forced, After: pki.Describe(cert)})
}

// DropOther retires the other CA, and returns it with the one that stays.
func (r Rotation) DropOther(name string) (other *pki.CA, stays *CA, err error) {
	s, row := r.s, r.change(name)
	if other, err = r.Other(name); err == nil {
		err = errors.Join(s.Retire(Beside(row.Cert), row.Cert), s.Keys.retire(Beside(row.Key), row.Key), s.Retire(crossFile(row), crossFile(row)))
	}
	if err == nil {
		stays, err = s.CAs.Get(name)
	}
	if err == nil {
		s.Keys.adviseOnDropped(row, other.Key, stays.Key)
	}
	return other, stays, err
}

// change returns the CA's row, and has the CA read again when it is next asked for.
func (r Rotation) change(name string) *layout.CA {
	delete(r.s.CAs.cached, name)
	return r.s.Layout.CA(name)
}

// cross returns the cross-certificate while the CA that it vouches for is the signer.
func (r Rotation) cross(row *layout.CA, signer *x509.Certificate) plan.Certs {
	data, _ := r.s.Read(crossFile(row)) // Most of the time there is none, and hosts work without it.
	certs, _ := pki.ParseCerts(data)
	return slices.DeleteFunc(certs, func(c *x509.Certificate) bool { return !pki.SameKey(c.PublicKey, signer.PublicKey) })
}

// outgoing returns the ID of the key that the rotation under way takes from the CA, or "".
func (r Rotation) outgoing(ca *CA) string {
	switch rot := r.s.State.Rotations[cadir.CAs]; {
	case rot == nil || rot.Abandoned || len(ca.Public.Also) == 0:
		return ""
	case slices.Contains(rot.Switched, ca.Name):
		return pki.KeyID(ca.Public.Also[0].PublicKey)
	}
	return pki.KeyID(ca.Cert.PublicKey)
}

// Lease returns the lease, expired or not, or nil.
func (s *Store) Lease() (lease *cadir.Lease, err error) {
	err = s.ReadJSON(cadir.LeaseFile, &lease)
	return lease, err
}

// PutLease sets the lease or, with nil, ends it.
func (s *Store) PutLease(lease *cadir.Lease) {
	s.Files.Add(disk.File{Path: s.Abs(cadir.LeaseFile), Data: cadir.Encode(lease), Mode: 0o600, Remove: lease == nil})
}
