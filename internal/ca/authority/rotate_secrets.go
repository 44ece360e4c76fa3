package authority

import (
	"bytes"
	"cmp"
	"crypto"
	"errors"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
)

// A tokenRotor keeps the service-account keys that do not sign beside the one that does.
// kubeadm verifies with a file of public keys; k3s has one list, whose first key signs.
type tokenRotor struct{ s *store.Store }

func (r tokenRotor) path() string { return r.s.Layout.Secret(layout.ServiceAccountKey).Path }

// keys returns the keys on the side that signs, and those on the other.
func (r tokenRotor) keys() (signing, other []crypto.Signer, err error) {
	data, err := r.s.Secrets.Get(layout.ServiceAccountKey)
	if data == nil {
		return nil, nil, cmp.Or(err, fmt.Errorf("there is no service-account key in %s; run site first", r.s.Path))
	}
	signing, _ = pki.ParseKeys(data) // Secrets.Get has read it.
	beside := store.Beside(r.path())
	if !r.s.Has(beside) {
		return signing, nil, nil
	}
	if data, err = r.s.Read(beside); err == nil {
		other, err = pki.ParseKeys(data)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot use %s: %w; restore it from a backup", r.s.Abs(beside), err)
	}
	return slices.DeleteFunc(signing, func(k crypto.Signer) bool { return holds(other, k.Public()) }), other, nil
}

func holds(keys []crypto.Signer, pub crypto.PublicKey) bool {
	return slices.ContainsFunc(keys, func(k crypto.Signer) bool { return pki.SameKey(k.Public(), pub) })
}

// put writes the files. Public keys that are none of the rotation's stay where they are.
func (r tokenRotor) put(signing, accepted, gone []crypto.Signer) error {
	s, all := r.s, slices.Concat(signing, accepted)
	private := all
	if s.Layout.Secret(layout.ServiceAccountPub) != nil {
		private = signing
		data, err := s.Secrets.Get(layout.ServiceAccountPub)
		if err != nil {
			return err
		}
		pubs, _ := pki.ParsePublicKeys(data) // Secrets.Get has read it, if it is there.
		pubs = slices.DeleteFunc(pubs, func(p crypto.PublicKey) bool { return holds(all, p) || holds(gone, p) })
		for i, k := range all {
			pubs = slices.Insert(pubs, i, k.Public())
		}
		if data, err = pki.EncodePublicKeys(pubs...); err == nil {
			err = s.Secrets.Put(layout.ServiceAccountPub, data, change.Forced)
		}
		if err != nil {
			return err
		}
	}
	data, err := pki.EncodeKeys(private)
	if err != nil {
		return err
	}
	stored, _ := s.Secrets.Get(layout.ServiceAccountKey) // keys has read it.
	if was, _ := pki.ParseKeys(stored); !slices.EqualFunc(was, private, func(a, b crypto.Signer) bool { return pki.SameKey(a.Public(), b.Public()) }) {
		if err := s.Secrets.Put(layout.ServiceAccountKey, data, change.Forced); err != nil {
			return err
		}
	}
	if len(accepted) == 0 {
		return s.Retire(store.Beside(r.path()), r.path())
	}
	if data, err = pki.EncodeKeys(accepted); err != nil {
		return err
	}
	return s.Put(store.Beside(r.path()), data, 0o600, change.Change{Reason: change.Forced})
}

func (r tokenRotor) begin(*cadir.Rotation) error {
	signing, other, err := r.keys()
	if err != nil || len(other) > 0 {
		return err
	}
	// Outside verifiers may know only the algorithm that is in use.
	keyType := pki.TypeOf(signing[0].Public())
	if !keyType.Supported() {
		keyType = pki.RSA2048
	}
	key, err := pki.GenerateKey(keyType)
	if err != nil {
		return err
	}
	return r.put(signing, []crypto.Signer{key}, nil)
}

func (r tokenRotor) sides() (signing, other []crypto.Signer, err error) {
	if signing, other, err = r.keys(); err == nil && (len(signing) == 0 || len(other) == 0) {
		err = fmt.Errorf("%s is missing, or holds the key that signs; restore the CA directory from a backup", r.s.Abs(store.Beside(r.path())))
	}
	return signing, other, err
}

