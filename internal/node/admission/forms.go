package admission

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/yamlnode"
)

// ordered writes a node as JSON, with its keys in their order.
type ordered struct{ *yaml.Node }

func (n ordered) MarshalJSON() ([]byte, error) {
	switch {
	case n.Kind == yaml.SequenceNode:
		list := []ordered{}
		for _, item := range n.Content {
			list = append(list, ordered{item})
		}
		return json.Marshal(list)
	case n.Kind == yaml.MappingNode:
		var members [][]byte
		for pair := range slices.Chunk(n.Content, 2) {
			key, keyErr := json.Marshal(pair[0].Value)
			value, err := json.Marshal(ordered{pair[1]})
			if err := errors.Join(keyErr, err); err != nil {
				return nil, err
			}
			members = append(members, slices.Concat(key, []byte(":"), value))
		}
		return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
	case n.ShortTag() == "!!str":
		return json.Marshal(n.Value)
	}
	return []byte(n.Value), nil
}

// modernize turns the form from before AdmissionConfiguration, which is the bare settings
// of two plugins, into one that has room for a third.
func (doc *document) modernize() {
	if yamlnode.Child(doc.root, "kind") != nil {
		return
	}
	plugins := &yaml.Node{Kind: yaml.SequenceNode}
	for _, legacy := range [][2]string{{"ImagePolicyWebhook", "imagePolicy"}, {"PodNodeSelector", "podNodeSelectorPluginConfig"}} {
		if settings := yamlnode.Child(doc.root, legacy[1]); settings != nil {
			plugin := doc.add(plugins, mapping("name", legacy[0]))
			doc.collection(plugin, "configuration", yaml.MappingNode).Content = []*yaml.Node{scalar(legacy[1]), settings}
		}
	}
	if len(plugins.Content) > 0 {
		doc.root.Content = append(mapping("apiVersion", fileVersion, "kind", fileKind, "plugins").Content, plugins)
	}
}
