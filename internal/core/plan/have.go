package plan

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/account"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/problem"
)

// Have is what a survey found on one host. It holds no secret.
type Have struct {
	// Files has an entry for each absolute path that exists.
	Files map[string]*File `json:"files,omitempty"`
	// Requested has, by item ID, the key of a Leaf without a KeyPath, which a certificate request brought.
	Requested map[string]*File `json:"-"`
	// OldKeys are the CA keys in the host's state folder, by path. They are looked for only if they may be removed.
	OldKeys map[string]OldKey `json:"old_keys,omitempty"`
	// Digest covers the content and access of all those files.
	Digest string `json:"digest"`
	// Owners resolves each "user:group" that the host's files may have. Unknown ones are absent.
	Owners map[string]account.Owner `json:"owners,omitempty"`
	// UID is the user that the survey ran as.
	UID int `json:"uid,omitempty"`
	// Discovered is what the host found out about itself, such as its routes, before it chose which files to read.
	Discovered layout.Found `json:"discovered,omitzero"`
	// Started is set once the distribution has run here.
	Started bool      `json:"started,omitempty"`
	Clock   time.Time `json:"clock"`
	// StoreID, Generation and Mark are those of the CA directory at the last install.
	StoreID    string `json:"store_id,omitempty"`
	Generation int    `json:"generation,omitempty"`
	Mark       string `json:"mark,omitempty"`
	// Pending names the services that have not restarted since their files changed.
	Pending []string `json:"pending,omitempty"`
	// LeftOver has, by entry, the files of entries that pki_certificates once had.
	LeftOver map[string][]string `json:"left_over,omitempty"`
	// Visible names those of the plan's Reloads at which a handshake can show that they have.
	Visible []string `json:"visible,omitempty"`
}

// An OldKey is what the item with this ID held before an install replaced it.
type OldKey struct {
	Item  string   `json:"item"`
	Parts []string `json:"parts,omitempty"`
}

// A File is the public side of one file. A nil *File is a file that does not exist.
type File struct {
	Mode  fs.FileMode   `json:"mode"`
	Owner account.Owner `json:"owner"`
	// Link is the target, if the path is a symbolic link.
	Link string `json:"link,omitempty"`
	// Damage says why the content is unusable, and Denied why it could not be looked at.
	Damage string `json:"damage,omitempty"`
	Denied string `json:"denied,omitempty"`
	// Fault is the kind of either, if it has one.
	Fault problem.Code `json:"fault,omitempty"`
	// Odd is set if the content is sound, but in a form that the cluster's programs cannot read.
	Odd bool `json:"odd,omitempty"`
	// Misfit says what of an encryption configuration would not survive the installer's next run.
	Misfit string `json:"misfit,omitempty"`

	Certs   Certs       `json:"certs,omitempty"`
	KeyID   string      `json:"key_id,omitempty"`
	KeyType pki.KeyType `json:"key_type,omitempty"`
	// Parts is from secret.Parts, and Sum the SHA-256 of a file that is no secret.
	Parts  []string `json:"parts,omitempty"`
	Sum    string   `json:"sum,omitempty"`
	Client *Client  `json:"client,omitempty"`
}

// Client is what a kubeconfig says besides its certificate and key.
type Client struct {
	Server   string `json:"server"`
	CA       Certs  `json:"ca,omitempty"`
	CAPath   string `json:"ca_path,omitempty"`
	CertPath string `json:"cert_path,omitempty"`
	KeyPath  string `json:"key_path,omitempty"`
}

// Cert returns the file's first certificate, or nil.
func (f *File) Cert() *x509.Certificate {
	if f == nil || len(f.Certs) == 0 {
		return nil
	}
	return f.Certs[0]
}

// ReadCerts fills in what a file of certificates holds.
func (f *File) ReadCerts(data []byte) {
	var err error
	f.Certs, err = pki.ParseCerts(data)
	f.Damaged(err)
}

