package keys

import (
	"cmp"
	"crypto"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
)

// transit is Vault's transit engine. The keys that one CA has in turn are the versions of one
// transit key, so that a policy can name exact paths.
type transit struct {
	vault *Vault
	// queues holds a *queue for each version that has signed.
	queues sync.Map
}

const transitScheme = "vault://"

var transitAddress = lazy.Regexp(`^` + transitScheme + `(` + vaultPath + `)/(\w[\w.-]*)$`)

// ForCA returns the address of one CA's key, where several CAs were given one address.
func ForCA(address, ca string) string {
	if !strings.HasPrefix(address, transitScheme) {
		return address
	}
	if !strings.HasSuffix(address, "-") && !strings.HasSuffix(address, "_") {
		address += "-"
	}
	return address + strings.ReplaceAll(ca, "/", "-")
}

func (*transit) Form() string { return transitScheme + "MOUNT/NAME" }

func (*transit) Fits(address string) bool { return transitAddress().MatchString(address) }

// endpoint returns the path of "keys" or "sign" for the key at an address.
func endpoint(address, kind string) string {
	return transitAddress().ReplaceAllString(address, "$1/"+kind+"/$2")
}

// A transitKey is what Vault says of a key.
type transitKey struct {
	Type    pki.KeyType `json:"type"`
	Signs   bool        `json:"supports_signing"`
	Derived bool        `json:"derived"`
	Latest  int         `json:"latest_version"`
	// The versions of a key that cannot sign are numbers.
	Versions map[int]any `json:"keys"`
}

// read returns nil if there is no such key.
func (t *transit) read(address string) (*transitKey, error) {
	key := &transitKey{}
	if found, err := t.vault.call(endpoint(address, "keys"), nil, key); !found {
		return nil, err
	}
	if !key.Signs || key.Derived || key.public(key.Latest) == nil {
		return nil, fmt.Errorf("a key of the type %s is there, which is derived or cannot sign certificates; choose another name", key.Type)
	}
	return key, nil
}

func (k *transitKey) public(version int) crypto.PublicKey {
	entry, _ := k.Versions[version].(map[string]any)
	text, _ := entry["public_key"].(string)
	if raw, err := base64.StdEncoding.DecodeString(text); err == nil && len(raw) == ed25519.PublicKeySize {
		return ed25519.PublicKey(raw)
	}
	if public, err := pki.ParsePublicKeys([]byte(text)); err == nil {
		return public[0]
	}
	return nil
}

// newest returns the latest version that has one of the public keys, or 0.
func (k *transitKey) newest(among ...crypto.PublicKey) (newest int) {
	for version := range k.Versions {
		public := k.public(version)
		if slices.ContainsFunc(among, func(other crypto.PublicKey) bool { return pki.SameKey(other, public) }) {
			newest = max(newest, version)
		}
	}
	return newest
}

// Make makes the transit key or, if it is the CA's own, its next version.
func (t *transit) Make(o Order) (*Pin, error) {
	key, err := t.read(o.Address)
	if err != nil {
		return nil, err
	}
	path, body, before := endpoint(o.Address, "keys"), map[string]any{"type": o.Type}, 0
	if key != nil {
		switch own := key.newest(o.Had...); {
		case o.UseExisting && own != key.Latest:
			return &Pin{Address: o.Address, Version: key.Latest, Public: key.public(key.Latest)}, nil
		case own == 0:
			return nil, errors.New("a key of that name exists, and this CA directory did not make it, so it may be another cluster's; " +
				"choose another name or, to take it over (as after a run that was killed while it made the key), set pki_ca_use_existing_key: true")
		case key.Type != o.Type:
			return nil, fmt.Errorf("all versions of that key are %s; for %s, give pki_ca_signer a new name", key.Type, o.Type)
		}
		path, body, before = path+"/rotate", map[string]any{}, key.Latest
	}
	if _, err := t.vault.call(path, body, &struct{}{}); err != nil {
		return nil, err
	}
	if key, err = t.read(o.Address); key == nil || key.Latest <= before {
		return nil, cmp.Or(err, errors.New("the new key does not show in Vault; check that the mount is a transit engine, and run again"))
	}
	return &Pin{Address: o.Address, Version: key.Latest, Public: key.public(key.Latest)}, nil
}

func (t *transit) Find(address string, public crypto.PublicKey) (*Pin, error) {
	key, err := t.read(address)
	if key == nil || key.newest(public) == 0 {
		return nil, err
	}
	return &Pin{Address: address, Version: key.newest(public), Public: public}, nil
}

func (t *transit) Sign(pin *Pin, message []byte, hash crypto.Hash) ([]byte, error) {
	q, _ := t.queues.LoadOrStore(fmt.Sprint(pin.Address, " ", pin.Version, " ", hash), newQueue(func(inputs [][]byte) ([][]byte, error) {
		return t.signAll(pin, inputs, hash)
	}))
	return q.(*queue).sign(digest(message, hash))
}

func (t *transit) signAll(pin *Pin, inputs [][]byte, hash crypto.Hash) ([][]byte, error) {
	var batch []map[string][]byte
	for _, input := range inputs {
		batch = append(batch, map[string][]byte{"input": input})
	}
	body := map[string]any{"batch_input": batch, "key_version": pin.Version}
	if hash != 0 {
		body["prehashed"], body["hash_algorithm"] = true, fmt.Sprintf("sha2-%d", hash.Size()*8)
	}
	if _, ok := pin.Public.(*rsa.PublicKey); ok {
		body["signature_algorithm"] = "pkcs1v15" // The default is PSS.
	}
	var answer struct {
		Results []struct{ Signature, Error string } `json:"batch_results"`
	}
	if _, err := t.vault.call(endpoint(pin.Address, "sign"), body, &answer); errors.Is(err, errRejected) {
		return nil, fmt.Errorf("%w; %s", err, wrongPlace)
	} else if err != nil {
		return nil, err
	}
	if len(answer.Results) != len(inputs) {
		return nil, fmt.Errorf("%d signatures came back from Vault for %d requests; check that the mount is a transit engine", len(answer.Results), len(inputs))
	}
	var signatures [][]byte
	for _, result := range answer.Results {
		// A batch has the status 200 even if its items fail.
		text, ok := strings.CutPrefix(result.Signature, fmt.Sprintf("vault:v%d:", pin.Version))
		signature, err := base64.StdEncoding.DecodeString(text)
		if !ok || err != nil {
			return nil, fmt.Errorf("version %d, which the CA directory has pinned, is refused by Vault (%.300q); check the key's min_encryption_version, %s", pin.Version, result.Error, wrongPlace)
		}
		signatures = append(signatures, signature)
	}
	return signatures, nil
}

func (*transit) Retire(pin, successor *Pin) string {
	path := endpoint(pin.Address, "keys")
	switch {
	case successor == nil:
		return fmt.Sprintf("vault write %s/config deletion_allowed=true && vault delete %[1]s", path)
	case successor.Version < pin.Version:
		return fmt.Sprintf("version %d of %s can go only with version %d, which is in use, after the next rotation", pin.Version, path, successor.Version)
	}
	return fmt.Sprintf("vault write %s/config min_decryption_version=%d min_encryption_version=%[2]d && vault write %[1]s/trim min_available_version=%[2]d", path, successor.Version)
}
