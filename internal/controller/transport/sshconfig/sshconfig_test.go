package sshconfig

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Agreement with ssh itself is tested in test/direct.

func TestRefusals(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	for _, c := range [][3]string{
		{"-L 80:x:80", "", "-L is not supported"},
		{"-o", "", "needs a value"},
		{"-o Port", "", "has no value"},
		{"-o ProxyCommand=ssh jump", "", `"jump" is not an option`},
		{"-o 'Port=1", "", "not closed"},
		{"", "\nMatch host a exec true\n", `config:2: "Match exec" is not supported`},
		{"", "Include " + file, "nested more than 16 deep"},
		{"", `IdentityFile "open`, "config:1"},
	} {
		if err := os.WriteFile(file, []byte(c[1]), 0o600); err != nil {
			t.Fatal(err)
		}
		given, _, err := ParseArgs(c[0], "ansible_ssh_args")
		if err == nil {
			_, err = NewResolver().Resolve("a", file, given)
		}
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

func FuzzSyntax(f *testing.F) {
	f.Add(`-4C -oPort=2 -o "ProxyCommand ssh -W %h:%p j" -i k`, "a")
	f.Add("[*.exam?le]:22*", "[a.b.example]:2222")
	f.Fuzz(func(t *testing.T, text, name string) {
		opts, _, _ := ParseArgs(text, "fuzz")
		for _, o := range opts {
			if o.Name == "" || len(o.Args) == 0 {
				t.Fatalf("%q gives the option %#v", text, o)
			}
		}
		if strings.ContainsFunc(text+name, func(r rune) bool { return r < ' ' || r > '~' }) {
			return
		}
		expr := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(text))
		if got := wildcard(text, name); got != regexp.MustCompile("^"+expr+"$").MatchString(name) {
			t.Fatalf("wildcard(%q, %q) = %v", text, name, got)
		}
	})
}
