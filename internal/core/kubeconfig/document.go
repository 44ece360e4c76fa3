package kubeconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/yamlnode"
)

// Limits on a kubeconfig. One with 500 clusters stays inside them.
const (
	MaxSize  = 4 << 20
	MaxDepth = 64
	maxNodes = 100_000
)

// document is a kubeconfig as a YAML tree without aliases or merge keys, so
// that an edit to one entry cannot reach another.
type document struct {
	top, root *yaml.Node
	preamble  []byte // the comments of a file that has nothing else
	named     map[[2]string]*yaml.Node
	decoded   map[*yaml.Node][]byte
	changed   bool
}

var (
	errorLine    = lazy.Regexp(`^yaml: (line \d+):`)
	onlyComments = lazy.Regexp(`^(\s*#.*\n)*$`)
)

func load(data []byte) (*document, error) {
	top, err := decode(data)
	if err != nil {
		return nil, err
	}
	d := &document{named: map[[2]string]*yaml.Node{}, decoded: map[*yaml.Node][]byte{}}
	if top == nil {
		top = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
		if comments := strings.TrimSpace(string(data)) + "\n"; onlyComments().MatchString(comments) {
			d.preamble = []byte(comments)
		}
	}
	copier := expander{nodes: maxNodes, bytes: 2 * MaxSize, unflow: top.Content[0].Style&yaml.FlowStyle != 0}
	if d.top, err = copier.expand(top, 0); err != nil {
		return nil, err
	}
	d.root = d.top.Content[0]
	return d, d.index()
}

// decode returns the file's one document, or nil if it has none.
func decode(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", MaxSize)
	}
	// The parser builds the whole tree before anyone can count its nodes, and
	// every node needs one of these characters.
	marks := 0
	for _, b := range data {
		if strings.IndexByte(",:-?[{", b) >= 0 {
			marks++
		}
	}
	if marks > 2*maxNodes {
		return nil, errTooMany
	}
	var top *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			if line := errorLine().FindStringSubmatch(err.Error()); line != nil {
				return nil, fmt.Errorf("it is not valid YAML near %s", line[1])
			}
			return nil, errors.New("it is not valid YAML")
		case len(next.Content) == 0 || yamlnode.IsNull(next.Content[0]):
		case top != nil:
			return nil, errors.New("it holds several YAML documents, of which kubectl reads only the first")
		default:
			top = &next
		}
	}
}

var errTooMany = fmt.Errorf("it holds more than the limit of %d YAML values, or repeats too much through aliases", maxNodes)

// expander copies a tree within a budget.
type expander struct {
	nodes, bytes int
	unflow       bool // the file is JSON, and is written back as block YAML
}

func (e *expander) expand(n *yaml.Node, depth int) (*yaml.Node, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("it is nested deeper than the limit of %d", MaxDepth)
	}
	if n.Kind == yaml.AliasNode {
		return e.expand(n.Alias, depth+1)
	}
	e.nodes--
	e.bytes -= len(n.Value) + len(n.HeadComment) + len(n.LineComment) + len(n.FootComment)
	if e.nodes < 0 || e.bytes < 0 {
		return nil, errTooMany
	}
	out := *n
	out.Anchor, out.Content = "", nil
	if e.unflow {
		out.Style &^= yaml.FlowStyle
	}
	for _, item := range n.Content {
		copied, err := e.expand(item, depth+1)
		if err != nil {
			return nil, err
		}
		out.Content = append(out.Content, copied)
	}
	if out.Kind == yaml.MappingNode {
		return &out, flatten(&out)
	}
	return &out, nil
}

// flatten replaces a mapping's "<<" keys by what they bring in.
func flatten(mapping *yaml.Node) error {
	var own, inherited []*yaml.Node
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			inherited = append(inherited, value.Content...)
		case key.Tag == "!!merge":
			inherited = append(inherited, value)
		case seen[key.Value]:
			return fmt.Errorf("it repeats a key in line %d", key.Line)
		default:
			seen[key.Value], own = true, append(own, pair...)
		}
	}
	for _, from := range inherited {
		if from.Kind != yaml.MappingNode {
			return fmt.Errorf("it merges something that is not a mapping in line %d", from.Line)
		}
		for pair := range slices.Chunk(from.Content, 2) {
			if !seen[pair[0].Value] {
				seen[pair[0].Value], own = true, append(own, pair...)
			}
		}
	}
	mapping.Content = own
	return nil
}

// index checks the document's shape and notes its entries by kind and name.
func (d *document) index() error {
	known := len(d.root.Content) == 0
	for _, key := range []string{"kind", "clusters", "users", "contexts", "current-context", "preferences"} {
		known = known || yamlnode.Child(d.root, key) != nil
	}
	if kind := text(d.root, "kind"); d.root.Kind != yaml.MappingNode || !known || kind != "" && kind != "Config" {
		return errors.New("it is not a kubeconfig")
	}
	for _, kind := range []string{"cluster", "user", "context"} {
		if list := yamlnode.Child(d.root, kind+"s"); !yamlnode.IsNull(list) && list.Kind != yaml.SequenceNode {
			return fmt.Errorf("its %ss in line %d are not a list", kind, list.Line)
		}
		for _, entry := range d.entries(kind) {
			if body := yamlnode.Child(entry, kind); entry.Kind != yaml.MappingNode || !yamlnode.IsNull(body) && body.Kind != yaml.MappingNode {
				return fmt.Errorf("its %s in line %d is not a mapping", kind, entry.Line)
			}
			id := [2]string{kind, text(entry, "name")}
			if d.named[id] != nil {
				return fmt.Errorf("its %ss in lines %d and %d have the same name", kind, d.named[id].Line, entry.Line)
			}
			d.named[id] = entry
		}
	}
	return nil
}

// entries lists the file's clusters, users or contexts; kind is the singular.
func (d *document) entries(kind string) []*yaml.Node {
	if list := yamlnode.Child(d.root, kind+"s"); list != nil {
		return list.Content
	}
	return nil
}

func (d *document) find(kind, name string) *yaml.Node { return d.named[[2]string{kind, name}] }
