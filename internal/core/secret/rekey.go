package secret

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/yamlnode"
)

// A Keyring is an encryption configuration whose keys are being changed. For each list of
// resources only the provider that writes, the first, is touched, unless there is a Shape to reach.
type Keyring struct {
	Shape  *Shape
	doc    yaml.Node
	isJSON bool
}

// A keyList is a provider that has keys of its own.
type keyList struct {
	provider string
	keys     *yaml.Node
}

// A writer is the first of the providers for some resources.
type writer struct {
	keyList
	resources []string
	providers *yaml.Node
}

// ErrNoLocalKey means that nothing is written with a key of the file's own.
var ErrNoLocalKey = errors.New("its first provider is identity or a KMS, so it has no key in use to replace")

func field(mapping *yaml.Node, name string) *yaml.Node {
	return cmp.Or(yamlnode.Child(mapping, name), &yaml.Node{})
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
	if len(k.writers()) == 0 {
		return nil, ErrNoLocalKey
	}
	return k, nil
}

func keysOf(provider *yaml.Node) (list keyList, ok bool) {
	for _, name := range LocalProviders {
		if keys := field(field(provider, name), "keys"); len(keys.Content) > 0 {
			return keyList{name, keys}, true
		}
	}
	return keyList{keys: &yaml.Node{}}, false
}

func (k *Keyring) writers() (all []writer) {
	for _, entry := range field(k.doc.Content[0], "resources").Content {
		w := writer{providers: field(entry, "providers")}
		for _, r := range field(entry, "resources").Content {
			w.resources = append(w.resources, r.Value)
		}
		var ok bool
		if w.keyList, ok = w.at(0); ok {
			all = append(all, w)
		}
	}
	return all
}

// at returns the keys of the provider at an index.
func (w writer) at(i int) (keyList, bool) {
	if i >= len(w.providers.Content) {
		return keysOf(&yaml.Node{})
	}
	return keysOf(w.providers.Content[i])
}

// readers are the later providers that have keys.
func (w writer) readers() (all []keyList) {
	for _, provider := range w.providers.Content[1:] {
		if list, ok := keysOf(provider); ok {
			all = append(all, list)
		}
	}
	return all
}

func (l keyList) index(name string) int {
	return slices.IndexFunc(l.keys.Content, func(key *yaml.Node) bool { return field(key, "name").Value == name })
}

// remove takes a range of keys away, and returns what the values that they wrote start with.
func (l keyList) remove(from, to int) (prefixes []string) {
	for _, key := range l.keys.Content[from:to] {
		prefixes = append(prefixes, fmt.Sprintf("k8s:enc:%s:v1:%s:", l.provider, field(key, "name").Value))
	}
	l.keys.Content = slices.Delete(l.keys.Content, from, to)
	return prefixes
}

// Has reports whether the resources that are written with a key have one of this name.
func (k *Keyring) Has(name string) bool {
	return slices.ContainsFunc(k.writers(), func(w writer) bool {
		return slices.ContainsFunc(append(w.readers(), w.keyList), func(l keyList) bool { return l.index(name) >= 0 })
	})
}

// Provider names the first provider that writes.
func (k *Keyring) Provider() string { return k.writers()[0].provider }

// Resources lists what the keys encrypt, as "resource" or "resource.group".
func (k *Keyring) Resources() []string {
	var all []string
	for _, w := range k.writers() {
		all = append(all, w.resources...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Add puts a new key second, where it reads but does not write.
func (k *Keyring) Add(name string) error {
	key := map[string]string{"name": name}
	if k.Shape != nil {
		key["secret"] = k.Shape.newKey()
	}
	for _, w := range k.writers() {
		if i := slices.IndexFunc(w.resources, func(r string) bool { return strings.Contains(r, "*") }); i >= 0 {
			return fmt.Errorf("it encrypts %q, and what a wildcard covers cannot be rewritten with certainty; name the resources", w.resources[i])
		}
		list, entry := w.keys, any(key)
		if k.Shape == nil {
			key["secret"] = base64.StdEncoding.EncodeToString(random(32))
		} else if w.provider != k.Shape.Provider {
			list, entry = w.providers, map[string]any{k.Shape.Provider: map[string]any{"keys": []any{key}}}
		}
		node := &yaml.Node{}
		if err := node.Encode(entry); err != nil {
			return err
		}
		list.Content = slices.Insert(list.Content, 1, node)
	}
	return nil
}

func misplaced(name string) error {
	return fmt.Errorf("the key %s is no longer where the rotation put it", name)
}

// Swap lets the second key write in place of the first. One of the two must be the named one.
func (k *Keyring) Swap(name string) error {
	for _, w := range k.writers() {
		list := w.keys.Content
		switch second, hasKeys := w.at(1); {
		case len(list) > 1 && (w.index(name) == 0 || w.index(name) == 1):
		case k.Shape != nil && hasKeys && (w.index(name) == 0 || second.index(name) == 0):
			list = w.providers.Content
		default:
			return misplaced(name)
		}
		list[0], list[1] = list[1], list[0]
	}
	return nil
}

// Settle ends the rotation to the named key. If that writes, the provider's other keys go, and with
// a Shape all others; otherwise it goes itself. The result is what stored values start with if they need a key that went.
func (k *Keyring) Settle(name string) (prefixes []string, err error) {
	for _, w := range k.writers() {
		var gone []keyList
		switch second, _ := w.at(1); {
		case w.index(name) > 0:
			prefixes = append(prefixes, w.remove(w.index(name), w.index(name)+1)...)
		case w.index(name) == 0:
			if prefixes = append(prefixes, w.remove(1, len(w.keys.Content))...); k.Shape != nil {
				gone = w.readers()
			}
		case second.index(name) == 0:
			gone = []keyList{second}
		default:
			return nil, misplaced(name)
		}
		w.providers.Content = slices.DeleteFunc(w.providers.Content, func(provider *yaml.Node) bool {
			list, _ := keysOf(provider)
			return slices.Contains(gone, list)
		})
		for _, list := range gone {
			prefixes = append(prefixes, list.remove(0, len(list.keys.Content))...)
		}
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
	return yamlnode.Encode(&k.doc)
}
