package cadir

import (
	"crypto/x509"
	"path/filepath"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
)

// An Event is what happened to a certificate.
type Event string

// The events.
const (
	Issued Event = "issued"
	// Seen is a certificate that was found on a host, signed by our CA, with no entry yet.
	Seen    Event = "seen"
	Revoked Event = "revoked"
)

// An Entry is one line of the ledger.
type Entry struct {
	Event Event     `json:"event"`
	Time  time.Time `json:"time"`
	// CA is the signer's name in the layout, and Issuer the ID of its key.
	CA       string    `json:"ca"`
	Issuer   string    `json:"issuer"`
	Serial   string    `json:"serial"`
	Key      string    `json:"key"`
	Subject  string    `json:"subject"`
	Names    []string  `json:"names,omitempty"`
	NotAfter time.Time `json:"not_after"`
	// Host is whom it is for, and File which of that host's items, or the path that a module wrote.
	Host string `json:"host,omitempty"`
	File string `json:"file,omitempty"`
	// User is set if Host names a user.
	User bool `json:"user,omitempty"`
	// Formerly is the name that Host had when it got the certificate.
	Formerly string `json:"formerly,omitempty"`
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
