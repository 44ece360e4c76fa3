// Package moduletest calls modules in the test's own process, as Ansible would call
// the binary. Only tests import it.
package moduletest

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
)

// Args are a module's options.
type Args map[string]any

// With returns a copy with more options, given as name, value, name, value.
func (a Args) With(pairs ...any) Args {
	more := maps.Clone(a)
	for pair := range slices.Chunk(pairs, 2) {
		more[fmt.Sprint(pair[0])] = pair[1]
	}
	return more
}

// Check returns a copy that asks for check mode and diff mode.
func (a Args) Check() Args { return a.With("_ansible_check_mode", true, "_ansible_diff", true) }

// A Result is what a module printed.
type Result struct {
	Changed, Failed bool
	Msg             string
	Changes         []change.Change
	Warnings        []string
	// Text is the whole result, and Values the same, decoded.
	Text   string         `json:"-"`
	Values map[string]any `json:"-"`

	t testing.TB
}

// Call runs a module. No result may hold a private key.
func Call(t testing.TB, m ansible.Module, args Args) *Result {
	t.Helper()
	out, _ := m.Run(t.Context(), Must(json.Marshal(args)))
	r := &Result{t: t, Text: string(out)}
	if json.Unmarshal(out, r) != nil || json.Unmarshal(out, &r.Values) != nil || strings.Contains(r.Text, "PRIVATE KEY") {
		t.Errorf("%s printed %s", m.Name, out)
	}
	return r
}

// OK fails the test if the module failed.
func (r *Result) OK() *Result {
	r.t.Helper()
	if r.Failed {
		r.t.Fatalf("the module failed: %s", r.Msg)
	}
	return r
}

// Did fails the test unless the changes are just these, each as "file's name:reason".
func (r *Result) Did(want ...string) *Result {
	r.t.Helper()
	var got []string
	for _, c := range r.OK().Changes {
		got = append(got, filepath.Base(c.Path)+":"+string(c.Reason))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) || r.Changed != (len(want) > 0) {
		r.t.Errorf("the changes are %q, want %q", got, want)
	}
	return r
}

// Fails fails the test unless the module failed and said each of texts.
func (r *Result) Fails(texts ...string) {
	r.t.Helper()
	if !r.Failed || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.Msg, text) }) {
		r.t.Errorf("want a failure with %q, got %.600s", texts, r.Text)
	}
}

// Warns fails the test unless a warning holds text.
func (r *Result) Warns(text string) *Result {
	r.t.Helper()
	if !strings.Contains(strings.Join(r.OK().Warnings, "\n"), text) {
		r.t.Errorf("want a warning with %q, got %q", text, r.Warnings)
	}
	return r
}

// Must panics on an error, for set-up that cannot fail.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Write writes a private file, with its folders.
func Write(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// WriteCA makes a CA that began a year ago, as another tool would: <base>.crt and
// <base>.key alone. All of them have one subject.
func WriteCA(t testing.TB, base string, validFor time.Duration, parent *pki.CA) *pki.CA {
	t.Helper()
	ca := Must(pki.NewCA("test-ca", Must(pki.GenerateKey(pki.ECDSAP256)), pki.Year+validFor, parent, time.Now().Add(-pki.Year)))
	Write(t, base+".crt", append(pki.EncodeCerts(ca.Chain...), pki.EncodeCerts(ca.Cert)...))
	Write(t, base+".key", Must(pki.EncodeKey(ca.Key)))
	return ca
}

// Untouched runs do and fails the test if anything below dir differs afterwards.
func Untouched(t testing.TB, dir string, do func()) {
	t.Helper()
	before := snapshot(dir)
	do()
	after := snapshot(dir)
	for path := range maps.Keys(after) {
		if before[path] != after[path] {
			t.Errorf("%s was written", path)
		}
	}
	if len(after) < len(before) {
		t.Errorf("something in %s was removed", dir)
	}
}

func snapshot(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			data, _ := os.ReadFile(path) // A folder has none.
			files[path] = info.Mode().String() + string(data)
		}
		return nil
	})
	return files
}
