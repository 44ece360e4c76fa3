package cadir

import (
	"crypto/x509"
	"path/filepath"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
)

// An Event is what an entry of the ledger records.
type Event string

// The events of leaves.
const (
	Issued Event = "issued"
	// Seen is a certificate that was found on a host, signed by our CA, with no entry yet.
	Seen    Event = "seen"
	Revoked Event = "revoked"
)

// The other events.
const (
	CAMade    Event = "ca_made"
	CAAdopted Event = "ca_adopted"
	CARenewed Event = "ca_renewed"
	CADropped Event = "ca_dropped"
	// SecretSet is a shared secret that was made, adopted or changed.
	SecretSet Event = "secret"
	// PhaseBegun is a rotation's entering a phase, or its end.
	PhaseBegun Event = "phase"
	// Granted and Withdrawn are a user's access to the cluster.
	Granted   Event = "granted"
	Withdrawn Event = "withdrawn"
	Restored  Event = "restored"
	// Gap says that the ledger was not found as the last run left it.
	Gap Event = "gap"
)

// OfLeaf reports whether the entry describes a leaf certificate.
func (e Event) OfLeaf() bool { return e == Issued || e == Seen || e == Revoked }

// An Entry is one line of the ledger, without its hash. Event comes first, so that a line's start tells its kind.
type Entry struct {
	Event Event     `json:"event"`
	Time  time.Time `json:"time"`
	// CA is the signer's name in the layout, and Issuer the ID of its key.
	CA       string    `json:"ca,omitempty"`
	Issuer   string    `json:"issuer,omitempty"`
	Serial   string    `json:"serial,omitempty"`
	Key      string    `json:"key,omitempty"`
	Subject  string    `json:"subject,omitempty"`
	Names    []string  `json:"names,omitempty"`
	NotAfter time.Time `json:"not_after,omitzero"`
	// Host is whom it is for, and File which of that host's items, or the path that a module wrote.
	Host string `json:"host,omitempty"`
	File string `json:"file,omitempty"`
	// User is set if Host names a user.
	User bool `json:"user,omitempty"`
	// Formerly is the name that Host had when it got the certificate.
	Formerly string `json:"formerly,omitempty"`
	// Rotation and Phase are those of PhaseBegun.
	Rotation Subject `json:"rotation,omitempty"`
	Phase    Phase   `json:"phase,omitempty"`
	// Detail is for people.
	Detail string `json:"detail,omitempty"`
	Origin
	// Recovered is when a restore appended the entry, which is older than those before it.
	Recovered time.Time `json:"recovered,omitzero"`
}

// OfRoles reports whether the certificate is an item of an inventory host. A module records the path that it wrote.
func (e Entry) OfRoles() bool {
	return !e.User && e.Host != "" && e.File != "" && !filepath.IsAbs(e.File)
}

// OfUser reports whether the certificate is in a user's kubeconfig. Where the entry does not say, its file does.
func (e Entry) OfUser() bool {
	return e.User || (e.Host != "" && !e.OfRoles() && filepath.Ext(e.File) != ".crt")
}

// ShortSerial stands for a certificate in Host.Serials. It comes from the whole
// certificate, because other tools' serials repeat from one CA to the next.
func ShortSerial(cert *x509.Certificate) string { return pki.Fingerprint(cert)[:12] }

// ShortSum stands for a revocation list in Host.Lists.
func ShortSum(sum string) string { return sum[:min(len(sum), 12)] }

// Follows reports whether the entry is newer than one that stands before it in the ledger. Only a recovered one may not be.
func (e Entry) Follows(before Entry) bool {
	return e.Recovered.IsZero() || e.Time.After(before.Time) || (e.Time.Equal(before.Time) && !before.Recovered.IsZero())
}
