package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/lazy"
)

// A scope is one host's variables before references are followed.
type scope struct {
	*member
	groups []*group
	// layers are ordered from the weakest to the strongest.
	layers []variables
}

func (s *scope) raw(name string) (any, bool) {
	for _, layer := range slices.Backward(s.layers) {
		if value, ok := layer[name]; ok {
			return value, true
		}
	}
	return nil, false
}

// templates follows references such as {{ ip }} and {{ groups['etcd'][0] | default('a') }}.
// Other filters, lookups and statements are Jinja proper, and are left to Ansible.
type templates struct {
	inventory *Inventory
	vault     *vault
	scopes    map[string]*scope
	// budget is what the variable in hand may still expand to, and total the same for all.
	budget, total int
	// exact is set before a default filter. Ansible's hostvars has no ansible_host for a host
	// that sets none, so there the default wins over the host's name.
	exact bool
}

const templateHint = "add --via-ansible to have Ansible resolve it, or give it a plain value in the inventory or with -e"

func (t *templates) host(s *scope, keep func(string) bool) (*Host, error) {
	h := &Host{Name: s.name, Vars: variables{}, Unresolved: map[string]string{}, Unknown: map[string]bool{}}
	for _, layer := range slices.Backward(s.layers) {
		for name, raw := range layer {
			if _, done := h.Vars[name]; done || h.Unresolved[name] != "" || keep != nil && !keep(name) {
				continue
			}
			t.budget = maxValues
			if value, err := t.expand(s, raw, 0); err != nil {
				h.Unresolved[name], h.Unknown[name] = err.Error(), !errors.As(err, new(undefinedError))
			} else {
				h.Vars[name] = value
			}
			if t.total -= maxValues - t.budget; t.total < 0 {
				return nil, fmt.Errorf("the hosts' variables, such as %s, expand to more than %d values in all", name, 20*maxValues)
			}
		}
	}
	return h, nil
}

func (t *templates) expand(s *scope, value any, depth int) (any, error) {
	if t.budget--; t.budget < 0 {
		return nil, fmt.Errorf("its references expand to more than %d values", maxValues)
	}
	if depth > 2*maxDepth {
		return nil, errors.New("its references go round in a loop; " + templateHint)
	}
	var err error
	switch v := value.(type) {
	case Verbatim:
		return string(v), nil
	case ambiguous:
		return nil, errors.New(string(v))
	case encrypted:
		return t.vault.open(string(v))
	case string:
		return t.text(s, v, depth)
	case []any:
		list := make([]any, len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			list[i], err = t.expand(s, v[i], depth+1)
		}
		return list, err
	case variables:
		mapping := make(variables, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if mapping[key], err = t.expand(s, v[key], depth+1); err != nil {
				return nil, err
			}
		}
		return mapping, nil
	}
	return value, nil
}

var (
	templateStart = lazy.Regexp(`\{[{%#]`)
	identifier    = lazy.Regexp(`^\s*([A-Za-z_]\w*)`)
	literalKey    = lazy.Regexp(`^(?:\.(\w+)|\[\s*(?:'([^'\\]*)'|"([^"\\]*)"|(-?\d+))\s*\])`)
	// The template is not quoted: it may hold a secret.
	errTemplate = errors.New("it holds a template that is more than a reference to a variable; " + templateHint)
)

func (t *templates) text(s *scope, text string, depth int) (any, error) {
	if !strings.Contains(text, "{") {
		return text, nil
	}
	var out strings.Builder
	for whole := true; ; whole = false {
		at := templateStart().FindStringIndex(text)
		if at == nil {
			return out.String() + text, nil
		}
		inner, rest, closed := strings.Cut(text[at[1]:], "}}")
		if !closed || text[at[0]+1] != '{' {
			return nil, errTemplate
		}
		value, left, err := t.expression(s, inner, depth+1)
		if err != nil {
			return nil, err
		}
		if strings.TrimSpace(left) != "" {
			return nil, errTemplate
		}
		if whole && at[0] == 0 && rest == "" {
			return value, nil
		}
		out.WriteString(text[:at[0]])
		switch value.(type) {
		case string, json.Number:
			fmt.Fprint(&out, value)
		default:
			return nil, errors.New("it puts a value that is neither text nor a number into text; " + templateHint)
		}
		t.budget -= out.Len() / 8
		text = rest
	}
}

// An undefinedError is a reference to something that is not set.
type undefinedError []string

func (e undefinedError) Error() string {
	if slices.ContainsFunc(e, fact().MatchString) {
		return fmt.Sprintf("it refers to the fact %s, and neither the command line nor the playbooks gather facts; put the value in the inventory", strings.Join(e, "."))
	}
	return fmt.Sprintf("it refers to %s, which the inventory does not set; %s", strings.Join(e, "."), templateHint)
}

var (
	literal       = lazy.Regexp(`^\s*(?:'([^'\\]*)'|"([^"\\]*)"|(\d+)\b|(\[\s*\])|(true|True|false|False)\b)`)
	defaultFilter = lazy.Regexp(`^\s*\|\s*(?:default|d)\s*\(`)
	// Facts are not in the inventory, but they are not undefined to Ansible.
	fact = lazy.Regexp(`^ansible_(facts|default_ipv[46]|all_ipv[46]_addresses|hostname|fqdn|nodename|domain|env|local|(eth|en|bond|br|wg|tailscale)\w*)$`)
)

