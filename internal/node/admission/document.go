package admission

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/textfile"
	"github.com/certwright/certwright/internal/core/yamlnode"
	"github.com/certwright/certwright/internal/sys/disk"
)

const maxFileSize = 1 << 20

// A document is a YAML or JSON file being edited. After the first error, edits go on but are not used.
type document struct {
	path    string
	top     *yaml.Node
	root    *yaml.Node
	changed bool
	err     error
	// others are the documents after the first, which no program reads.
	others []*yaml.Node
	isJSON bool
}

func newDocument(path string) *document {
	root := mapping()
	return &document{path: path, top: root, root: root}
}

func load(path string) (*document, error) {
	data, _, err := disk.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	doc := newDocument(path)
	// JSON is YAML once the white space between its tokens is gone.
	var compact bytes.Buffer
	if doc.isJSON = json.Compact(&compact, []byte(textfile.Decode(data))) == nil; doc.isJSON {
		data = compact.Bytes()
	}
	decoder := yaml.NewDecoder(bytes.NewReader(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))))
	var expander yamlnode.Expander
	for first := true; ; first = false {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return doc, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s is not valid YAML (%w); correct it", path, err)
		}
		switch top, err := expander.Expand(&node); {
		case err != nil:
			return nil, fmt.Errorf("cannot use %s: %w; correct it", path, err)
		case yamlnode.IsNull(top.Content[0]):
		case !first:
			doc.others = append(doc.others, top)
		case top.Content[0].Kind != yaml.MappingNode:
			return nil, fmt.Errorf("%s does not hold a YAML mapping; correct it", path)
		default:
			// The API server takes a file that starts with a brace for JSON.
			doc.top, doc.root = top, top.Content[0]
			doc.root.Style = 0
		}
	}
}

func (doc *document) fail(format string, args ...any) {
	if doc.err == nil {
		doc.err = fmt.Errorf("%s was left as it is: %s; correct it, or add the default by hand", doc.path, fmt.Sprintf(format, args...))
	}
}

// encode writes the file in the form that it had.
func (doc *document) encode() ([]byte, error) {
	if doc.isJSON {
		data, err := json.MarshalIndent(ordered{doc.root}, "", "  ")
		return append(data, '\n'), err
	}
	return yamlnode.Encode(append([]*yaml.Node{doc.top}, doc.others...)...)
}

// edits returns the one edit that stores the document, or none if it has not changed.
func (doc *document) edits(summary string) ([]Edit, error) {
	data, err := doc.encode()
	if err != nil {
		doc.fail("%v", err)
	}
	if doc.err != nil || !doc.changed {
		return nil, doc.err
	}
	return []Edit{{Path: doc.path, Data: data, Summary: summary}}, nil
}

func (doc *document) touch(n *yaml.Node) {
	// An empty [] or {} opens up.
	if len(n.Content) == 0 && n.Kind != yaml.ScalarNode {
		n.Style = 0
	}
	doc.changed = true
}

func (doc *document) set(object *yaml.Node, key, value string) {
	doc.touch(object)
	if old := yamlnode.Child(object, key); old != nil {
		doc.touch(old)
		old.Kind, old.Tag, old.Value, old.Content = yaml.ScalarNode, "!!str", value, nil
		return
	}
	object.Content = append(object.Content, scalar(key), scalar(value))
}

func (doc *document) add(list, item *yaml.Node) *yaml.Node {
	doc.touch(list)
	list.Content = append(list.Content, item)
	return item
}

// collection returns the mapping or list under key, and makes it if there is none.
func (doc *document) collection(object *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	n := yamlnode.Child(object, key)
	switch {
	case n == nil:
		doc.touch(object)
		n = &yaml.Node{Kind: kind}
		object.Content = append(object.Content, scalar(key), n)
	case yamlnode.IsNull(n):
		n.Kind, n.Tag, n.Value = kind, "", ""
	case n.Kind != kind:
		doc.fail("%s at line %d is not of the expected form", key, n.Line)
		return &yaml.Node{Kind: kind}
	}
	return n
}

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

func mapping(pairs ...string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, s := range pairs {
		n.Content = append(n.Content, scalar(s))
	}
	return n
}

// values returns the scalars of a list, or a lone scalar as a list of one.
func values(n *yaml.Node) []string {
	if yamlnode.IsNull(n) {
		return nil
	}
	if n.Kind == yaml.ScalarNode {
		return []string{n.Value}
	}
	var all []string
	for _, item := range n.Content {
		all = append(all, item.Value)
	}
	return all
}

func items(object *yaml.Node, key string) []*yaml.Node {
	if list := yamlnode.Child(object, key); list != nil && list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return nil
}

func text(object *yaml.Node, key string) string {
	return strings.Join(values(yamlnode.Child(object, key)), " ")
}

// named returns the item of a list that has the name, or nil.
func named(list []*yaml.Node, name string) *yaml.Node {
	if i := slices.IndexFunc(list, func(n *yaml.Node) bool { return text(n, "name") == name }); i >= 0 {
		return list[i]
	}
	return nil
}