// ReadKey fills in what a key file holds. It returns the key, of which f keeps nothing secret, or nil.
func (f *File) ReadKey(data []byte) crypto.Signer {
	key, err := pki.ParseKey(data, "")
	if f.Damaged(err); err != nil {
		return nil
	}
	f.KeyID, f.KeyType = pki.KeyID(key.Public()), pki.TypeOf(key.Public())
	return key
}

// ReadKubeconfig fills in what a kubeconfig's own context holds, and returns the key that it embeds, or nil.
func (f *File) ReadKubeconfig(c kubeconfig.Config) crypto.Signer {
	f.Client = &Client{Server: c.Server}
	if len(c.CA.Data) == 0 {
		f.Client.CAPath = c.CA.Path
	} else {
		f.Client.CA, _ = pki.ParseCerts(c.CA.Data) // None is rewritten like the wrong one.
	}
	if len(c.Cert.Data) == 0 {
		f.Client.CertPath, f.Client.KeyPath = c.Cert.Path, c.Key.Path
		return nil
	}
	f.ReadCerts(c.Cert.Data)
	return f.ReadKey(c.Key.Data)
}

// Damaged records the first error in reading the file.
func (f *File) Damaged(err error) {
	if err != nil && f.Damage == "" {
		f.Damage, f.Fault = err.Error(), problem.Of(err).Code
	}
}

// Certs is a list of certificates that travels in JSON as DER.
type Certs []*x509.Certificate

// MarshalJSON implements json.Marshaler.
func (c Certs) MarshalJSON() ([]byte, error) {
	der := make([][]byte, len(c))
	for i, cert := range c {
		der[i] = cert.Raw
	}
	return json.Marshal(der)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Certs) UnmarshalJSON(data []byte) error {
	var der [][]byte
	if err := json.Unmarshal(data, &der); err != nil {
		return err
	}
	*c = make(Certs, len(der))
	for i, d := range der {
		var err error
		if (*c)[i], err = x509.ParseCertificate(d); err != nil {
			return err
		}
	}
	return nil
}

// Has reports whether the list holds this very certificate.
func (c Certs) Has(cert *x509.Certificate) bool { return slices.ContainsFunc(c, cert.Equal) }

// HasKey reports whether the list holds a certificate for the same key.
func (c Certs) HasKey(cert *x509.Certificate) bool {
	return slices.ContainsFunc(c, func(other *x509.Certificate) bool { return pki.SameKey(other.PublicKey, cert.PublicKey) })
}

// Issued reports whether one of the list signed cert.
func (c Certs) Issued(cert *x509.Certificate) bool {
	return slices.ContainsFunc(c, func(ca *x509.Certificate) bool { return pki.IssuedBy(cert, ca) })
}

// KeyIDs names each certificate's key.
func (c Certs) KeyIDs() []string {
	ids := make([]string, len(c))
	for i, cert := range c {
		ids[i] = pki.KeyID(cert.PublicKey)
	}
	return ids
}

// String names each certificate briefly, for messages.
func (c Certs) String() string {
	names := make([]string, len(c))
	for i, cert := range c {
		names[i] = fmt.Sprintf("%q (SHA-256 %.16s)", cert.Subject.String(), pki.Fingerprint(cert))
	}
	return strings.Join(names, ", ")
}

// Trace returns a file that shows that the host has had the named CA, or "".
func (h *Have) Trace(w *layout.Want, ca string) string {
	for it := range w.All() {
		if path, f := h.Found(it); f != nil && it.CA == ca && it.Kind != layout.BareKey {
			// Many programs come with a pair that signs itself, and that no CA has to do with.
			if it.Declared == "" || it.Kind != layout.Leaf || f.Cert() == nil || !pki.SelfSigned(f.Cert()) {
				return path
			}
		}
	}
	return ""
}

// hasPair reports whether the item has a certificate, and the key for it.
func (h *Have) hasPair(it *layout.Item) bool {
	cert, key := h.Files[it.Path].Cert(), h.Files[cmp.Or(it.KeyPath, it.Path)]
	return it.Cert != nil && cert != nil && key != nil && key.KeyID == pki.KeyID(cert.PublicKey)
}
