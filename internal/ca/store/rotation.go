package store

import (
	"crypto/x509"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Lease returns the lease, expired or not, or nil.
func (s *Store) Lease() (lease *cadir.Lease, err error) {
	err = s.ReadJSON(cadir.LeaseFile, &lease)
	return lease, err
}

// PutLease sets the lease or, with nil, ends it.
func (s *Store) PutLease(lease *cadir.Lease) {
	s.Files.Add(disk.File{Path: s.Abs(cadir.LeaseFile), Data: cadir.Encode(lease), Mode: 0o600, Remove: lease == nil})
}

// Beside is the place of the file that a rotation keeps beside rel.
func Beside(rel string) string { return filepath.Join(cadir.RotationDir, rel) }

// bridgeFile holds the new CA as the old one signed it.
func bridgeFile(row *layout.CA) string { return Beside(row.Cert + ".cross") }

// Other returns the CA that is trusted beside the signer, with its key if it has one.
func (s *Store) Other(name string) (*pki.CA, error) {
	row := s.Layout.CA(name)
	return s.LoadCA(Beside(row.Cert), Beside(row.Key), s.Has(Beside(row.Key)))
}

// outgoing returns the ID of the key that the rotation under way takes from the CA, or "".
func (s *Store) outgoing(ca *CA) string {
	switch rot := s.State.Rotations[cadir.CAs]; {
	case rot == nil || rot.Abandoned || len(ca.Public.Also) == 0:
		return ""
	case slices.Contains(rot.Switched, ca.Name):
		return pki.KeyID(ca.Public.Also[0].PublicKey)
	}
	return pki.KeyID(ca.Cert.PublicKey)
}

// Lingering returns the CAs that once signed in this one's place, and that its file still trusts although no rotation will drop them.
func (s *Store) Lingering(ca *CA) (former plan.Certs) {
	for _, data := range s.retired(s.Layout.CA(ca.Name).Cert) {
		certs, _ := pki.ParseCerts(data) // A damaged file was never on a host.
		if len(certs) > 0 && ca.Public.Others.HasKey(certs[0]) && !slices.Concat(ca.Public.Chain, ca.Public.Also, former).HasKey(certs[0]) {
			former = append(former, certs[0])
		}
	}
	return former
}

// PutOther sets that CA.
func (s *Store) PutOther(name string, ca *pki.CA) error {
	row := s.Layout.CA(name)
	s.Forget(name)
	certs := pki.EncodeCerts(append(plan.Certs{ca.Cert}, ca.Chain...)...)
	if err := s.Put(Beside(row.Cert), certs, 0o644, change.Change{Reason: change.Forced, After: pki.Describe(ca.Cert)}); err != nil {
		return err
	}
	if ca.Key == nil {
		return s.Shelve(Beside(row.Key), row.Key)
	}
	key, err := s.EncodeKey(ca.Key)
	if err != nil {
		return err
	}
	return s.Put(Beside(row.Key), key, 0o600, change.Change{Reason: change.Forced})
}

// PutBridge keeps the certificate by which the old CA vouches for the new.
func (s *Store) PutBridge(name string, cert *x509.Certificate) error {
	s.Forget(name)
	return s.Put(bridgeFile(s.Layout.CA(name)), pki.EncodeCerts(cert), 0o644, change.Change{Reason: change.Forced, After: pki.Describe(cert)})
}

// bridge returns that certificate while the CA that it vouches for is the signer.
func (s *Store) bridge(row *layout.CA, signer *x509.Certificate) plan.Certs {
	data, _ := s.Read(bridgeFile(row)) // Most of the time there is none, and hosts work without it.
	certs, _ := pki.ParseCerts(data)
	return slices.DeleteFunc(certs, func(c *x509.Certificate) bool { return !pki.SameKey(c.PublicKey, signer.PublicKey) })
}

// DropOther retires the CA that is trusted beside the signer.
func (s *Store) DropOther(name string) error {
	row := s.Layout.CA(name)
	s.Forget(name)
	for _, pair := range [][2]string{{Beside(row.Cert), row.Cert}, {Beside(row.Key), row.Key}, {bridgeFile(row), bridgeFile(row)}} {
		if err := s.Shelve(pair[0], pair[1]); err != nil {
			return err
		}
	}
	return nil
}

// Shelve is Retire for a file that may be absent, with an entry in Changes.
func (s *Store) Shelve(from, as string) error {
	if !s.Has(from) {
		return nil
	}
	s.Changes = append(s.Changes, change.Change{Path: s.Abs(from), Action: change.Remove, Reason: change.Forced})
	return s.Retire(from, as)
}
