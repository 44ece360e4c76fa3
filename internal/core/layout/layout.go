// Package layout holds the tables that say which files each kind of cluster needs.
// A host's files are a pure function of its Host value. The engine reads only these
// tables, and never asks which layout it is working on.
package layout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
)

// A Layout describes the PKI of one distribution.
type Layout struct {
	Name string
	// Root is the default pki_root, and Config that of the second folder, if there is one.
	Root, Config string
	// Program is the name that k3s and RKE2 put in roles and commands.
	Program string
	// ServiceCIDR is the distribution's default.
	ServiceCIDR string

	CAs     []CA
	Secrets []Secret
	// Encryption is set where the installer writes the encryption configuration anew on each run.
	Encryption *secret.Shape
	// Signs names the CA for each purpose that the stand-alone modules have.
	Signs Purposes
	// Discovery names the CA whose hash "kubeadm join" asks for.
	Discovery string

	// KeyType and ValidFor are the defaults for leaves.
	KeyType  pki.KeyType
	ValidFor time.Duration
	// ReissuesBelow is the remaining life at which the distribution replaces a leaf by itself.
	ReissuesBelow time.Duration
	// NoEd25519 is set where the distribution cannot load such keys.
	NoEd25519 bool
	// WholeChain is set where CA files list the chain up to the root, and leaves carry that file.
	WholeChain bool
	// Peers is set where a control-plane host's files name the others.
	Peers bool
	// StartMarks are paths, relative to the root, that show that the distribution has run on a host.
	StartMarks []string

	folders func(*Host) []Folder
	items   func(*Host) []Item
}

// A CA is one certificate authority. Its files have the same names in the CA directory as on hosts.
type CA struct {
	Name, Cert, Key string
	// Former is the name, without ".crt" and ".key", that old releases of the distribution used.
	Former     string
	CommonName string
	// Stamped adds "@" and the time of creation to the common name.
	Stamped bool
	// KeyType and ValidFor are the defaults.
	KeyType  pki.KeyType
	ValidFor time.Duration
}

// Purposes names a layout's CAs by what they sign.
type Purposes struct{ EtcdServer, EtcdPeer, APIServer, APIClient string }

// A Secret is a file that is the same on all hosts that have it.
type Secret struct {
	Name   string
	Format secret.Format
	// Path is its place in the CA directory. A token has none: it is derived when needed.
	Path string
	// From names the secret from which this one follows, and Pins the CA that a token names.
	From, Pins string
	// OnRequest is set for those that exist only once secrets encryption is asked for.
	OnRequest bool
}

// The names of secrets.
const (
	ServiceAccountKey = "service-account-key"
	ServiceAccountPub = "service-account-pub"
	EncryptionConfig  = "encryption-config"
	EncryptionState   = "encryption-state"
	Passwd            = "passwd"
	IPsecKey          = "ipsec-key"
	ServerToken       = "server-token"
	AgentToken        = "agent-token"
)

// Default is the layout of a run that names none.
const Default = "etcd"

// All returns every layout.
func All() []*Layout {
	return []*Layout{etcd, k3s, k3sLegacy, rke2, kubeadm, kubespray, openshift}
}

// Names returns the names of all layouts.
func Names() []string {
	var names []string
	for _, l := range All() {
		names = append(names, l.Name)
	}
	return names
}

// Get returns the layout with this name.
func Get(name string) (*Layout, error) {
	if i := slices.Index(Names(), name); i >= 0 {
		return All()[i], nil
	}
	return nil, fmt.Errorf("%q is not a layout; choose one of %s", name, strings.Join(Names(), ", "))
}

// CA returns the layout's CA with this name, or nil.
func (l *Layout) CA(name string) *CA {
	if i := slices.IndexFunc(l.CAs, func(c CA) bool { return c.Name == name }); i >= 0 {
		return &l.CAs[i]
	}
	return nil
}

// Secret returns the layout's secret with this name, or nil.
func (l *Layout) Secret(name string) *Secret {
	if i := slices.IndexFunc(l.Secrets, func(s Secret) bool { return s.Name == name }); i >= 0 {
		return &l.Secrets[i]
	}
	return nil
}

// CheckKeyType refuses a key type that the distribution cannot load.
func (l *Layout) CheckKeyType(t pki.KeyType) error {
	if t == pki.Ed25519 && l.NoEd25519 {
		return fmt.Errorf("%s cannot use %s keys; choose ecdsa-p256 or rsa-2048", l.Name, t)
	}
	return nil
}

// Subject returns the common name for this CA if it is made now.
func (c *CA) Subject(now time.Time) string {
	if c.Stamped {
		return fmt.Sprintf("%s@%d", c.CommonName, now.Unix())
	}
	return c.CommonName
}

// pair is a CA whose files are <dir><name>.crt and .key, good for ten years.
func pair(dir, name, commonName string, keyType pki.KeyType) CA {
	return CA{Name: name, Cert: dir + name + ".crt", Key: dir + name + ".key", CommonName: commonName, KeyType: keyType, ValidFor: 10 * pki.Year}
}
