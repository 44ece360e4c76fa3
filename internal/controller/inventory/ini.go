package inventory

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/certwright/certwright/internal/core/lazy"
)

var (
	iniSection = lazy.Regexp(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?$`)
	iniChild   = lazy.Regexp(`^([^:\]\s]+)\s*(?:[#;].*)?$`)
	iniComment = lazy.Regexp(`\s(?:#|; )`)
	iniStart   = lazy.Regexp(`\A(?:\s*(?:[#;].*)?\n)*\s*\[[\w.-]+(?::\w+)?\]\s*\n`)
)

// An iniParser reads one INI inventory.
type iniParser struct {
	*loader
	current *group
	kind    string
	line    int
	// pending holds groups that were referred to and not yet declared.
	pending map[string]*reference
}

type reference struct {
	line    int
	parents []*group
}

func (l *loader) parseINI(text string) error {
	p := &iniParser{loader: l, current: l.group(ungrouped), kind: "hosts", pending: map[string]*reference{}}
	for line := range strings.SplitSeq(text, "\n") {
		p.line++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		if err := p.parseLine(line); err != nil {
			return fmt.Errorf("line %d: %w", p.line, err)
		}
	}
	if len(p.pending) > 0 {
		first := slices.MinFunc(slices.Collect(maps.Keys(p.pending)), func(a, b string) int { return p.pending[a].line - p.pending[b].line })
		return fmt.Errorf("line %d: there is no group %s; correct the name, or add a section [%[2]s]", p.pending[first].line, first)
	}
	return nil
}

// Errors quote no more of a line than a name: the rest may be a password.
func (p *iniParser) parseLine(line string) error {
	if m := iniSection().FindStringSubmatch(line); m != nil {
		return p.section(m[1], m[2])
	}
	if line[0] == '[' && strings.HasSuffix(line, "]") && !strings.Contains(line, "=") {
		return fmt.Errorf("%.80q is not a section; write [group], [group:vars] or [group:children], with no spaces", line)
	}
	switch p.kind {
	case "vars":
		name, value, err := assignment(line)
		if err != nil {
			return fmt.Errorf("in [%s:vars], %w", p.current.name, err)
		}
		parsed := pythonValue(value)
		if text, ok := parsed.(string); ok && text == value && iniComment().MatchString(value) {
			parsed = ambiguous(fmt.Sprintf("line %d of %s seems to end in a comment, which Ansible takes for part of the value; "+
				"move the comment to a line of its own, or put quotes around the value", p.line, p.file))
		}
		return p.current.set(name, parsed)
	case "children":
		return p.child(line)
	}
	words, err := splitWords(line)
	if err != nil {
		return err
	}
	vars := variables{}
	for i, word := range words[1:] {
		name, value, err := assignment(word)
		if err != nil {
			return fmt.Errorf("word %d: after a host, %w, with no spaces around = and with quotes around a value that has any", i+2, err)
		}
		vars[name] = pythonValue(value)
	}
	return p.addHosts(words[0], p.current, vars)
}

func assignment(text string) (name, value string, err error) {
	name, value, ok := strings.Cut(text, "=")
	if name = strings.TrimSpace(name); !ok || name == "" || strings.ContainsFunc(name, unicode.IsSpace) {
		return "", "", errors.New("write each variable as name=value")
	}
	return name, strings.TrimSpace(value), checkName("variable", name)
}

func (p *iniParser) section(name, kind string) error {
	if kind != "" && kind != "hosts" && kind != "vars" && kind != "children" {
		return fmt.Errorf("[%s:%s] is not a section; after the colon write vars or children", name, kind)
	}
	ref := p.pending[name]
	if kind == "vars" && p.groups[name] == nil && ref == nil {
		p.pending[name] = &reference{line: p.line}
	}
	p.current, p.kind = p.group(name), kind
	if kind != "vars" && ref != nil {
		for _, parent := range ref.parents {
			parent.addChild(p.current)
		}
		delete(p.pending, name)
	}
	return checkName("group", name)
}

func (p *iniParser) child(line string) error {
	m := iniChild().FindStringSubmatch(line)
	if m == nil {
		return fmt.Errorf("in [%s:children], write one group's name on each line", p.current.name)
	}
	if child := p.groups[m[1]]; child != nil {
		p.current.addChild(child)
		return nil
	}
	if p.pending[m[1]] == nil {
		p.pending[m[1]] = &reference{line: p.line}
	}
	p.pending[m[1]].parents = append(p.pending[m[1]].parents, p.current)
	return nil
}

// splitWords follows Python's shlex, which unlike a shell ends the line at a # inside
// a word and keeps most backslashes between double quotes. The line is not blank.
func splitWords(line string) ([]string, error) {
	var (
		words           []string
		word            strings.Builder
		quote           rune
		inWord, escaped bool
	)
scan:
	for _, r := range line {
		switch {
		case escaped:
			if quote != 0 && r != quote && r != '\\' {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			escaped, inWord = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote, inWord = r, true
		case r == '#', r == ';' && !inWord:
			break scan
		case !unicode.IsSpace(r):
			word.WriteRune(r)
			inWord = true
		case inWord:
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 || escaped {
		return nil, errors.New("a quote is not closed, or the line ends in a backslash")
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, nil
}
