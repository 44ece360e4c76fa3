package ansible_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/words"
)

type shared struct {
	Name string `json:"name" required:"true"`
}

type member struct {
	shared
	Port int `json:"port" default:"2379"`
}

type options struct {
	Text       string            `json:"text,omitempty"`
	Flag       *bool             `json:"flag,omitempty"`
	Count      int               `json:"count,omitempty"`
	SANs       []string          `json:"sans,omitempty"`
	Profiles   []string          `json:"profiles,omitempty" choices:"server,peer"`
	Dest       string            `json:"dest,omitempty" path:"true"`
	Passphrase string            `json:"passphrase,omitempty" secret:"true"`
	PIN        int               `json:"pin,omitempty" secret:"true"`
	Raw        any               `json:"raw,omitempty"`
	Members    []member          `json:"members,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Message    *member           `json:"message,omitempty" opaque:"true"`
}

type result struct {
	ansible.Result
	Got *options `json:"got,omitempty"`
}

type output struct {
	Changed, Failed bool
	Msg             string
	Changes, Diff   json.RawMessage
	Got             json.RawMessage
	Warnings        []string
}

func call(t testing.TB, args string, run func(*ansible.Context, *options) (*result, error)) output {
	t.Helper()
	raw, ok := ansible.New("demo", ansible.Doc{}, run).Run(t.Context(), []byte(args))
	var out output
	if err := json.Unmarshal(raw, &out); err != nil || ok == out.Failed {
		t.Fatalf("ok is %v for %s (%v)", ok, raw, err)
	}
	return out
}

func echo(_ *ansible.Context, o *options) (*result, error) { return &result{Got: o}, nil }

func TestOptionsAreCoerced(t *testing.T) {
	t.Setenv("HOME", "/home/op")
	for args, want := range map[string]string{
		`{"text": 10}`:                     `{"text":"10"}`,
		`{"text": 12345678901234567890}`:   `{"text":"12345678901234567890"}`,
		`{"text": true}`:                   `{"text":"True"}`,
		`{"text": null, "flag": null}`:     `{}`,
		`{"flag": "No"}`:                   `{"flag":false}`,
		`{"flag": 1}`:                      `{"flag":true}`,
		`{"count": " 7"}`:                  `{"count":7}`,
		`{"count": 7.0}`:                   `{"count":7}`,
		`{"sans": "a, b,"}`:                `{"sans":["a","b"]}`,
		`{"sans": 5}`:                      `{"sans":["5"]}`,
		`{"sans": ["a,b", 1]}`:             `{"sans":["a,b","1"]}`,
		`{"profiles": ""}`:                 `{}`,
		`{"dest": "~/pki"}`:                `{"dest":"/home/op/pki"}`,
		`{"dest": "/a/~/$HOME"}`:           `{"dest":"/a/~/$HOME"}`,
		`{"raw": [1.10, {"a": null}]}`:     `{"raw":[1.10,{"a":null}]}`,
		`{"members": [{"name": 1}]}`:       `{"members":[{"name":"1","port":2379}]}`,
		`{"labels": "{\"a\": 1}"}`:         `{"labels":{"a":"1"}}`,
		`{"message": {"port": 1, "x": 2}}`: `{"message":{"name":"","port":1}}`,
		"\uFEFF{\"text\": \"<&>\"}\r\n":    `{"text":"<&>"}`,
		`{"ANSIBLE_MODULE_ARGS": {"count": 1, "_ansible_new": []}}`: `{"count":1}`,
		`{"text": "\\\"` + strings.Repeat("[", 99) + `"}`:           `{"text":"\\\"` + strings.Repeat("[", 99) + `"}`,
	} {
		if out := call(t, args, echo); string(out.Got) != want {
			t.Errorf("%s gave %s %s, want %s", args, out.Got, out.Msg, want)
		}
	}
}

func TestBadOptionsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	for args, want := range map[string]string{
		`{"pasphrase": "hunter2"}`:                  `unknown option "pasphrase"; did you mean "passphrase"?`,
		`{"zzzzzz": 1}`:                             `the options are text, flag,`,
		`{"members": [{"name": "a", "prot": 1}]}`:   `unknown option "members[0].prot"; did you mean "port"?`,
		`{"members": [{"name": "a"}, {"port": 1}]}`: `option members[1].name is required`,
		`{"members": [{"name": ""}]}`:               `option members[0].name is required`,
		`{"members": ["a"]}`:                        `option members[0] must be a mapping`,
		`{"flag": "maybe"}`:                         `option flag must be true or false`,
		`{"count": 1.5}`:                            `option count must be a whole number, not this number: 1.5`,
		`{"count": "1e99"}`:                         `option count must be a whole number`,
		`{"text": ["hunter2"]}`:                     `option text must be a string, not a list`,
		`{"sans": {"a": 1}}`:                        `option sans must be a list`,
		`{"sans": [null]}`:                          `option sans[0] must be a string, not null`,
		`{"profiles": ["server", "per"]}`:           `option profiles[1] must be one of server, peer, not this: "per"`,
		`{"dest": "~no-such-user/x"}`:               `give the full path`,
		`{"pin": "hunter2"}`:                        `option pin must be a whole number`,
		`{"passphrase": {"hunter2": 1}}`:            `option passphrase must be a string, not a mapping`,
		`{"message": {"port": "hunter2"}}`:          `option message.port has the wrong type`,
		`{"passphrase": hunter2}`:                   `not valid JSON (at byte 16)`,
		`{"_ansible_check_mode": "perhaps"}`:        `_ansible_check_mode must be true or false`,
		`["hunter2"]`:                               `must be a JSON object`,
		`null`:                                      `must be a JSON object`,
		``:                                          `not valid JSON`,
		`{"raw":` + strings.Repeat("[", 1e6):        `nested more than 64 deep`,
	} {
		out := call(t, args, func(*ansible.Context, *options) (*result, error) { return nil, errors.New("it ran") })
		if !out.Failed || !strings.Contains(out.Msg, want) || strings.Contains(out.Msg, "hunter2") {
			t.Errorf("%.80s gave %q, want %q", args, out.Msg, want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessArgumentsAreRefused(t *testing.T) {
	if _, err := ansible.ReadArgs("-", endless{}); err == nil || !strings.Contains(err.Error(), "256 MB") {
		t.Errorf("got %v", err)
	}
}

func TestChangesAndDiff(t *testing.T) {
	run := func(c *ansible.Context, _ *options) (*result, error) {
		c.Warn("check is %v", c.Check)
		c.Warn("check is %v", c.Check)
		return &result{Result: ansible.Result{Changes: []change.Change{
			{Path: "/a", Action: change.Replace, Reason: change.Names, Before: "x", After: "y"},
			{Path: "/b", Action: change.Create, Reason: change.Missing},
		}}}, nil
	}
	const changes = `[{"path":"/a","action":"replace","reason":"names"},{"path":"/b","action":"create","reason":"missing"}]`
	const diff = `[{"before_header":"/a","after_header":"/a","before":"x\n","after":"y\n"},` +
		`{"before_header":"/b","after_header":"/b","before":"","after":"(create: missing)\n"}]`
	for args, want := range map[string]output{
		`{}`: {Changed: true, Changes: []byte(changes), Warnings: []string{"check is false"}},
		`{"_ansible_diff": true, "_ansible_check_mode": "yes"}`: {
			Changed: true, Changes: []byte(changes), Diff: []byte(diff), Warnings: []string{"check is true"},
		},
	} {
		if got := call(t, args, run); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave changes %s, diff %s, warnings %q", args, got.Changes, got.Diff, got.Warnings)
		}
	}
	if got := call(t, `{}`, echo); got.Changed || string(got.Changes) != "[]" {
		t.Errorf("no change gave changed %v, changes %s", got.Changed, got.Changes)
	}
}

func TestFailuresHideSecrets(t *testing.T) {
	const args = `{"passphrase": "hunter2"}`
	failed := call(t, args, func(c *ansible.Context, o *options) (*result, error) {
		c.Warn("weak: %s", o.Passphrase)
		return &result{Result: ansible.Result{Changed: true}}, fmt.Errorf("cannot open with %q", o.Passphrase)
	})
	if !failed.Failed || !failed.Changed || failed.Msg != `cannot open with "********"` || failed.Warnings[0] != "weak: ********" {
		t.Errorf("an error gave %+v", failed)
	}
	panicked := call(t, args, func(_ *ansible.Context, o *options) (*result, error) { panic(o.Passphrase) })
	if !panicked.Failed || !strings.HasSuffix(panicked.Msg, "bug: ********") {
		t.Errorf("a panic gave %+v", panicked)
	}
}

func TestNearest(t *testing.T) {
	candidates := []string{"ca_path", "name", "sans", "valid_for", "key_type"}
	for word, want := range map[string]string{
		"capath": "ca_path", "path": "ca_path", "anme": "name", "san": "sans", "Key-Type": "key_type", "owner": "", "": "",
	} {
		if got := words.Nearest(word, candidates); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}

func FuzzArguments(f *testing.F) {
	f.Add([]byte(`{"members": [{"name": "a"}], "sans": "a,b", "labels": "{}", "raw": 1, "flag": "on"}`))
	f.Fuzz(func(t *testing.T, args []byte) {
		out, _ := ansible.New("demo", ansible.Doc{}, echo).Run(t.Context(), args)
		if !json.Valid(out) || bytes.Contains(out, []byte("internal error")) {
			t.Errorf("%q gave %s", args, out)
		}
	})
}
