// Package yamlnode reads and writes the YAML files of Kubernetes, which certwright edits as
// trees so that their comments and order stay.
package yamlnode

import (
	"bytes"

	"gopkg.in/yaml.v3"
)

// Position returns the index of a key in a mapping's content, or -1. Of repeated keys it
// takes the last, as Kubernetes does.
func Position(mapping *yaml.Node, key string) int {
	if mapping != nil && mapping.Kind == yaml.MappingNode {
		for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
			if mapping.Content[i].Value == key {
				return i
			}
		}
	}
	return -1
}

// Child returns a key's value, or nil.
func Child(mapping *yaml.Node, key string) *yaml.Node {
	if i := Position(mapping, key); i >= 0 {
		return mapping.Content[i+1]
	}
	return nil
}

// IsNull reports whether a value is absent or null.
func IsNull(n *yaml.Node) bool { return n == nil || n.ShortTag() == "!!null" }

// Encode writes documents as one file, indented by two spaces.
func Encode(documents ...*yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return out.Bytes(), err
}
