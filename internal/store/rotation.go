package store

import (
	"crypto/x509"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
)

// A Subject is what a rotation replaces.
type Subject string

// The subjects. Each has its own rotation, so a long overlap of tokens delays nothing else.
const (
	CAs            Subject = "ca"
	ServiceAccount Subject = "service-account"
	Encryption     Subject = "encryption"
)

// A Phase is the state that the directory's files are in, and that hosts are brought to.
type Phase string

// The phases, in order.
const (
	// Trust has the new key accepted everywhere, and used nowhere.
	Trust Phase = "trust"
	// Switch has the new key in use, and the old one still accepted.
	Switch Phase = "switch"
	// Drop has the old key gone.
	Drop Phase = "drop"
)

// A Rotation is a replacement that is under way.
type Rotation struct {
	Phase Phase     `json:"phase"`
	Begun time.Time `json:"begun"`
	// Settled is when every host was first seen to have finished the phase, and Trusted
	// when they all first accepted the new key.
	Settled time.Time `json:"settled,omitzero"`
	Trusted time.Time `json:"trusted,omitzero"`
	// Abandoned reverses the roles: the old key stays, and the new one is dropped.
	Abandoned bool `json:"abandoned,omitempty"`
	// CAs are those being replaced, and Switched those of them whose successor signs.
	CAs      []string `json:"cas,omitempty"`
	Switched []string `json:"switched,omitempty"`
	// Unbridged is set if an old CA could not sign its successor, so that a client
	// which trusts only the old one is cut off by Switch already.
	Unbridged bool `json:"unbridged,omitempty"`
	// Started is set if k3s or RKE2 had started at the beginning, and so makes the encryption key itself.
	Started bool `json:"started,omitempty"`
	// Key names the new encryption key otherwise.
	Key string `json:"key,omitempty"`
	// Again is set in the second round, which gives the key the name that the installer expects.
	Again bool `json:"again,omitempty"`
	// Handed is set once the distribution has taken its own step for this phase.
	Handed bool `json:"handed,omitempty"`
}

// StillSigns reports whether the named CA signs yet, although it is the one that is to go.
func (r *Rotation) StillSigns(ca string) bool { return slices.Contains(r.Switched, ca) == r.Abandoned }

// LeaseFile says which run may restart the cluster's services.
const LeaseFile = "lease.json"

// A Lease is one run's sole right to restart services.
type Lease struct {
	ID string `json:"id"`
	// Holder tells a person which run it is.
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// Lease returns the lease, expired or not, or nil.
func (s *Store) Lease() (lease *Lease, err error) {
	err = s.ReadJSON(LeaseFile, &lease)
	return lease, err
}

// PutLease sets the lease or, with nil, ends it.
func (s *Store) PutLease(lease *Lease) {
	s.Files.Add(disk.File{Path: s.Abs(LeaseFile), Data: encode(lease), Mode: 0o600, Remove: lease == nil})
}

// Beside is the place of the file that a rotation keeps beside rel.
func Beside(rel string) string { return filepath.Join(RotationDir, rel) }

// bridgeFile holds the new CA as the old one signed it.
func bridgeFile(row *layout.CA) string { return Beside(row.Cert + ".cross") }

// Other returns the CA that is trusted beside the signer, with its key if it has one.
func (s *Store) Other(name string) (*pki.CA, error) {
	row := s.Layout.CA(name)
	return s.LoadCA(Beside(row.Cert), Beside(row.Key), s.Has(Beside(row.Key)))
}

// outgoing returns the ID of the key that the rotation under way takes from the CA, or "".
func (s *Store) outgoing(ca *CA) string {
	switch rot := s.State.Rotations[CAs]; {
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
