package direct

import (
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/transport/sshconfig"
	"github.com/certwright/certwright/test/lab"
)

// "ssh -G" prints the options that apply to a host, and connects to nothing.
func TestSSHConfigAgreesWithSSH(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.WriteFile("conf.d/1.conf", "Host web*\n  User included\nMatch final host *.internal\n  HostKeyAlias late\n")
	file := l.WriteFile("config", `# comment
Include `+l.Path("conf.d/*.conf")+`
Host web? !web3
	HostName %h.internal
	Port=2201 # trailing
	IdentityFile "/keys/with space"
Host db   web3
  proxyjump = admin@jump:2222
  Include `+l.Path("conf.d/1.conf")+`
Match originalhost db,cache user deploy
  Port 2202
Match !host db localuser nobody-at-all exec false
  Port 1
Host *
  ProxyCommand nc %h %p
  User fallback
  Port 2203
  IdentityFile /keys/default
  ConnectTimeout 7
`)
	for _, args := range []string{"web1", "web3", "web10", "db", "-l deploy db", "-oPort=9 -4C -i /dev/null -o User=me cache", "-J hop web2"} {
		words := strings.Fields(args)
		alias := words[len(words)-1]
		want := map[string]string{}
		for line := range strings.Lines(l.Run(l.Tool("ssh"), append([]string{"-G", "-F", file}, words...)...).OK().Stdout) {
			key, value, _ := strings.Cut(line, " ")
			want[key] += value
		}
		given, _, err := sshconfig.ParseArgs(strings.TrimSuffix(args, alias), "arguments")
		if err != nil {
			t.Fatal(err)
		}
		opts, err := sshconfig.NewResolver().Resolve(alias, file, given)
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]string{"hostname": opts.HostName(alias) + "\n"}
		for _, key := range strings.Fields("user port identityfile proxyjump proxycommand hostkeyalias connecttimeout") {
			got[key] = ""
			for _, o := range opts.All(key) {
				got[key] += strings.Join(o.Args, " ") + "\n"
			}
		}
		for key, value := range got {
			if value != want[key] {
				t.Errorf("ssh %s: %s is %q, and ssh has %q", args, key, value, want[key])
			}
		}
	}
}
