package keys

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// A Remote is a place whose keys never leave it. It is safe for concurrent use, and contacts
// nobody before it must. Its errors say what went wrong, and the way out.
type Remote interface {
	// Form shows how its addresses are written, and Fits reports whether one is.
	Form() string
	Fits(address string) bool
	// Make returns the key for a new CA.
	Make(Order) (*Pin, error)
	// Find returns the key at the address that has this public half, or nil.
	Find(address string, public crypto.PublicKey) (*Pin, error)
	// Sign returns a signature as X.509 has it, over the message's hash or, with none, the message.
	Sign(key *Pin, message []byte, hash crypto.Hash) ([]byte, error)
	// Retire says how to destroy a key. The successor is nil unless it has the same address.
	Retire(key, successor *Pin) string
}

// A Pin names exactly one key of a Remote.
type Pin struct {
	Address string
	// Version is 0 where an address has one key for good.
	Version int
	Public  crypto.PublicKey
}

// record is a Pin as the CA directory has it.
type record struct {
	Address string `json:"signer"`
	Version int    `json:"version,omitempty"`
	Public  string `json:"public_key"`
}

// Remotes are all such places. They make and open keys as a [File] does.
type Remotes struct {
	// Vault is also the way to a parent in its PKI engine.
	Vault *Vault
	// Rehearse is set in check mode. Nobody is contacted, new keys are throwaways, and signatures are samples.
	Rehearse bool
	all      []Remote
}

// Reach returns the places that this login leads to.
func Reach(login wire.SignerLogin, rehearse bool) *Remotes {
	vault := newVault(login)
	return &Remotes{Vault: vault, Rehearse: rehearse, all: []Remote{
		&transit{vault: vault},
		sshAgent{socket: login.SSHAgentSocket},
	}}
}

// At returns the place of an address.
func (r *Remotes) At(address string) (Remote, error) {
	var forms []string
	for _, place := range r.all {
		if forms = append(forms, place.Form()); place.Fits(address) {
			return place, nil
		}
	}
	// Whatever else it is may be a token that was given in the wrong place.
	shown := "it"
	if strings.Contains(address, "://") && !strings.Contains(address, "@") {
		shown = fmt.Sprintf("%q", address)
	}
	return nil, fmt.Errorf("%s is not the address of a key; the forms are %s", shown, words.List(forms))
}

// Make returns the key for a new CA.
func (r *Remotes) Make(o Order) (Key, error) {
	place, err := r.At(o.Address)
	if err != nil {
		return nil, err
	}
	if r.Rehearse {
		sample, err := pki.GenerateKey(o.Type)
		if err != nil {
			return nil, err
		}
		return &remoteKey{Pin{Address: o.Address, Public: sample.Public()}, place, sample}, nil
	}
	pin, err := place.Make(o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Address, err)
	}
	return r.key(place, *pin)
}

// Find returns the key at the address that has this public half, or nil. A rehearsal takes it to be there.
func (r *Remotes) Find(address string, public crypto.PublicKey) (Key, error) {
	place, err := r.At(address)
	if err != nil {
		return nil, err
	}
	pin := &Pin{Address: address, Public: public}
	if !r.Rehearse {
		if pin, err = place.Find(address, public); err != nil {
			return nil, fmt.Errorf("%s: %w", address, err)
		}
	}
	if pin == nil {
		return nil, nil
	}
	return r.key(place, *pin)
}

// Open returns the key of a record. It contacts nobody.
func (r *Remotes) Open(stored []byte) (Key, error) {
	var rec record
	if err := json.Unmarshal(stored, &rec); err != nil {
		return nil, fmt.Errorf("it is damaged (%w)", err)
	}
	place, err := r.At(rec.Address)
	if err != nil {
		return nil, err
	}
	public, err := pki.ParsePublicKeys([]byte(rec.Public))
	if err != nil {
		return nil, err
	}
	return r.key(place, Pin{Address: rec.Address, Version: rec.Version, Public: public[0]})
}

func (r *Remotes) key(place Remote, pin Pin) (_ Key, err error) {
	key := &remoteKey{pin: pin, place: place}
	if r.Rehearse {
		key.standIn, err = pki.GenerateKey(pki.ECDSAP256)
	}
	return key, err
}

type remoteKey struct {
	pin     Pin
	place   Remote
	standIn crypto.Signer
}

func (k *remoteKey) Public() crypto.PublicKey { return k.pin.Public }

// StandIn makes the key a pki.Rehearser.
func (k *remoteKey) StandIn() crypto.Signer { return k.standIn }

func (k *remoteKey) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	return nil, fmt.Errorf("%s signs messages, not digests", k.pin.Address)
}

// SignMessage makes the key a crypto.MessageSigner, since an ssh-agent hashes for itself.
func (k *remoteKey) SignMessage(_ io.Reader, message []byte, opts crypto.SignerOpts) ([]byte, error) {
	signature, err := k.place.Sign(&k.pin, message, opts.HashFunc())
	if err == nil && !verifies(k.pin.Public, message, opts.HashFunc(), signature) {
		err = errors.New("its signature does not fit the public key that the CA directory has pinned, so another key is at that address; " + wrongPlace)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", k.pin.Address, err)
	}
	return signature, nil
}

const wrongPlace = "check that this is the right server, or restore the key there. If the key is gone for good, move the CA's .signer file out of the CA directory, " +
	"set pki_ca_key_lost: true and run the rotate_ca playbook"

// digest is what is signed: the message's hash or, with none, the message.
func digest(message []byte, hash crypto.Hash) []byte {
	if hash == 0 {
		return message
	}
	h := hash.New()
	h.Write(message)
	return h.Sum(nil)
}

func verifies(public crypto.PublicKey, message []byte, hash crypto.Hash, signature []byte) bool {
	switch public := public.(type) {
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(public, hash, digest(message, hash), signature) == nil
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(public, digest(message, hash), signature)
	case ed25519.PublicKey:
		return ed25519.Verify(public, message, signature)
	}
	return false
}

func (k *remoteKey) Stored() ([]byte, error) {
	public, err := pki.EncodePublicKeys(k.pin.Public)
	return cadir.Encode(record{Address: k.pin.Address, Version: k.pin.Version, Public: string(public)}), err
}

func (k *remoteKey) Export() ([]byte, error) {
	return nil, fmt.Errorf("the key is at %s and never leaves it; set pki_ca_keys_on_nodes: false", k.pin.Address)
}

// Retire says how to destroy a key that is [Elsewhere] once another has taken its place, which certwright never does itself.
func Retire(key, successor crypto.Signer) string {
	k := key.(*remoteKey)
	if next, ok := successor.(*remoteKey); ok && next.pin.Address == k.pin.Address {
		return k.place.Retire(&k.pin, &next.pin)
	}
	return k.place.Retire(&k.pin, nil)
}
