package layout

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
)

// A Kind is a sort of file.
type Kind string

// The kinds.
const (
	// Trust holds the certificates of the CA, and CAKey its key.
	Trust Kind = "trust"
	CAKey Kind = "CA key"
	// Leaf is a certificate at Path with its key at KeyPath.
	Leaf Kind = "leaf"
	// Kubeconfig embeds its own certificate if it has a Cert, and otherwise names a Leaf's files.
	Kubeconfig Kind = "kubeconfig"
	// BareKey is a key without a certificate. It is made on the host, and anew when its CA is.
	BareKey Kind = "key"
	// Shared is a copy of the named Secret.
	Shared Kind = "shared"
	// Link is a symbolic link to Content. A real file in its place is left alone, but see With.
	Link Kind = "link"
	// CRL is the CA's revocation list, once it has one.
	CRL Kind = "revocation list"
	// Text holds Content.
	Text Kind = "text"
	// Copy holds Content that may be secret. It is for a Want that never leaves its process.
	Copy Kind = "copy"
	// Directory is a folder whose mode and owner are kept right.
	Directory Kind = "directory"
)

// A Presence says when an item is written.
type Presence uint8

// The presences.
const (
	// Required items are always kept right.
	Required Presence = iota
	// Optional items are too, except that a host which lacked one when it was adopted stays without.
	Optional
	// Seed items are optional, and belong to the distribution once that has started.
	Seed
	// IfPresent items are kept right but never created.
	IfPresent
	// Observed items are only looked at, for adoption and audits.
	Observed
)

// An Item is one row of a layout's table.
type Item struct {
	Kind Kind `json:",omitzero"`
	// For is who gets it, Unless the inventory takes it away.
	For    Role `json:",omitzero"`
	Unless bool `json:",omitzero"`
	When
	// Declared names the entry of pki_certificates that the row is from, if any.
	Declared string `json:",omitzero"`

	// Path and KeyPath are relative to the root, or start with InConfig. Want makes
	// them absolute, and keeps the relative Path as ID.
	ID, Path, KeyPath string `json:",omitzero"`
	// Former is where an old release of the distribution had this file.
	Former string `json:",omitzero"`
	// CA is the signer of a certificate, or the CA that the file belongs to.
	CA      string  `json:",omitzero"`
	Secret  string  `json:",omitzero"`
	Cert    *Cert   `json:",omitzero"`
	Client  *Client `json:",omitzero"`
	Content string  `json:",omitzero"`
	// Variants are what Content of a Text would be under other conditions.
	Variants []string `json:",omitzero"`
	// With is the ID of the Leaf whose renewal has a Link replace a real file, which is then an outdated copy.
	With string `json:",omitzero"`
	// Demanded says what the installer does on a host that lacks the file.
	Demanded string `json:",omitzero"`

	// Access is that of Path, and KeyAccess that of KeyPath.
	Access, KeyAccess Access   `json:",omitzero"`
	Presence          Presence `json:",omitzero"`
	// Bootstrap files are also in the datastore of a server that has started, and that
	// server refuses to start again if they differ.
	Bootstrap bool `json:",omitzero"`
	// SignerOnly keeps a Trust file to the one certificate that signs. It must be IfPresent.
	SignerOnly bool `json:",omitzero"`
	// Restart names the services that must restart before they use a new copy.
	Restart []string `json:",omitzero"`
	// Reloads is set where they take a new pair by themselves, to the longest time that this takes.
	Reloads time.Duration `json:",omitzero"`
}

// The times in which programs take a new pair by themselves.
const (
	// atOnce holds for a pair that is read for each new connection, or whose files are watched.
	atOnce = time.Minute
	// byClientGo holds for a client pair of Kubernetes' own library, which looks every five minutes.
	byClientGo = 6 * time.Minute
)

// InConfig starts a path that is relative to the layout's second folder.
const InConfig = "config:"

// inCerts starts a path that is relative to kubespray's folder for kubeadm's certificates.
const inCerts = InConfig + "ssl/"

// outside starts a path from the top of the host's file system.
const outside = "outside:"

// inKubelet starts a path that is relative to the folder of the kubelet's certificates.
const inKubelet = "kubelet:"

// A Cert is what a leaf certificate should say.
type Cert struct {
	pki.Profile
	// OptionalNames go in a new certificate, but one that lacks them is not drift.
	OptionalNames []string `json:",omitzero"`
	// OtherGroups are accepted in place of Groups, and kept on renewal.
	OtherGroups [][]string `json:",omitzero"`
	// Power is set if its groups depend on the release that runs. Grouping then overrules both of those.
	Power    Power     `json:",omitzero"`
	Grouping *Grouping `json:",omitzero"`
	// KeyType is demanded, if it is set. Otherwise the old key's type stays, or is DefaultKeyType.
	KeyType, DefaultKeyType pki.KeyType `json:",omitzero"`
	// ValidForStated is set if the user chose ValidFor. A certificate with more than twice that left is then replaced.
	ValidForStated bool `json:",omitzero"`
	// RenewBefore is zero for a third of the lifetime.
	RenewBefore time.Duration `json:",omitzero"`
	// Adopted is the serial of a certificate from another issuer, whose usage is accepted
	// as it is. With AsIs, so are its names and key type.
	Adopted string `json:",omitzero"`
	AsIs    bool   `json:",omitzero"`
	// Excused are those of Names that the Adopted certificate may lack, and Demanded those that it may not, even AsIs.
	Excused, Demanded []string `json:",omitzero"`
}

