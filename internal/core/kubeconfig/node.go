package kubeconfig

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/yamlnode"
)

func text(mapping *yaml.Node, key string) string {
	if n := yamlnode.Child(mapping, key); !yamlnode.IsNull(n) {
		return n.Value
	}
	return ""
}

var (
	plainText = lazy.Regexp(`^[A-Za-z/]([A-Za-z0-9_./@:+=-]*[A-Za-z0-9/=])?$`)
	// kubectl reads YAML 1.1, where all of these are not text.
	keywords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
)

func scalar(value string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(value, "\ufffd")}
	if !plainText().MatchString(value) || slices.Contains(keywords, strings.ToLower(value)) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// put sets a key's value and keeps the comments of the value that it replaces.
func (d *document) put(mapping *yaml.Node, key string, value *yaml.Node) {
	d.changed = true
	if len(mapping.Content) == 0 {
		mapping.Style = 0
	}
	i := yamlnode.Position(mapping, key)
	if i < 0 {
		mapping.Content = append(mapping.Content, scalar(key), value)
		return
	}
	old := mapping.Content[i+1]
	value.HeadComment, value.LineComment, value.FootComment = old.HeadComment, old.LineComment, old.FootComment
	mapping.Content[i+1] = value
	liftComment(mapping, key)
}

// liftComment moves the comment behind a block collection to its key, the only
// place where the encoder writes it.
func liftComment(mapping *yaml.Node, key string) {
	i := yamlnode.Position(mapping, key)
	if value := mapping.Content[i+1]; value.Kind != yaml.ScalarNode && value.LineComment != "" {
		mapping.Content[i].LineComment, value.LineComment = value.LineComment, ""
	}
}

func (d *document) set(mapping *yaml.Node, key, value string) {
	if text(mapping, key) != value {
		d.put(mapping, key, scalar(value))
	}
}

func (d *document) setDefault(mapping *yaml.Node, key, value string) {
	if text(mapping, key) == "" {
		d.set(mapping, key, value)
	}
}

func (d *document) remove(mapping *yaml.Node, key string) {
	if i := yamlnode.Position(mapping, key); i >= 0 {
		mapping.Content, d.changed = slices.Delete(mapping.Content, i, i+2), true
	}
}

// collection returns the mapping or list under key, ready to be added to.
func (d *document) collection(parent *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	if yamlnode.IsNull(yamlnode.Child(parent, key)) {
		d.put(parent, key, &yaml.Node{Kind: kind})
	}
	n := yamlnode.Child(parent, key)
	if len(n.Content) == 0 {
		n.Style = 0
		liftComment(parent, key)
	}
	return n
}

// ensure returns the body of the named cluster, user or context, adding the
// entry if it is not there.
func (d *document) ensure(kind, name string) *yaml.Node {
	entry := d.find(kind, name)
	if entry == nil {
		entry = &yaml.Node{Kind: yaml.MappingNode}
		d.set(entry, "name", name)
		list := d.collection(d.root, kind+"s", yaml.SequenceNode)
		list.Content, d.named[[2]string{kind, name}] = append(list.Content, entry), entry
	}
	return d.collection(entry, kind, yaml.MappingNode)
}
