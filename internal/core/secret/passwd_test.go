package secret

import (
	"regexp"
	"testing"
)

func TestPasswordRules(t *testing.T) {
	const same, distinct = "s,node,node,k3s:agent\ns,server,server,k3s:server\n", "s,server,server,k3s:server\nn,node,node,k3s:agent\n"
	for name, tc := range map[string]struct {
		stored string
		given  Passwords
		want   string
	}{
		"the stored ones stay, byte for byte":  {"\"s\",server,server,k3s:server\r\nn,node,node,k3s:agent", Passwords{}, "\"s\",server,server,k3s:server\r\nn,node,node,k3s:agent"},
		"the node follows a given token":       {same, Passwords{Server: "t"}, "t,node,node,k3s:agent\nt,server,server,k3s:server\n"},
		"a stored agent token stays":           {distinct, Passwords{Server: "t"}, "t,server,server,k3s:server\nn,node,node,k3s:agent\n"},
		"a given agent token wins":             {distinct, Passwords{Node: "a"}, "s,server,server,k3s:server\na,node,node,k3s:agent\n"},
		"the server gets a lone node password": {"n,node,node,k3s:agent\n", Passwords{}, "n,node,node,k3s:agent\nn,server,server,k3s:server\n"},
		"other rows survive":                   {"x,admin,admin,system:masters\n", Passwords{Server: "s"}, "x,admin,admin,system:masters\n" + same},
		"text stays text":                      {"", Passwords{Server: `a,"b`, Node: "n"}, "n,node,node,k3s:agent\n\"a,\"\"b\",server,server,k3s:server\n"},
	} {
		if got, err := SetPasswords([]byte(tc.stored), tc.given, "k3s"); err != nil || string(got) != tc.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, tc.want)
		}
	}
	made, _ := SetPasswords(nil, Passwords{}, "k3s")
	if p, _ := ReadPasswords(made); p.Node == p.Server || !regexp.MustCompile(`^[0-9a-f]{32} [0-9a-f]{32}$`).MatchString(p.Server+" "+p.Node) {
		t.Errorf("a random file is %q", made)
	}
}

func TestTokenForms(t *testing.T) {
	for token, want := range map[string]string{
		"plain": "plain", " padded\r\n": "padded", "K10ab::server:pass:word\n": "pass:word", "K10ab::node:n": "n", "K10-is-my-password": "K10-is-my-password", "": "",
	} {
		if got, err := ParseToken(token); err != nil || got != want {
			t.Errorf("%q: got %q, %v", token, got, err)
		}
	}
	for _, token := range []string{"K10", "K101ee4c72b", "K101ee4c72b897c77d29ee...", "K10ab:server:pass"} {
		if got, err := ParseToken(token); err == nil {
			t.Errorf("%q, which is cut short, gave the password %q", token, got)
		}
	}
}
