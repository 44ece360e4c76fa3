// Package layout says which files each kind of cluster needs.
//
// A layout is one file that calls Register with a Layout, which has its CAs, secrets and
// traits, and with its Table. The controller resolves the table for each host, and sends the
// result as part of the Host. On any machine, For then turns that value into a Want. The
// engine reads only values, and never asks which layout it is working on.
package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
)

// A Layout is what holds for the whole PKI of one distribution.
type Layout struct {
	Name string `json:",omitzero"`
	// Root is the default pki_root, and Config that of the second folder, if there is one.
	Root, Config string `json:",omitzero"`
	// Program is the distribution's own command, if it has one that runs everything.
	Program string `json:",omitzero"`
	// Sibling names a layout whose CA directory this one can use.
	Sibling string `json:",omitzero"`

	CAs     []CA     `json:",omitzero"`
	Secrets []Secret `json:",omitzero"`
	// Encryption is set where the installer writes the encryption configuration anew on each run.
	Encryption *secret.Shape `json:",omitzero"`
	// Signs names the CA for each purpose.
	Signs Purposes `json:",omitzero"`
	// Discovery names the CA whose hash "kubeadm join" asks for.
	Discovery string `json:",omitzero"`

	// KeyType and ValidFor are the defaults for leaves, and ServiceCIDR that of the service network.
	KeyType     pki.KeyType   `json:",omitzero"`
	ValidFor    time.Duration `json:",omitzero"`
	ServiceCIDR string        `json:",omitzero"`

	Traits
}

// Traits are the ways in which the engine treats distributions differently.
type Traits struct {
	// Kubernetes is set where there are API servers and kubelets.
	Kubernetes bool `json:",omitzero"`
	// StaticPods is set where the control plane runs from manifests, and may use an etcd with a PKI of its own.
	StaticPods bool `json:",omitzero"`
	// EtcdInPod is set where etcd's members always run from manifests too.
	EtcdInPod bool `json:",omitzero"`
	// Datastore is set where one Program is the whole control plane. It copies its CAs and secrets
	// into its datastore, makes those that it lacks, and lets only its own commands change them.
	Datastore bool `json:",omitzero"`
	// JoinPort is set where nodes join at a port that does not lead to the API.
	JoinPort int `json:",omitzero"`
	// Hardens is set where a profile has etcd run as a user of its own.
	Hardens bool `json:",omitzero"`
	// ListsFromStart gives a new etcd a revocation list before anything is revoked, so that it can be started with one.
	ListsFromStart bool `json:",omitzero"`
	// ReissuesBelow is the remaining life at which the distribution replaces a leaf by itself.
	ReissuesBelow time.Duration `json:",omitzero"`
	// NoEd25519 is set where the distribution cannot load such keys.
	NoEd25519 bool `json:",omitzero"`
	// WholeChain is set where CA files list the chain up to the root, and leaves carry that file.
	WholeChain bool `json:",omitzero"`
	// StartMarks are paths, relative to the root, that show that the distribution has run on a host.
	StartMarks []string `json:",omitzero"`
}

// A CA is one certificate authority. Its files have the same names in the CA directory as on hosts.
type CA struct {
	Name, Cert, Key string `json:",omitzero"`
	// Former is the name, without ".crt" and ".key", that old releases of the distribution used.
	Former     string `json:",omitzero"`
	CommonName string `json:",omitzero"`
	// Declared is set for one from pki_cas, of which the distribution knows nothing.
	Declared bool `json:",omitzero"`
	// Stamped adds "@" and the time of creation to the common name.
	Stamped bool `json:",omitzero"`
	// KeyType and ValidFor are the defaults.
	KeyType  pki.KeyType   `json:",omitzero"`
	ValidFor time.Duration `json:",omitzero"`
}

// Purposes names a layout's CAs by what they sign.
type Purposes struct {
	EtcdServer, EtcdPeer, APIServer, APIClient, FrontProxy string `json:",omitzero"`
}

// A Secret is a file that is the same on all hosts that have it.
type Secret struct {
	Name   string        `json:",omitzero"`
	Format secret.Format `json:",omitzero"`
	// Path is its place in the CA directory. A token has none: it is derived when needed.
	Path string `json:",omitzero"`
	// From names the secret from which this one follows, and Pins the CA that a token names.
	From, Pins string `json:",omitzero"`
	// OnRequest is set for those that exist only once secrets encryption is asked for.
	OnRequest bool `json:",omitzero"`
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

var (
	registered []*Layout
	tables     = map[string]func(*Host) Table{}
)

// Register adds a layout. Its table is asked once for each host, and only on the controller.
func Register(l *Layout, table func(*Host) Table) {
	registered, tables[l.Name] = append(registered, l), table
}

// All returns every layout, with the default first: where files fit several, the first is taken.
func All() []*Layout {
	return slices.SortedFunc(slices.Values(registered), func(a, b *Layout) int {
		return strings.Compare(strings.TrimPrefix(a.Name, Default), strings.TrimPrefix(b.Name, Default))
	})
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
	if i := slices.IndexFunc(registered, func(l *Layout) bool { return l.Name == name }); i >= 0 {
		return registered[i], nil
	}
	return nil, fmt.Errorf("%q is not a layout; choose one of %s", name, strings.Join(Names(), ", "))
}

// Shares reports whether one CA directory can serve both layouts.
func (l *Layout) Shares(other *Layout) bool {
	return cmp.Or(l.Sibling, l.Name) == cmp.Or(other.Sibling, other.Name)
}

// CA returns the layout's CA with this name, or nil.
func (l *Layout) CA(name string) *CA {
	return find(l.CAs, func(c *CA) bool { return c.Name == name })
}

// Secret returns the layout's secret with this name, or nil.
func (l *Layout) Secret(name string) *Secret {
	return find(l.Secrets, func(s *Secret) bool { return s.Name == name })
}

// find returns the first of the rows that matches, or nil.
func find[T any](rows []T, match func(*T) bool) *T {
	for i := range rows {
		if match(&rows[i]) {
			return &rows[i]
		}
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
