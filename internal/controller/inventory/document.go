package inventory

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/lazy"
)

// Verbatim is text that is never taken for a template, as with YAML's !unsafe.
type Verbatim string

// encrypted is the text of a !vault value.
type encrypted string

// ambiguous stands for a value that cannot be relied on, and says why.
type ambiguous string

// parseDocument returns the top node of YAML or JSON text, or nil if it is empty. The tree has no aliases left.
func parseDocument(text string) (*yaml.Node, error) {
	top, err := decode(text)
	if top == nil {
		return nil, err
	}
	budget := maxValues + len(text)
	return top, followAliases(top, &budget, 0)
}

// followAliases puts each anchor's node in place of its aliases. The budget stops them from multiplying without end.
func followAliases(n *yaml.Node, budget *int, depth int) error {
	if *budget -= 1 + len(n.Value)/64; *budget < 0 {
		return errorAt(n, "aliases expand to more than %d values; use group_vars for what hosts share", maxValues)
	}
	if depth > maxDepth {
		return errorAt(n, "values are nested more than %d deep, or an alias holds itself", maxDepth)
	}
	for i, item := range n.Content {
		n.Content[i] = cmp.Or(item.Alias, item)
		if err := followAliases(n.Content[i], budget, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func decode(text string) (top *yaml.Node, err error) {
	if json.Valid([]byte(text)) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		return jsonNode(decoder), nil
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return top, nil
		} else if err != nil {
			return nil, syntaxError(text, err)
		}
		if len(root.Content) == 0 || isNull(root.Content[0]) {
			continue
		}
		if top != nil {
			return nil, fmt.Errorf("line %d: a second YAML document starts; remove the --- before it", root.Content[0].Line)
		}
		top = root.Content[0]
	}
}

// slips are the usual causes of a syntax error that the parser's message does not name.
var slips = []struct{ pattern, advice string }{
	{"(?m)^```", "is a Markdown fence; remove it"},
	{`(?m)^ *\t+ *[^\s#]`, "is indented with a tab, and YAML needs spaces"},
	{`(?m)^[^#\n]*[\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}]`, "has a no-break or other special space; type a plain one"},
	{`(?m)^[ \t]*/[/*]`, "is a comment that neither YAML nor JSON allows; remove it"},
}

// unknownAnchor is the one message of the parser that quotes a value, which may be a password that starts with *.
var unknownAnchor = lazy.Regexp(`unknown anchor '(.*)' referenced`)

func syntaxError(text string, err error) error {
	if m := unknownAnchor().FindStringSubmatch(err.Error()); m != nil {
		before, _, _ := strings.Cut(text, "*"+m[1])
		return fmt.Errorf("line %d: a value is an alias of an unknown anchor; put quotes around a value that starts with *", 1+strings.Count(before, "\n"))
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("%w; save the file as UTF-8", err)
	}
	for _, slip := range slips {
		if at := regexp.MustCompile(slip.pattern).FindStringIndex(text); at != nil {
			return fmt.Errorf("%w; line %d %s", err, 1+strings.Count(text[:at[0]], "\n"), slip.advice)
		}
	}
	return err
}

// jsonNode reads valid JSON, keeping the order of keys.
func jsonNode(decoder *json.Decoder) *yaml.Node {
	token, _ := decoder.Token()
	n := &yaml.Node{Kind: yaml.ScalarNode}
	switch t := token.(type) {
	case json.Delim:
		if n.Kind = yaml.SequenceNode; t == '{' {
			n.Kind = yaml.MappingNode
		}
		for decoder.More() {
			n.Content = append(n.Content, jsonNode(decoder))
		}
		_, _ = decoder.Token()
	case string:
		n.Value, n.Style = t, yaml.DoubleQuotedStyle
	case json.Number:
		if n.Value = t.String(); strings.ContainsAny(n.Value, ".eE") {
			n.Tag, n.Style = "!!float", yaml.TaggedStyle
		}
	case bool:
		n.Value = fmt.Sprint(t)
	}
	return n
}

func isNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.Style == 0 && yamlScalar(n.Value) == nil
}