// expression reads a literal or a reference, and then any default filters, from the start of text.
func (t *templates) expression(s *scope, text string, depth int) (value any, rest string, err error) {
	switch m := literal().FindStringSubmatch(text); {
	case m == nil:
		// Only the end of a reference shows whether a default filter follows it.
		if value, rest, err = t.reference(s, text, depth); defaultFilter().MatchString(rest) && strings.Contains(text[:len(text)-len(rest)], "ansible_host") {
			was := t.exact
			t.exact = true
			value, rest, err = t.reference(s, text, depth)
			t.exact = was
		}
	case m[3] != "":
		value, rest = json.Number(m[3]), text[len(m[0]):]
	case m[4] != "":
		value, rest = []any{}, text[len(m[0]):]
	case m[5] != "":
		value, rest = strings.EqualFold(m[5], "true"), text[len(m[0]):]
	default:
		value, rest = m[1]+m[2], text[len(m[0]):]
	}
	for filter := defaultFilter().FindString(rest); filter != ""; filter = defaultFilter().FindString(rest) {
		if t.budget--; t.budget < 0 || depth > 2*maxDepth {
			return nil, "", errTemplate
		}
		other, after, otherErr := t.expression(s, rest[len(filter):], depth+1)
		var closed bool
		if rest, closed = strings.CutPrefix(strings.TrimSpace(after), ")"); !closed {
			return nil, "", errTemplate
		}
		if path, undefined := errors.AsType[undefinedError](err); undefined && !slices.ContainsFunc(path, fact().MatchString) {
			value, err = other, otherErr
		}
	}
	if strings.HasPrefix(strings.TrimSpace(rest), "|") || strings.HasPrefix(rest, "(") {
		return nil, "", errTemplate
	}
	return value, rest, err
}

// reference reads a name with its keys and indexes from the start of text.
func (t *templates) reference(s *scope, text string, depth int) (value any, rest string, err error) {
	m := identifier().FindStringSubmatch(text)
	if m == nil || depth > 2*maxDepth {
		return nil, "", errTemplate
	}
	path, rest := []string{m[1]}, text[len(m[0]):]
	for {
		if key := literalKey().FindStringSubmatch(rest); key != nil {
			path, rest = append(path, strings.Join(key[1:], "")), rest[len(key[0]):]
			continue
		}
		inner, ok := strings.CutPrefix(rest, "[")
		if !ok {
			value, err = t.lookup(s, path, depth)
			return value, rest, err
		}
		if value, rest, err = t.reference(s, inner, depth+1); err != nil {
			return nil, "", err
		}
		if rest, ok = strings.CutPrefix(strings.TrimSpace(rest), "]"); !ok {
			return nil, "", errTemplate
		}
		path = append(path, fmt.Sprint(value))
	}
}

func (t *templates) lookup(s *scope, path []string, depth int) (any, error) {
	keys := path
	if len(keys) > 2 && keys[0] == "hostvars" {
		if s, keys = t.scopes[keys[1]], keys[2:]; s == nil {
			return nil, undefinedError(path)
		}
	}
	value, ok := s.raw(keys[0])
	if len(keys) > 1 && keys[0] == "groups" {
		value, ok = t.inventory.Groups[keys[1]]
		keys = keys[1:]
	} else if !ok && (!t.exact || len(keys) == len(path) || keys[0] != "ansible_host") {
		value, ok = s.magic(keys[0])
	}
	for _, key := range keys[1:] {
		if text, isText := value.(string); isText {
			expanded, err := t.expand(s, text, depth+1)
			if err != nil {
				return nil, err
			}
			value = freeze(expanded)
		}
		if value, ok = index(value, key); !ok {
			break
		}
	}
	if !ok {
		return nil, undefinedError(path)
	}
	if names, isNames := value.([]string); isNames {
		list := make([]any, len(names))
		for i, name := range names {
			list[i] = Verbatim(name)
		}
		value = list
	}
	return t.expand(s, value, depth+1)
}

func index(value any, key string) (any, bool) {
	switch v := value.(type) {
	case variables:
		item, ok := v[key]
		return item, ok
	case []any:
		return element(v, key)
	case []string:
		return element(v, key)
	}
	return nil, false
}

func element[T any](list []T, key string) (any, bool) {
	i, err := strconv.Atoi(key)
	if i < 0 {
		i += len(list)
	}
	if err != nil || i < 0 || i >= len(list) {
		return nil, false
	}
	return list[i], true
}

// magic returns the variables that Ansible sets by itself.
func (s *scope) magic(name string) (any, bool) {
	switch name {
	case "inventory_hostname", "ansible_host":
		return Verbatim(s.name), true
	case "inventory_hostname_short":
		short, _, _ := strings.Cut(s.name, ".")
		if strings.Trim(s.name, "0123456789.") == "" {
			short = s.name
		}
		return Verbatim(short), true
	case "inventory_file":
		return Verbatim(s.file), s.file != ""
	case "inventory_dir":
		return Verbatim(filepath.Dir(s.file)), s.file != ""
	case "group_names":
		names := make([]string, len(s.groups))
		for i, gr := range s.groups {
			names[i] = gr.name
		}
		slices.Sort(names)
		return names, true
	}
	return nil, false
}
