package inventory

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/lazy"
)

// pythonValue reads a value of an INI inventory. Ansible takes it for a Python literal
// if it is one, and for text otherwise, so True is a boolean and true is not.
func pythonValue(text string) any {
	p := &pythonParser{rest: text}
	items, comma, ok := p.items(0, 0)
	switch {
	case !ok || len(items) == 0:
		return text
	case comma:
		return items
	}
	return items[0]
}

type pythonParser struct{ rest string }

var (
	pythonWord   = lazy.Regexp(`^[-+]?[\w.]+(?:[-+]\d+)?`)
	pythonString = lazy.Regexp(`^([uUrRbB]?)(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")`)
	pythonEscape = lazy.Regexp(`\\(?:x\w{2}|u\w{4}|U\w{8}|[0-7]{3}|.)`)
	pythonInt    = lazy.Regexp(`^[-+]?(?:0[xXoObB][\da-fA-F_]+|[1-9][\d_]*|0[0_]*)$`)
	pythonFloat  = lazy.Regexp(`^[-+]?(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)$`)
)

// take consumes c if it is next. Zero stands for the end of the text or a comment.
func (p *pythonParser) take(c byte) bool {
	p.rest = strings.TrimLeft(p.rest, " \t")
	if p.rest == "" || p.rest[0] == '#' {
		return c == 0
	}
	if p.rest[0] != c || c == 0 {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

// items reads values up to end. Between braces, keys and values alternate.
func (p *pythonParser) items(end byte, depth int) (items []any, comma, ok bool) {
	items = []any{}
	for !p.take(end) {
		item, ok := p.value(depth)
		if !ok {
			return nil, false, false
		}
		items = append(items, item)
		if end == '}' && len(items)%2 == 1 {
			if !p.take(':') {
				return nil, false, false
			}
		} else if p.take(',') {
			comma = true
		} else {
			return items, comma, p.take(end)
		}
	}
	return items, comma, end != '}' || len(items)%2 == 0
}

func (p *pythonParser) value(depth int) (any, bool) {
	switch {
	case depth > maxDepth:
		return nil, false
	case p.take('['):
		items, _, ok := p.items(']', depth+1)
		return items, ok
	case p.take('('):
		items, comma, ok := p.items(')', depth+1)
		if len(items) == 1 && !comma {
			return items[0], ok
		}
		return items, ok
	case p.take('{'):
		items, _, ok := p.items('}', depth+1)
		mapping := variables{}
		for i := 0; i+1 < len(items); i += 2 {
			mapping[fmt.Sprint(items[i])] = items[i+1]
		}
		return mapping, ok
	case pythonString().MatchString(p.rest):
		return p.text(), true
	}
	var number any
	word := pythonWord().FindString(p.rest)
	p.rest = p.rest[len(word):]
	switch {
	case word == "True" || word == "False":
		return word == "True", true
	case word == "None":
		return nil, true
	case pythonInt().MatchString(word):
		number = integer(word)
	case pythonFloat().MatchString(word):
		number = decimal(word)
	}
	return number, number != nil
}

// text reads strings that stand side by side, which Python joins.
func (p *pythonParser) text() string {
	var out strings.Builder
	for m := pythonString().FindStringSubmatch(p.rest); m != nil; m = pythonString().FindStringSubmatch(p.rest) {
		p.rest = strings.TrimLeft(p.rest[len(m[0]):], " \t")
		body := m[2] + m[3]
		if !strings.EqualFold(m[1], "r") {
			body = pythonEscape().ReplaceAllStringFunc(body, unescape)
		}
		out.WriteString(body)
	}
	return out.String()
}

// unescape keeps an escape that it does not know, as Python does.
func unescape(escape string) string {
	if r, _, _, err := strconv.UnquoteChar(escape, escape[1]); err == nil {
		return string(r)
	}
	return escape
}

// integer returns a json.Number, or nil if the text is none.
func integer(text string) any {
	const maxDigits = 400
	if len(text) > maxDigits {
		return nil
	}
	if n, ok := new(big.Int).SetString(text, 0); ok {
		return json.Number(n.String())
	}
	return nil
}

// decimal is like integer. It keeps a number's spelling if JSON allows it, so that version 1.30 is not 1.3.
func decimal(text string) any {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(f, 0) {
		return nil
	}
	if !json.Valid([]byte(text)) {
		text = strconv.FormatFloat(f, 'f', -1, 64)
	}
	return json.Number(text)
}
