package kubeconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/yamlnode"
)

// MaxSize limits a kubeconfig. One with 500 clusters stays inside it.
const MaxSize = 4 << 20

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
	expander := yamlnode.Expander{RefuseRepeats: true, Unflow: top.Content[0].Style&yaml.FlowStyle != 0}
	if d.top, err = expander.Expand(top); err != nil {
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
	if marks > 2*yamlnode.MaxNodes {
		return nil, yamlnode.ErrTooMany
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