// A Client is what a kubeconfig should say.
type Client struct {
	Server string `json:",omitzero"`
	// AtEndpoint is set where that is the cluster's endpoint.
	AtEndpoint bool `json:",omitzero"`
	// OtherServers are accepted in place of Server.
	OtherServers []string `json:",omitzero"`
	// Given are the servers that the inventory has given a SelfRotating file. Any other is an installer's, and stays.
	Given []string `json:",omitzero"`
	// Trusts is the CA that signs the server's certificate.
	Trusts                            string `json:",omitzero"`
	Cluster, Context, User, Namespace string `json:",omitzero"`
	// CAPath, CertPath and KeyPath are set where nothing is embedded.
	CAPath, CertPath, KeyPath string `json:",omitzero"`
	// SelfRotating is set where the program may point the file at a pair that it renews by itself.
	SelfRotating bool `json:",omitzero"`
}

// Access is a file's mode and owner. The others are accepted where they are found.
type Access struct {
	Mode       fs.FileMode   `json:",omitzero"`
	OtherModes []fs.FileMode `json:",omitzero"`
	// Owner is "user:group". An empty user is root, and an empty group the user's own.
	Owner       string   `json:",omitzero"`
	OtherOwners []string `json:",omitzero"`
	// Stated is set if Owner was asked for these very files, so that nothing replaces it.
	Stated bool `json:",omitzero"`
}

// A Folder is made with this access if it is absent.
type Folder struct {
	Path string `json:",omitzero"`
	Access
}

var (
	public  = Access{Mode: 0o644}
	private = Access{Mode: 0o600}
)

const bothUsages = pki.ServerAuth | pki.ClientAuth

func trust(who Role, ca, path string, restart ...string) Item {
	return Item{Kind: Trust, For: who, CA: ca, Path: path, Access: public, Restart: restart}
}

// CRLPath returns the place of the revocation list for the CA with this certificate file.
func CRLPath(cert string) string { return strings.TrimSuffix(cert, path.Ext(cert)) + ".crl" }

// crl goes beside a trust item, for etcd: Kubernetes reads none. etcd reads it anew for each connection.
func crl(trust Item) Item {
	return Item{Kind: CRL, For: trust.For, CA: trust.CA, Path: CRLPath(trust.Path), Access: trust.Access, Presence: trust.Presence}
}

func caKey(who Role, ca, path string, restart ...string) Item {
	return Item{Kind: CAKey, For: who, CA: ca, Path: path, Access: private, Restart: restart}
}

// leaf is a pair of files named <base>.crt and <base>.key.
func leaf(who Role, ca, base string, cert *Cert, restart ...string) Item {
	return Item{Kind: Leaf, For: who, CA: ca, Path: base + ".crt", KeyPath: base + ".key", Cert: cert, Access: public, KeyAccess: private, Restart: restart}
}

// pairInOne is a certificate with its key in the same file.
func pairInOne(who Role, ca, path string, restart ...string) Item {
	return Item{Kind: Leaf, For: who, CA: ca, Path: path, KeyPath: path, Restart: restart}
}

func shared(who Role, name, path string, restart ...string) Item {
	return Item{Kind: Shared, For: who, Secret: name, Path: path, Access: private, Restart: restart}
}

func link(who Role, path, target string) Item {
	return Item{Kind: Link, For: who, Path: path, Content: target, Presence: Optional}
}

// client is the certificate of a Kubernetes user, whose name must stay as it is.
func client(user string, groups ...string) *Cert {
	return &Cert{Profile: pki.Profile{CommonName: user, Groups: groups, Usage: pki.ClientAuth, ExactName: true}}
}

func named(commonName string, usage pki.Usage, names []string, optional ...string) *Cert {
	return &Cert{Profile: pki.Profile{CommonName: commonName, Usage: usage, Names: names}, OptionalNames: optional}
}

// needing adds names that the certificate must have.
func (c *Cert) needing(names ...[]string) *Cert {
	c.Names = slices.Concat(c.Names, slices.Concat(names...))
	return c
}

func openFolders(paths ...string) []Folder {
	var folders []Folder
	for _, p := range paths {
		folders = append(folders, Folder{p, Access{Mode: 0o755}})
	}
	return folders
}

func (it Item) unless(condition bool) Item {
	it.Unless = it.Unless || condition
	return it
}

func (it Item) provided(w When) Item {
	it.When = w
	return it
}

func (it Item) reloads(within time.Duration) Item {
	it.Reloads = within
	return it
}

func (it Item) when(p Presence) Item {
	it.Presence = p
	return it
}

// with returns the items after edit has been applied to each.
func with(edit func(*Item), items ...Item) []Item {
	for i := range items {
		edit(&items[i])
	}
	return items
}
