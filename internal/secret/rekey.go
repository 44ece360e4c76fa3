package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// A Keyring is an encryption configuration whose keys are being changed. For each list of
// resources only the provider that writes, the first, is touched.
type Keyring struct {
	doc     yaml.Node
	isJSON  bool
	writers []writer
}

type writer struct {
	provider  string
	resources []string
	keys      *yaml.Node
}

// ErrNoLocalKey means that nothing is written with a key of the file's own.
var ErrNoLocalKey = errors.New("its first provider is identity or a KMS, so it has no key in use to replace")

func field(mapping *yaml.Node, name string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	return &yaml.Node{}
}

func hasAlias(n *yaml.Node) bool {
	return n.Kind == yaml.AliasNode || slices.ContainsFunc(n.Content, hasAlias)
}

// OpenKeyring reads an encryption configuration.
func OpenKeyring(data []byte) (*Keyring, error) {
	if _, err := encryptionParts(data); err != nil {
		return nil, err
	}
	k := &Keyring{isJSON: json.Valid(data)}
	_ = yaml.Unmarshal(data, &k.doc) // It has just been read.
	if hasAlias(&k.doc) {
		return nil, errors.New("it uses YAML aliases, through which one edit would reach several providers; write them out")
	}
	for _, entry := range field(k.doc.Content[0], "resources").Content {
		providers := field(entry, "providers").Content
		if len(providers) == 0 {
			continue
		}
		for _, provider := range []string{"aescbc", "aesgcm", "secretbox"} {
			w := writer{provider: provider, keys: field(field(providers[0], provider), "keys")}
			for _, r := range field(entry, "resources").Content {
				w.resources = append(w.resources, r.Value)
			}
			if len(w.keys.Content) > 0 {
				k.writers = append(k.writers, w)
			}
		}
	}
	if len(k.writers) == 0 {
		return nil, ErrNoLocalKey
	}
	return k, nil
}

func (w writer) index(name string) int {
	return slices.IndexFunc(w.keys.Content, func(key *yaml.Node) bool { return field(key, "name").Value == name })
}

// Has reports whether any provider that writes has a key of this name.
func (k *Keyring) Has(name string) bool {
	return slices.ContainsFunc(k.writers, func(w writer) bool { return w.index(name) >= 0 })
}

// Provider names the first provider that writes.
func (k *Keyring) Provider() string { return k.writers[0].provider }

// Resources lists what the keys encrypt, as "resource" or "resource.group".
func (k *Keyring) Resources() []string {
	var all []string
	for _, w := range k.writers {
		all = append(all, w.resources...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Add puts a new key second, where it reads but does not write.
func (k *Keyring) Add(name string) error {
	for _, w := range k.writers {
		if i := slices.IndexFunc(w.resources, func(r string) bool { return strings.Contains(r, "*") }); i >= 0 {
			return fmt.Errorf("it encrypts %q, and what a wildcard covers cannot be rewritten with certainty; name the resources", w.resources[i])
		}
		key := &yaml.Node{}
		if err := key.Encode(map[string]string{"name": name, "secret": base64.StdEncoding.EncodeToString(random(32))}); err != nil {
			return err
		}
		w.keys.Content = slices.Insert(w.keys.Content, 1, key)
	}
	return nil
}

// Swap lets the second key write in place of the first. One of the two must be the named one.
func (k *Keyring) Swap(name string) error {
	for _, w := range k.writers {
		if i := w.index(name); i < 0 || i > 1 || len(w.keys.Content) < 2 {
			return fmt.Errorf("the key %s is no longer where the rotation put it", name)
		}
		w.keys.Content[0], w.keys.Content[1] = w.keys.Content[1], w.keys.Content[0]
	}
	return nil
}

// Settle ends the rotation to the named key. If that writes, the provider's other keys go;
// otherwise it goes itself. The result is what stored values start with if they need a key that went.
func (k *Keyring) Settle(name string) (prefixes []string, err error) {
	for _, w := range k.writers {
		from, to := w.index(name), len(w.keys.Content)
		switch {
		case from < 0:
			return nil, fmt.Errorf("the key %s is no longer where the rotation put it", name)
		case from == 0:
			from = 1
		default:
			to = from + 1
		}
		for _, key := range w.keys.Content[from:to] {
			prefixes = append(prefixes, fmt.Sprintf("k8s:enc:%s:v1:%s:", w.provider, field(key, "name").Value))
		}
		w.keys.Content = slices.Delete(w.keys.Content, from, to)
	}
	return prefixes, nil
}

// Bytes returns the file, as JSON if it was JSON.
func (k *Keyring) Bytes() ([]byte, error) {
	if k.isJSON {
		var value any
		if err := k.doc.Decode(&value); err != nil {
			return nil, errors.New("it cannot be written as JSON again")
		}
		return json.Marshal(value)
	}
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	err := errors.Join(enc.Encode(&k.doc), enc.Close())
	return out.Bytes(), err
}
