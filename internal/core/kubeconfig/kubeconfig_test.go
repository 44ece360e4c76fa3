package kubeconfig

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
)

const theirs = `# My clusters.
apiVersion: v1
kind: Config
clusters:
  - name: cloud # the big one
    cluster: &cloud
      server: https://cloud.example # behind the VPN
      insecure-skip-tls-verify: yes
      extensions:
        - name: tool
          extension: {a: 1}
  - name: copy
    cluster:
      <<: *cloud
users:
  - name: sso
    user:
      exec:
        command: login
        args: [--quiet]
contexts:
  - name: work
    context: {cluster: cloud, user: sso}
  - name: copy
    context: {cluster: copy, user: elsewhere}
current-context: work
`

var ours = Config{
	Cluster: "lab", Context: "jo@lab", User: "jo", Namespace: "dev", Server: "https://[fd00::1]:6443",
	CA: Source{Data: []byte("ca")}, Cert: Source{Path: "jo.crt"}, Key: Source{Data: []byte("key")},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantAll(t *testing.T, file []byte, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !bytes.Contains(file, []byte(part)) {
			t.Errorf("%q is not in\n%s", part, file)
		}
	}
}

func TestMergeKeepsTheRest(t *testing.T) {
	merged := must(Merge([]byte(theirs), ours))
	wantAll(t, merged, "# My clusters.", "# the big one", "# behind the VPN", "extension: {a: 1}", "command: login", "current-context: work")
	if got, want := must(ParseAll(merged)), append(must(ParseAll([]byte(theirs))), ours); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	reformatted := bytes.ReplaceAll(merged, []byte("\n"), []byte("\r\n"))
	if !bytes.Equal(must(Merge(reformatted, ours)), reformatted) {
		t.Error("a second merge rewrites the file")
	}
}

func TestMergeIntoBareFiles(t *testing.T) {
	for file, kept := range map[string]string{
		"": "", "\n": "", "---\n": "", "{}": "", "# nothing yet": "# nothing yet", "\ufeffkind: Config\r\n": "",
		"clusters: null # none\nusers: [] # nobody\ncontexts:\ncurrent-context: \"\"\n": "# nobody",
		"{\n\t\"kind\": \"Config\",\n\t\"preferences\": {\"colors\": true}\n}":          `"colors": true`,
	} {
		merged := must(Merge([]byte(file), ours))
		wantAll(t, merged, kept)
		if got := must(Parse(merged)); !reflect.DeepEqual(got, ours) {
			t.Errorf("%q gives %+v", file, got)
		}
	}
}

func TestUpdateKeepsNamesAndLeavesAliasesAlone(t *testing.T) {
	updated := must(UpdateOwn([]byte(theirs), Owner{Program: true}, ours))
	want := ours
	want.Cluster, want.Context, want.User, want.Namespace = "cloud", "work", "sso", ""
	if all := must(ParseAll(updated)); !reflect.DeepEqual(all[0], want) || all[1].Server != "https://cloud.example" {
		t.Errorf("got %+v", all)
	}
	wantAll(t, updated, "# behind the VPN")
	if n := bytes.Count(updated, []byte("insecure-skip-tls-verify")); n != 1 {
		t.Errorf("%d clusters skip verification, want the copy alone", n)
	}
	if got := must(Parse(must(UpdateOwn(updated, Owner{Program: true}, Config{Key: Source{Path: "k"}})))); got.Key.Data != nil || got.Server != ours.Server {
		t.Errorf("a partial update gives %+v", got)
	}
}

func TestBadFiles(t *testing.T) {
	bomb := "kind: Config\na: &a [SECRET]\n"
	for name := 'b'; name < 'm'; name++ {
		bomb += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+",", 9) + "]\n"
	}
	for file, want := range map[string]string{
		"SECRET":                       "not a kubeconfig",
		"SECRET: 1":                    "not a kubeconfig",
		"kind: SECRET":                 "not a kubeconfig",
		"kind: *SECRET":                "not valid YAML",
		"a: b\n\tSECRET":               "line 2",
		"users: SECRET":                "not a list",
		"users: [SECRET]":              "not a mapping",
		"SECRET: 1\nSECRET: 2":         "repeats a key",
		"users: []\n---\nusers: []":    "several YAML documents",
		"users: &a [*a]":               "nested",
		"users: [{name: a},{name: a}]": "same name",
		bomb:                           "limit",
		strings.Repeat("[", 100) + strings.Repeat("]", 100):                                      "nested",
		strings.Repeat("a,", 1<<20):                                                              "limit",
		strings.Repeat("a", MaxSize+1):                                                           "limit",
		strings.Replace(theirs, "current-context: work", "", 1):                                  "no current-context",
		strings.Replace(theirs, "current-context: work", "current-context: copy", 1):             "does not hold",
		strings.Replace(theirs, "      exec:", "      client-key-data: SECRET!\n      exec:", 1): "not base64",
	} {
		if _, err := Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%.40q gives %v, want %q", file, err, want)
		}
	}
}

func FuzzMerge(f *testing.F) {
	for _, name := range []string{"yes", "123", "a: b # c", `"'`, "a\nb", "~", "<<", "work"} {
		f.Add([]byte(theirs), name)
	}
	f.Fuzz(func(t *testing.T, existing []byte, name string) {
		c := ours
		c.User = strings.ToValidUTF8("x"+name, "?")[1:]
		if c.User == "" {
			return
		}
		if got := must(Parse(Render(c))); !reflect.DeepEqual(got, c) {
			t.Fatalf("the user %q comes back as %q", c.User, got.User)
		}
		merged, err := Merge(existing, c)
		if err != nil {
			return
		}
		if again, err := Merge(merged, c); err != nil || !bytes.Equal(again, merged) {
			t.Fatalf("a second merge is not idle: %v\n%s", err, merged)
		}
	})
}
