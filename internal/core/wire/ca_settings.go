package wire

import (
	"crypto/x509/pkix"
	"time"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
)

// CASettings are what the inventory says about the CA directory.
type CASettings struct {
	// Path is empty for the default.
	Path string `json:"path,omitempty"`
	// Layout is nil for whichever the directory has.
	Layout     *layout.Layout `json:"layout,omitempty"`
	Cluster    string         `json:"cluster,omitempty"`
	Passphrase string         `json:"passphrase,omitempty"`
	// OldPassphrase opens the keys that are to get Passphrase instead.
	OldPassphrase string `json:"old_passphrase,omitempty"`
	// Login leads to the keys that are in no file.
	Login SignerLogin `json:"login,omitzero"`
	// RunKey lasts for one run. It names secrets, and opens those that hosts hand over.
	RunKey bundle.Key `json:"run_key"`
	// Origin goes into the ledger with all that the run records.
	Origin cadir.Origin `json:"origin"`
	// Public reads no CA key, changes nothing, and takes an expired CA as it is.
	Public bool `json:"public,omitempty"`

	CA      CAOptions     `json:"ca"`
	Secrets SecretOptions `json:"secrets"`

	// Members are the inventory's hosts. Retired ones have left the cluster, and RetiredCAHost is this host if it is among them.
	Members       []string `json:"members,omitempty"`
	Retired       []string `json:"retired,omitempty"`
	RetiredCAHost string   `json:"retired_ca_host,omitempty"`
	// CRL says whether etcd has a revocation list before anything is revoked. With no choice, a new cluster of the layout etcd does.
	CRL *bool `json:"crl,omitempty"`
	// HoldLists leaves the revocation lists as they are, while members get the certificates that replace revoked ones.
	HoldLists bool `json:"hold_lists,omitempty"`
	// UserMaxValidFor caps the lifetime of users' certificates, unless it is zero.
	UserMaxValidFor time.Duration `json:"user_max_valid_for,omitempty"`
	// KeysOnNodes is the user's word that hosts may have the CA keys that none had.
	KeysOnNodes bool `json:"keys_on_nodes,omitempty"`

	Adopt bool `json:"adopt,omitempty"`
	// AdoptOnly serves no host, and takes CAs that cannot sign: a rotation is about to replace them.
	AdoptOnly bool `json:"adopt_only,omitempty"`
	// KeyLost adopts a CA whose key no host has, so that it can be rotated away.
	KeyLost bool `json:"key_lost,omitempty"`
	// DropNames and DropAdopted give up the names, or everything, that adoption kept.
	DropNames   bool `json:"drop_names,omitempty"`
	DropAdopted bool `json:"drop_adopted,omitempty"`
}

// CAOptions say how CAs are made.
type CAOptions struct {
	// KeyType and ValidFor are zero for the layout's.
	KeyType  pki.KeyType   `json:"key_type,omitempty"`
	ValidFor time.Duration `json:"valid_for,omitempty"`
	Signers  Signers       `json:"signers,omitzero"`
	// UseExistingKey is the user's word that a new CA may take over a key that is in Vault already.
	UseExistingKey bool `json:"use_existing_key,omitempty"`
	// NodeKeys says, by CA, why the hosts need its key.
	NodeKeys map[string]string `json:"node_keys,omitempty"`
	// ParentSigner is the address of the parent's key, in place of ParentKey, or of Vault's PKI engine.
	ParentSigner string `json:"parent_signer,omitempty"`
	// Subject is that of new CAs. Without a common name, they have the layout's.
	Subject pkix.Name `json:"subject,omitzero"`
	// ParentCert and ParentKey are the files of the CA that signs ours.
	ParentCert       string `json:"parent_cert,omitempty"`
	ParentKey        string `json:"parent_key,omitempty"`
	ParentPassphrase string `json:"parent_passphrase,omitempty"`
	// Request has an offline root sign ours instead. SignedCerts is its answer: PEM text, or
	// the path of a file or a folder.
	Request     bool   `json:"request,omitempty"`
	SignedCerts string `json:"signed_certs,omitempty"`
	// AcceptSharedRoot is the user's word that the cluster may trust all that its CAs' parent signs.
	AcceptSharedRoot bool `json:"accept_shared_root,omitempty"`
	// LeaveParent lets a CA that has a parent be succeeded by a self-signed one.
	LeaveParent bool `json:"leave_parent,omitempty"`
	// EncryptKeys is the choice for store.Keys.Encrypt.
	EncryptKeys *bool `json:"encrypt_keys,omitempty"`
	// Renew gives a CA that is in the last third of its life a new end, with the same key.
	Renew bool `json:"renew,omitempty"`
	// Ephemeral says why the directory may vanish with the job. Persistent is the user's word that it lasts.
	Ephemeral  string `json:"ephemeral,omitempty"`
	Persistent bool   `json:"persistent,omitempty"`
	// Workspaces are the controller's, if it is the CA host.
	Workspaces map[string]string `json:"workspaces,omitempty"`
}

// HasParent reports whether new CAs are intermediates.
func (o *CAOptions) HasParent() bool {
	return o.ParentCert != "" || o.ParentSigner != "" || o.Offline()
}

// Offline reports whether their parent signs by hand.
func (o *CAOptions) Offline() bool { return o.Request || o.SignedCerts != "" }

// SecretOptions are the user's choices about shared secrets.
type SecretOptions struct {
	// Passwords are from secret.ParseToken, and empty where none was given.
	Passwords secret.Passwords `json:"passwords"`
	Encrypt   bool             `json:"encrypt,omitempty"`
}
