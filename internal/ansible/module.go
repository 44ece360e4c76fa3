// Package ansible is the protocol between Ansible and a binary module: arguments,
// check mode, diff, warnings and failure. Ansible validates nothing for a binary, so
// this package does, from the same struct tags that the documentation is made of.
// It never prints the value of an option that is marked secret.
//
// Options and return values are struct fields with these tags:
//
//	json:"name"      the name that users write
//	doc:"text"       its description, or "-" for a return value that every module has
//	default:"value"  used when the option is absent or null
//	choices:"a,b"    the values that are allowed
//	required:"true"
//	secret:"true"    never shown in a message
//	path:"true"      a leading ~ is expanded
//	opaque:"true"    left to encoding/json, and documented without suboptions
//
// An option is a string, bool or int, a pointer to one (nil when unset), any (left as
// it came), a struct (suboptions), or a list or map of these. The fields of an embedded
// struct count as the outer one's.
package ansible

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/core/words"
)

// A Context is one call of a module.
type Context struct {
	context.Context
	// Check forbids writing; Diff asks for each change's Before and After.
	Check, Diff bool
	Now         time.Time
	// Origin is for the ledger. Its reason is that of the options, if they embed Recorded.
	Origin cadir.Origin
	// Unregistered is set if the task is known to have no register, so that no later task can use its result.
	Unregistered bool

	mu       sync.Mutex
	warnings []string
}

// Warn adds a warning to the result, once. It may be called concurrently.
func (c *Context) Warn(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := fmt.Sprintf(format, args...); !slices.Contains(c.warnings, w) {
		c.warnings = append(c.warnings, w)
	}
}

// WarnAll is Warn for each of some texts.
func (c *Context) WarnAll(warnings []string) {
	for _, w := range warnings {
		c.Warn("%s", w)
	}
}

// A Result is embedded in every module's result. Changed need only be set for a change
// that Changes does not list.
type Result struct {
	Changes []change.Change `json:"changes" opaque:"true" doc:"What was changed or, in check mode, would be: a list of C(path), C(action) and C(reason)."`
	Changed bool            `json:"changed" doc:"Whether anything was changed or, in check mode, would be."`
	common
}

// common is the return values that Ansible itself documents. Run fills them in.
type common struct {
	Diff     []Diff   `json:"diff,omitempty" doc:"-"`
	Warnings []string `json:"warnings,omitempty" doc:"-"`
	Failed   bool     `json:"failed,omitempty" doc:"-"`
	Msg      string   `json:"msg,omitempty" doc:"-"`
}

// A result is a struct that embeds Result.
type result interface{ shared() *Result }

func (r *Result) shared() *Result { return r }

// Doc is the prose of a module's ansible-doc page.
type Doc struct {
	// Description has paragraphs separated by blank lines. Examples is YAML.
	Short, Description, Examples string
	// Controller marks a module that runs on the controller and is never copied to a host.
	Controller bool
	// Member marks a module that is in certwright-node too. Its hosts are sent that binary.
	Member bool
	// OwnAction marks a module whose action plugin has the module's name.
	OwnAction bool
}

// A Module is an Ansible module. Make one with New.
type Module struct {
	Name string
	Doc  Doc

	options, result reflect.Type
	run             func(c *Context, options any) (result, error)
}

// New makes a module whose options are the fields of O and whose return values are
// those of R. If run returns an error, the module fails with its text, and still
// reports the result if there is one.
func New[O, R any, P interface {
	*R
	result
}](name string, doc Doc, run func(*Context, *O) (P, error)) Module {
	return Module{
		Name: name, Doc: doc,
		options: reflect.TypeFor[O](), result: reflect.TypeFor[R](),
		run: func(c *Context, options any) (result, error) {
			r, err := run(c, options.(*O))
			if r == nil {
				return &Result{}, err
			}
			return r, err
		},
	}
}

// Private reports whether only the collection's own tasks call the module, so that it has no
// page in ansible-doc. Its name starts as a message's does, with "node." or "ca.".
func (m Module) Private() bool { return strings.Contains(m.Name, ".") }

// Options describes what the module takes.
func (m Module) Options() []Field { return fieldsOf(m.options) }

// Returns describes what the module gives back.
func (m Module) Returns() []Field { return fieldsOf(m.result) }

// Run runs the module on a JSON object of arguments. It returns the JSON result, and whether the module succeeded.
func (m Module) Run(ctx context.Context, args []byte) (out []byte, ok bool) {
	c := &Context{Context: ctx, Now: time.Now()}
	d := &decoder{}
	defer func() {
		if p := recover(); p != nil {
			out, ok = Failure(d.hide(fmt.Sprintf("%s stopped on an internal error, which is a bug: %v", m.Name, p))), false
		}
	}()

	options := reflect.New(m.options)
	if err := d.arguments(c, args, options.Elem()); err != nil {
		return Failure(d.hide(m.Name + ": " + err.Error())), false
	}
	r, runErr := m.run(c, options.Interface())
	r.shared().finish(c, runErr, func(text string) string { return shown.Text(words.Rename(d.hide(text), m.optionFor)) })
	out, err := encode(r)
	if err != nil {
		return Failure(fmt.Sprintf("%s cannot encode its result: %v", m.Name, err)), false
	}
	return out, runErr == nil
}

// Failure is the result of a module that failed before it did anything.
func Failure(msg string) []byte {
	text, _ := encode(shown.Text(msg)) // A string always encodes.
	return fmt.Appendf(nil, `{"changed":false,"changes":[],"failed":true,"msg":%s}`, text)
}

// A Diff is one entry of Ansible's "diff".
type Diff struct {
	BeforeHeader string `json:"before_header"`
	AfterHeader  string `json:"after_header"`
	Before       string `json:"before"`
	After        string `json:"after"`
}

// Present splits changes into what Ansible shows as "changes", which is never nil, and, if asked, as "diff".
func Present(changes []change.Change, diff bool) (plain []change.Change, diffs []Diff) {
	plain = make([]change.Change, len(changes))
	for i, c := range changes {
		plain[i] = change.Change{Path: c.Path, Action: c.Action, Reason: c.Reason}
		if !diff {
			continue
		}
		if c.Before == c.After {
			// Ansible prints nothing for equal sides, which would hide the change.
			c.After = wholeLines(c.After) + fmt.Sprintf("(%s: %s)", c.Action, c.Reason)
		}
		diffs = append(diffs, Diff{shown.Line(c.Path), shown.Line(c.Path), wholeLines(shown.Text(c.Before)), wholeLines(shown.Text(c.After))})
	}
	return plain, diffs
}

func wholeLines(s string) string {
	if s == "" || strings.HasSuffix(s, "\n") {
		return s
	}
	return s + "\n"
}

// finish completes a result for Ansible. Every message passes through clean.
func (r *Result) finish(c *Context, err error, clean func(string) string) {
	r.Changed = r.Changed || len(r.Changes) > 0
	r.Changes, r.Diff = Present(r.Changes, c.Diff)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.warnings {
		r.Warnings = append(r.Warnings, clean(w))
	}
	if err != nil {
		r.Failed, r.Msg = true, clean(err.Error())
	}
}

func encode(v any) ([]byte, error) {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}