// errorAt leaves out the line for JSON, whose nodes have none.
func errorAt(n *yaml.Node, format string, args ...any) error {
	if n.Line == 0 {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("line %d: "+format, append([]any{n.Line}, args...)...)
}

// An entry is a key of a mapping with its value.
type entry struct{ key, value *yaml.Node }

// entries lists a mapping in order, with merge keys applied. Null is an empty mapping.
func (l *loader) entries(n *yaml.Node, what string) ([]entry, error) {
	if isNull(n) {
		return nil, nil
	}
	if n.Kind != yaml.MappingNode {
		return nil, errorAt(n, "%s must be a mapping, with \"name:\" on each line and no dashes", what)
	}
	var merged, own []entry
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		e := entry{pair[0], pair[1]}
		switch {
		case e.key.Kind != yaml.ScalarNode:
			return nil, errorAt(e.key, "a key must be text; put quotes around a value that starts with {{")
		case e.key.Value == "<<" && e.key.Style == 0:
			more, err := l.merge(e.value)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
			continue
		case seen[e.key.Value]:
			l.warn("%s: %v", l.file, errorAt(e.key, "%s is set twice; as in Ansible, only the last counts", e.key.Value))
		}
		seen[e.key.Value], own = true, append(own, e)
	}
	var list []entry
	place := map[string]int{}
	for _, e := range append(merged, own...) {
		if i, ok := place[e.key.Value]; ok {
			list[i] = e
		} else {
			place[e.key.Value], list = len(list), append(list, e)
		}
	}
	return list, nil
}

// merge returns what "<<" brings in, the entries that win last. That is Ansible's order of hosts, which yamlnode.Expander does not keep.
func (l *loader) merge(n *yaml.Node) (merged []entry, err error) {
	sources := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		sources = n.Content
	}
	for _, source := range slices.Backward(sources) {
		more, err := l.entries(source, "what << merges")
		if err != nil {
			return nil, err
		}
		merged = append(merged, more...)
	}
	return merged, nil
}

// variables reads a mapping whose keys are the names of variables.
func (l *loader) variables(n *yaml.Node, what string) (variables, error) {
	entries, err := l.entries(n, what)
	vars := make(variables, len(entries))
	for i := 0; i < len(entries) && err == nil; i++ {
		key := entries[i].key
		if err := checkName("variable", key.Value); err != nil {
			return nil, errorAt(key, "%w", err)
		}
		vars[key.Value], err = l.value(entries[i].value)
	}
	return vars, err
}

// value reads a node as Ansible's YAML 1.1 parser does.
func (l *loader) value(n *yaml.Node) (value any, err error) {
	switch n.Kind {
	case yaml.MappingNode:
		var entries []entry
		entries, err = l.entries(n, "a value")
		vars := make(variables, len(entries))
		for i := 0; i < len(entries) && err == nil; i++ {
			vars[entries[i].key.Value], err = l.value(entries[i].value)
		}
		value = vars
		// This is how ansible-inventory writes the two tags in JSON.
		if text, ok := vars["__ansible_vault"].(string); ok {
			value = encrypted(text)
		} else if text, ok := vars["__ansible_unsafe"].(string); ok {
			value = Verbatim(text)
		}
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = l.value(n.Content[i])
		}
		value = items
	default:
		value, err = scalar(n)
	}
	if n.Tag == "!unsafe" {
		value = freeze(value)
	}
	return value, err
}

func freeze(value any) any {
	switch v := value.(type) {
	case string:
		return Verbatim(v)
	case []any:
		for i := range v {
			v[i] = freeze(v[i])
		}
	case variables:
		for key := range v {
			v[key] = freeze(v[key])
		}
	}
	return value
}

func scalar(n *yaml.Node) (any, error) {
	switch {
	case n.Style == 0:
		return yamlScalar(n.Value), nil
	case n.Style&yaml.TaggedStyle == 0:
		return n.Value, nil
	}
	switch n.Tag {
	case "!vault", "!vault-encrypted":
		return encrypted(n.Value), nil
	case "!unsafe", "!!str", "!!timestamp", "!!binary":
		return n.Value, nil
	case "!!int", "!!bool", "!!null":
		return yamlScalar(n.Value), nil
	case "!!float":
		if number := decimal(n.Value); number != nil {
			return number, nil
		}
	}
	return nil, errorAt(n, "a value has a YAML tag that cannot be read; put quotes around a value that starts with !")
}

var (
	yamlInt    = lazy.Regexp(`^[-+]?(?:0b[01_]+|0[0-7_]*|[1-9][\d_]*|0x[\da-fA-F_]+)$`)
	yamlBase60 = lazy.Regexp(`^[1-9]\d{0,20}(?::[0-5]?\d){1,20}$`)
	yamlFloat  = lazy.Regexp(`^(?:[-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d+)?$`)
)

// yamlScalar types unquoted text by YAML 1.1, where yes is true and 010 is eight.
func yamlScalar(text string) any {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false
	}
	switch {
	case text[0] > '9':
	case yamlInt().MatchString(text):
		return cmp.Or(integer(strings.ReplaceAll(text, "_", "")), any(text))
	case yamlFloat().MatchString(text):
		return cmp.Or(decimal(strings.ReplaceAll(text, "_", "")), any(text))
	case yamlBase60().MatchString(text):
		sum := new(big.Int)
		for digit := range strings.SplitSeq(text, ":") {
			n, _ := new(big.Int).SetString(digit, 10)
			sum.Add(sum.Mul(sum, big.NewInt(60)), n)
		}
		return json.Number(sum.String())
	}
	return text
}
