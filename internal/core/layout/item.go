package layout

import (
	"io/fs"
	"path"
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
	Kind Kind
	// For is who gets it, Unless a condition takes it away.
	For    Role
	Unless bool

	// Path and KeyPath are relative to the root, or start with InConfig. Want makes
	// them absolute, and keeps the relative Path as ID.
	ID, Path, KeyPath string
	// Former is where an old release of the distribution had this file.
	Former string
	// CA is the signer of a certificate, or the CA that the file belongs to.
	CA      string
	Secret  string
	Cert    *Cert
	Client  *Client
	Content string
	// Variants are what Content of a Text may turn out to be once the cluster has been adopted.
	Variants []string
	// With is the ID of the Leaf whose renewal has a Link replace a real file, which is then an outdated copy.
	With string
	// Demanded says what the installer does on a host that lacks the file.
	Demanded string

	// Access is that of Path, and KeyAccess that of KeyPath.
	Access, KeyAccess Access
	Presence          Presence
	// Bootstrap files are also in the datastore of a server that has started, and that
	// server refuses to start again if they differ.
	Bootstrap bool
	// SignerOnly keeps a Trust file to the one certificate that signs. It must be IfPresent.
	SignerOnly bool
	// Restart names the services that must restart before they use a new copy.
	Restart []string
	// Reloads is set where they take a new pair by themselves, to the longest time that this takes.
	Reloads time.Duration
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
	OptionalNames []string
	// OtherGroups are accepted in place of Groups, and kept on renewal.
	OtherGroups [][]string
	// Grouping, if set, overrules both of those.
	Grouping *Grouping
	// KeyType is demanded, if it is set. Otherwise the old key's type stays, or is DefaultKeyType.
	KeyType, DefaultKeyType pki.KeyType
	// ValidForStated is set if the user chose ValidFor. A certificate with more than twice that left is then replaced.
	ValidForStated bool
	// RenewBefore is zero for a third of the lifetime.
	RenewBefore time.Duration
	// Adopted is the serial of a certificate from another issuer, whose usage is accepted
	// as it is. With AsIs, so are its names and key type.
	Adopted string
	AsIs    bool
	// Excused are those of Names that the Adopted certificate may lack, and Demanded those that it may not, even AsIs.
	Excused, Demanded []string
}

// A Client is what a kubeconfig should say.
type Client struct {
	Server string
	// AtEndpoint is set where that is the cluster's endpoint.
	AtEndpoint bool
	// OtherServers are accepted in place of Server.
	OtherServers []string
	// Given are the servers that the inventory has given a SelfRotating file. Any other is an installer's, and stays.
	Given []string
	// Trusts is the CA that signs the server's certificate.
	Trusts                            string
	Cluster, Context, User, Namespace string
	// CAPath, CertPath and KeyPath are set where nothing is embedded.
	CAPath, CertPath, KeyPath string
	// SelfRotating is set where the program may point the file at a pair that it renews by itself.
	SelfRotating bool
}

// Access is a file's mode and owner. The others are accepted where they are found.
type Access struct {
	Mode       fs.FileMode
	OtherModes []fs.FileMode
	// Owner is "user:group". An empty user is root, and an empty group the user's own.
	Owner       string
	OtherOwners []string
}

// A Folder is made with this access if it is absent.
type Folder struct {
	Path string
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

func (it Item) unless(condition bool) Item {
	it.Unless = it.Unless || condition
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