func (r tokenRotor) swap(*cadir.Rotation) error {
	signing, other, err := r.sides()
	if err != nil {
		return err
	}
	return r.put(other, signing, nil)
}

func (r tokenRotor) drop(*cadir.Rotation) error {
	signing, other, err := r.sides()
	if err != nil {
		return err
	}
	return r.put(signing, nil, other)
}

func (r tokenRotor) cutOff(_ *cadir.Rotation, out *wire.Stepped) error {
	signing, _, err := r.sides()
	for _, k := range signing {
		out.TokenKeys = append(out.TokenKeys, pki.KeyID(k.Public()))
	}
	return err
}

// An encryptionRotor edits the encryption configuration, unless servers have started that do so themselves.
type encryptionRotor struct{ s *store.Store }

func (r encryptionRotor) edit(write bool, do func(*secret.Keyring) error) error {
	s := r.s
	data, err := s.Secrets.Get(layout.EncryptionConfig)
	if data == nil {
		return cmp.Or(err, errors.New("the cluster's Secrets are not encrypted, so there is no key to replace"))
	}
	ring, err := secret.OpenKeyring(data)
	if err == nil {
		ring.Shape = r.s.Layout.Encryption
		err = do(ring)
	}
	if err == nil && write {
		data, err = ring.Bytes()
	}
	if err != nil {
		return fmt.Errorf("cannot rotate the key in %s: %w", s.Abs(s.Layout.Secret(layout.EncryptionConfig).Path), err)
	}
	if !write {
		return nil
	}
	if s.Layout.Secret(layout.EncryptionState) != nil {
		state, _ := secret.New(secret.EncryptionState, data) // It is only a hash.
		if err := s.Secrets.Put(layout.EncryptionState, state, change.Forced); err != nil {
			return err
		}
	}
	return s.Secrets.Put(layout.EncryptionConfig, data, change.Forced)
}

func (r encryptionRotor) begin(rot *cadir.Rotation) error {
	if rot.Key != "" {
		return nil
	}
	return r.edit(!rot.Started, func(ring *secret.Keyring) error {
		if rot.Started {
			return nil
		}
		if r.s.Layout.Encryption != nil {
			rot.Key = r.s.Layout.Encryption.KeyName
		}
		for stamp := r.s.Now.Unix(); rot.Key == "" || ring.Has(rot.Key); stamp++ {
			rot.Key = fmt.Sprintf("key-%d", stamp)
		}
		return ring.Add(rot.Key)
	})
}

// misnamed reports whether the rotation must go round again. Two keys cannot share the one
// name that the installer knows, so the first round only sets that name free.
func (r encryptionRotor) misnamed(rot *cadir.Rotation) bool {
	return r.s.Layout.Encryption != nil && !rot.Abandoned && rot.Key != r.s.Layout.Encryption.KeyName
}

func (r encryptionRotor) swap(rot *cadir.Rotation) error {
	if rot.Key == "" {
		return nil
	}
	return r.edit(true, func(ring *secret.Keyring) error { return ring.Swap(rot.Key) })
}

func (r encryptionRotor) drop(rot *cadir.Rotation) error {
	if rot.Key == "" {
		return nil
	}
	return r.edit(true, func(ring *secret.Keyring) error {
		_, err := ring.Settle(rot.Key)
		return err
	})
}

func (r encryptionRotor) cutOff(rot *cadir.Rotation, out *wire.Stepped) error {
	if rot.Key == "" {
		return nil
	}
	return r.edit(false, func(ring *secret.Keyring) (err error) {
		out.Resources = ring.Resources()
		out.Prefixes, err = ring.Settle(rot.Key)
		return err
	})
}

// receive follows the servers, whose datastore has the last word on these files.
func receive(s *store.Store, st *wire.Step) error {
	for _, name := range []string{layout.EncryptionConfig, layout.EncryptionState} {
		data, err := st.RunKey.Open(st.Sender, name, st.Sealed[name])
		if err == nil {
			_, err = secret.Parts(s.Layout.Secret(name).Format, data, nil)
		}
		if stored, _ := s.Secrets.Get(name); err == nil && !bytes.Equal(stored, data) {
			err = s.Secrets.Put(name, data, change.Forced)
		}
		if err != nil {
			return fmt.Errorf("cannot take %s from %s: %w", s.Layout.Secret(name).Path, st.Sender, err)
		}
	}
	return nil
}
