package stubs

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
)

const stubFormat = `%s
# Binary: %s
"""The documentation of %s. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
%s"""

EXAMPLES = r"""
%s
"""

RETURN = r"""
%s"""
`

// A page is YAML under construction. All text is quoted, and Go's quoting is valid YAML.
type page struct {
	strings.Builder
	undocumented []string
}

func (p *page) line(depth int, format string, args ...any) {
	fmt.Fprintf(p, strings.Repeat("  ", depth)+format+"\n", args...)
}

func (p *page) description(depth int, text string) {
	p.line(depth, "description:")
	for paragraph := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		p.line(depth+1, "- %s", strconv.Quote(strings.Join(strings.Fields(paragraph), " ")))
	}
}

// fields writes options or return values; nested is the key under which their own fields go.
func (p *page) fields(depth int, fields []ansible.Field, nested string) {
	for _, f := range fields {
		if f.Doc == "" && (nested == "suboptions" || depth == 0) {
			p.undocumented = append(p.undocumented, f.Name)
		}
		if f.Doc == "" {
			continue
		}
		p.line(depth, "%q:", f.Name)
		if f.Secret {
			f.Doc += "\n\nThis value is never logged."
		}
		p.description(depth+1, f.Doc)
		kind, elements := f.Type()
		p.line(depth+1, "type: %s", kind)
		if elements != "" {
			p.line(depth+1, "elements: %s", elements)
		}
		if nested == "suboptions" {
			p.constraints(depth+1, f, kind)
		}
		var inner page
		inner.fields(depth+2, f.Fields(), nested)
		if p.undocumented = append(p.undocumented, inner.undocumented...); inner.Len() > 0 {
			p.line(depth+1, "%s:", nested)
			p.WriteString(inner.String())
		}
	}
}

func (p *page) constraints(depth int, f ansible.Field, kind string) {
	if f.Required {
		p.line(depth, "required: true")
	}
	switch {
	case f.Default == "":
	case kind == "list":
		p.line(depth, "default: %s", flowList(strings.Split(f.Default, ",")))
	case kind == "bool", kind == "int":
		p.line(depth, "default: %s", f.Default)
	default:
		p.line(depth, "default: %q", f.Default)
	}
	if f.Choices != nil {
		p.line(depth, "choices: %s", flowList(f.Choices))
	}
}

func flowList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func stub(m ansible.Module) (string, error) {
	if m.Doc.Short == "" || m.Doc.Description == "" || m.Doc.Examples == "" {
		return "", errors.New("its Doc needs Short, Description and Examples")
	}
	var doc, returns page
	doc.line(0, "module: %s", m.Name)
	doc.line(0, "short_description: %q", strings.TrimSuffix(m.Doc.Short, "."))
	doc.description(0, m.Doc.Description)
	doc.line(0, "author: The certwright authors")
	doc.line(0, "attributes:")
	doc.line(1, "check_mode: {support: full, description: Says what would change and changes nothing.}")
	doc.line(1, `diff_mode: {support: full, description: "Describes each change, and never shows a secret."}`)
	doc.line(1, `async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}`)
	doc.line(1, `action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}`)
	doc.line(0, "options:")
	doc.fields(1, m.Options(), "suboptions")
	returns.fields(0, m.Returns(), "contains")
	if names := append(doc.undocumented, returns.undocumented...); len(names) > 0 { //nolint:gocritic // Neither list is used again.
		return "", fmt.Errorf("these fields need a doc tag: %s", strings.Join(names, ", "))
	}
	return fmt.Sprintf(stubFormat, Notice, binaryOf(m), m.Name, &doc, strings.TrimSpace(m.Doc.Examples), &returns), nil
}
