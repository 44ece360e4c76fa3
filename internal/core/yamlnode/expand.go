package yamlnode

import (
	"fmt"
	"slices"

	"gopkg.in/yaml.v3"
)

// Limits on a file once its aliases are written out. A kubeconfig with 500 clusters stays inside them.
const (
	MaxNodes = 100_000
	maxBytes = 8 << 20
	maxDepth = 64
)

// ErrTooMany means that a file is beyond the limit on its values or their size.
var ErrTooMany = fmt.Errorf("it holds more than the limit of %d YAML values, or repeats too much through aliases", MaxNodes)

// An Expander writes out the aliases and merge keys of one file, so that an edit
// changes one place only. Its errors quote nothing from the file.
type Expander struct {
	// RefuseRepeats makes it an error for a mapping to have a key twice.
	RefuseRepeats bool
	// Unflow gives every collection the block style, for JSON that is written back as YAML.
	Unflow bool

	nodes, bytes int
}

// Expand returns a copy of one of the file's documents.
func (e *Expander) Expand(document *yaml.Node) (*yaml.Node, error) { return e.expand(document, 0) }

func (e *Expander) expand(n *yaml.Node, depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("it is nested deeper than the limit of %d", maxDepth)
	}
	if n.Kind == yaml.AliasNode {
		return e.expand(n.Alias, depth+1)
	}
	e.nodes++
	e.bytes += len(n.Value) + len(n.HeadComment) + len(n.LineComment) + len(n.FootComment)
	if e.nodes > MaxNodes || e.bytes > maxBytes {
		return nil, ErrTooMany
	}
	out := *n
	out.Anchor, out.Content = "", nil
	if e.Unflow {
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
		return &out, e.flatten(&out)
	}
	return &out, nil
}

// flatten replaces a mapping's "<<" keys by what they bring in.
func (e *Expander) flatten(mapping *yaml.Node) error {
	var own, inherited []*yaml.Node
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			inherited = append(inherited, value.Content...)
		case key.Tag == "!!merge":
			inherited = append(inherited, value)
		case seen[key.Value] && e.RefuseRepeats:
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
