package secret

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// maxEncryptionSize holds some 2,000 keys. The YAML parser needs a hundred times a file's size.
const maxEncryptionSize = 256 << 10

// newEncryption is one line of JSON, as k3s writes it. The API server reads it as YAML too.
func newEncryption() []byte {
	return fmt.Appendf(nil, `{"kind":"EncryptionConfiguration","apiVersion":"apiserver.config.k8s.io/v1",`+
		`"resources":[{"resources":["secrets"],"providers":[{"aescbc":{"keys":[{"name":"aescbckey","secret":%q}]}},{"identity":{}}]}]}`,
		base64.StdEncoding.EncodeToString(random(32)))
}

// encryptionParts lists every key, and every provider without keys, with the resources that it serves.
func encryptionParts(data []byte) ([]string, error) {
	var config struct {
		Kind      string
		Resources []struct {
			Resources []string
			Providers []map[string]struct {
				Name, Endpoint string
				Keys           []struct{ Name, Secret string }
			}
		}
	}
	if len(data) > maxEncryptionSize {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", maxEncryptionSize)
	}
	// The parser's own message may quote a key.
	if yaml.Unmarshal(data, &config) != nil || (config.Kind != "EncryptionConfiguration" && config.Kind != "EncryptionConfig") {
		return nil, errors.New("it is not a whole EncryptionConfiguration")
	}
	var parts []string
	size := 0
	for _, r := range config.Resources {
		resources := len(strings.Join(r.Resources, `" "`))
		for _, provider := range r.Providers {
			for _, kind := range slices.Sorted(maps.Keys(provider)) {
				p := provider[kind]
				// Each part repeats the resources, and YAML's aliases can repeat the parts.
				if size += (len(p.Keys) + 1) * (resources + len(p.Name) + len(p.Endpoint) + 100); size > 16*maxEncryptionSize {
					return nil, errors.New("it lists more keys and resources than the limit allows")
				}
				if len(p.Keys) == 0 {
					parts = append(parts, fmt.Sprintf("%q %s %q %q", r.Resources, kind, p.Name, p.Endpoint))
				}
				for _, k := range p.Keys {
					raw, err := base64.StdEncoding.DecodeString(k.Secret)
					if err != nil || !slices.Contains([]int{16, 24, 32}, len(raw)) {
						return nil, errors.New("one of its keys is cut short or is not base64")
					}
					parts = append(parts, fmt.Sprintf("%q %s %q %x", r.Resources, kind, k.Name, raw))
				}
			}
		}
	}
	if len(parts) == 0 {
		return nil, errors.New("it lists no provider")
	}
	return parts, nil
}
