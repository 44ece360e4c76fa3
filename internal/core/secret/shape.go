package secret

import (
	"encoding/base64"
	"fmt"
	"slices"

	"gopkg.in/yaml.v3"
)

// A Shape is the form in which an installer writes the encryption configuration anew on each
// of its runs: it takes the first key's bytes from the old file, and all else from here. Stored
// values name their provider and key, so those of a file in another form become unreadable.
type Shape struct {
	Provider  string   `json:"provider"`
	KeyName   string   `json:"key_name"`
	Resources []string `json:"resources"`
}

// LocalProviders are those whose keys are in the file.
var LocalProviders = []string{"aescbc", "aesgcm", "secretbox"}

// newKey is text, since the installer passes a key's bytes through a variable.
func (s *Shape) newKey() string {
	return base64.StdEncoding.EncodeToString(base64.RawURLEncoding.AppendEncode(nil, random(24)))
}

// New returns a configuration with a new key.
func (s *Shape) New() ([]byte, error) {
	type object = map[string]any
	return yaml.Marshal(object{
		"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
		"resources": []object{{"resources": s.Resources, "providers": []object{
			{s.Provider: object{"keys": []object{{"name": s.KeyName, "secret": s.newKey()}}}}, {"identity": object{}},
		}}},
	})
}

// Misfit says what of a configuration would not survive the installer's next run, or is "".
// A nil Shape fits all.
func (s *Shape) Misfit(data []byte) string {
	if s == nil {
		return ""
	}
	ring, err := OpenKeyring(data)
	if err != nil {
		return "" // With no key in use, the installer stops before it writes.
	}
	for _, w := range ring.writers() {
		switch name := field(w.keys.Content[0], "name").Value; {
		case w.provider != s.Provider:
			return fmt.Sprintf("its provider is %s, and not %s", w.provider, s.Provider)
		case name != s.KeyName:
			return fmt.Sprintf("its key is named %q, and not %q", name, s.KeyName)
		case len(w.keys.Content) > 1 || len(w.readers()) > 0:
			return "it has more than one key"
		}
	}
	return ""
}

// WithFormerName returns a configuration in which the key that writes also reads under the
// name that it had in an earlier one. If it has not been renamed, that is data itself.
func WithFormerName(data, earlier []byte) ([]byte, error) {
	ring, err := OpenKeyring(data)
	old, oldErr := OpenKeyring(earlier)
	if err != nil || oldErr != nil {
		return data, nil //nolint:nilerr // One of them has no key that writes.
	}
	was, renamed := old.writers()[0], false
	key := was.keys.Content[0]
	for _, w := range ring.writers() {
		if w.provider == was.provider && w.index(field(key, "name").Value) < 0 && field(w.keys.Content[0], "secret").Value == field(key, "secret").Value {
			w.keys.Content, renamed = slices.Insert(w.keys.Content, 1, key), true
		}
	}
	if !renamed {
		return data, nil
	}
	return ring.Bytes()
}
