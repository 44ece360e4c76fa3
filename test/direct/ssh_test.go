package direct

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/certwright/certwright/test/lab"
)

func keygen(l *lab.Lab, args ...string) {
	l.Run(filepath.Join(filepath.Dir(l.Tool("ssh")), "ssh-keygen"), append([]string{"-q"}, args...)...).OK()
}

// newKey makes a key pair with ssh-keygen, and returns the public key's line.
func newKey(l *lab.Lab, name, kind, passphrase string) string {
	keygen(l, "-t", kind, "-N", passphrase, "-a", "1", "-C", "a comment of several words", "-f", l.Path(name))
	return l.ReadFile(name + ".pub")
}

func TestHostKeysAreAlwaysChecked(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	authority, stranger, second := newKey(l, "authority", "ed25519", ""), newKey(l, "stranger", "ed25519", ""), newKey(l, "second", "ecdsa", "")
	keygen(l, "-s", l.Path("authority"), "-h", "-I", "host", "-n", "certified.example", l.Path("second.pub"))
	h := l.Host("server", lab.HostOptions{SSHD: []string{"HostKey " + l.Path("second"), "HostCertificate " + l.Path("second-cert.pub")}})
	name, own := fmt.Sprintf("[%s]:%d ", h.Address, h.Port), string(ssh.MarshalAuthorizedKey(h.HostKey))
	knows := func(host, text string, args ...string) *lab.Host {
		return alias(h, host, sshArgs(append(args, "-o UserKnownHostsFile="+l.WriteFile("known/"+host, text))...))
	}
	hashed := knows("hashed", name+own)
	keygen(l, "-H", "-f", l.Path("known/hashed"))
	if strings.Contains(l.ReadFile("known/hashed"), h.Address) {
		t.Fatal("ssh-keygen did not hash the file")
	}
	try(t, l, nil,
		works(alias(h, "default-file", lab.Vars{"ansible_ssh_common_args": nil})),
		works(hashed),
		works(knows("second-key", name+second)),
		works(knows("damaged-lines", "garbage\nhost ssh-ed25519 AAAA\r\n"+name+own)),
		works(knows("without-port", h.Address+" "+own)),
		works(knows("certificate", "@cert-authority *.example "+authority, "-o HostKeyAlias=certified.example")),
		works(knows("lenient-but-known", name+own, "-o StrictHostKeyChecking=no")),
		unreachable(knows("unknown", ""), "not in known_hosts", "SHA256:", fmt.Sprintf("ssh-keyscan -p %d %s", h.Port, h.Address)),
		unreachable(knows("other-port", "["+h.Address+"]:1 "+own), "not in known_hosts"),
		unreachable(knows("changed", "# note\n"+name+stranger), "has changed", "known/changed:2", "ssh-keygen -R"),
		unreachable(knows("revoked", name+own+"@revoked * "+own), "is revoked"),
		unreachable(knows("wrong-principal", "@cert-authority * "+authority), "host certificate", "principal"),
		unreachable(knows("wrong-authority", "@cert-authority * "+stranger, "-o HostKeyAlias=certified.example"), "not in known_hosts"),
		unreachable(knows("revoked-authority", "@cert-authority * "+authority+"@revoked * "+authority, "-o HostKeyAlias=certified.example"), "is revoked"),
		unreachable(knows("lenient", "", "-o StrictHostKeyChecking=no"), "StrictHostKeyChecking=no", "always checks"),
	)
}

func TestWaysToLogIn(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Host("server", lab.HostOptions{SSHD: []string{"TrustedUserCAKeys " + l.Path("users.pub")}})
	jump, hop := l.Host("jump"), l.Host("hop")
	demanding := l.Host("demanding", lab.HostOptions{SSHD: []string{"AcceptEnv GREETING"}, Shell: `[ "$GREETING" = "a b" ] && [ -S "$SSH_AUTH_SOCK" ] || exit`})
	authorized := h.Dir + "/sshd/authorized_keys"
	l.WriteFile(authorized, l.ReadFile(authorized)+newKey(l, "rsa", "rsa", "")+newKey(l, "held", "ecdsa", "phrase")+newKey(l, "locked", "ed25519", "phrase"))
	newKey(l, "users", "ed25519", "")
	newKey(l, "certified", "ed25519", "")
	newKey(l, "stranger", "ed25519", "")
	keygen(l, "-s", l.Path("users"), "-I", "user", "-n", h.User, l.Path("certified.pub"))

	tools, socket := filepath.Dir(l.Tool("ssh")), l.Path("agent")
	l.Server("agent", func() error { _, err := os.Stat(socket); return err }, tools+"/ssh-agent", "-D", "-a", socket)
	l.WriteFile("unlocked", l.ReadFile("held"))
	keygen(l, "-p", "-P", "phrase", "-N", "", "-f", l.Path("unlocked"))
	add := l.Command(tools+"/ssh-add", l.Path("unlocked"))
	env := []string{"SSH_AUTH_SOCK=" + socket}
	add.Env = append(add.Env, env...)
	l.Exec(add).OK()

	// The names are unused loopback addresses, so that a fault here asks no name server.
	configured, bastion := l.Address(), l.Address()
	l.WriteFile("ansible.cfg", "")
	l.WriteFile("home/.ssh/config", "Include conf.d/*\nHost *\n  ControlMaster auto\n  SendEnv LANG\n")
	l.WriteFile("home/.ssh/conf.d/lab", fmt.Sprintf(`Host %s
  HostName %s
  Port %d
  IdentityFile %%d/../rsa
  IdentitiesOnly yes
  ProxyJump %s
Host %[4]s
  HostName %s
  Port %d
`, configured, h.Address, h.Port, bastion, jump.Address, jump.Port))
	key := func(name string) lab.Vars { return lab.Vars{"ansible_ssh_private_key_file": l.Path(name)} }
	bare := lab.Vars{"ansible_ssh_private_key_file": nil, "ansible_ssh_common_args": nil}
	closed, nobody := listen(t, l)
	_ = closed.Close()
	r := try(t, l, env,
		works(alias(h, "default-key", with(bare, sshArgs("-o IdentityAgent=none")))),
		works(alias(h, "rsa", key("rsa"))),
		works(alias(h, "certificate", key("certified"))),
		works(alias(h, "agent", with(key("stranger"), lab.Vars{"ansible_ssh_common_args": nil}))),
		works(alias(h, "locked-in-agent", key("held"))),
		works(alias(h, "passphrase", with(key("locked"), lab.Vars{"ansible_private_key_passphrase": "phrase"}))),
		works(alias(h, "inline-key", with(key("stranger"), lab.Vars{"ansible_private_key": l.ReadFile("rsa")}))),
		works(alias(h, "config", with(bare, lab.Vars{"ansible_host": configured, "ansible_port": nil, "ansible_user": nil}))),
		works(alias(h, "jump1", sshArgs("-J", bastion))),
		works(alias(h, "jump2", sshArgs("-o ProxyJump="+bastion))),
		works(alias(h, "two-jumps", sshArgs("-J", bastion+","+hop.User+"@"+hop.Endpoint()))),
		works(alias(h, "proxy-command", sshArgs(fmt.Sprintf(`-o ProxyCommand="%s -F /dev/null -i %s -o UserKnownHostsFile=%s -p %d -W %%h:%%p %s"`,
			l.Tool("ssh"), l.ClientKey, l.KnownHosts, hop.Port, hop.Address)))),
		works(alias(h, "algorithms", sshArgs("-c aes256-ctr -o MACs=hmac-sha2-512 -o KexAlgorithms=^ecdh-sha2-nistp256"))),
		works(alias(demanding, "environment-and-agent", sshArgs(`-A -o 'SetEnv GREETING="a b"'`))),
		fails(alias(demanding, "no-shell", nil), "did not run the command"),
		unreachable(alias(h, "identities-only", key("stranger")), "refused the login", "stranger"),
		unreachable(alias(h, "locked", key("locked")), "ssh-add"),
		unreachable(alias(h, "no-such-key", key("absent")), "absent: no such file"),
		unreachable(alias(h, "dead-jump", sshArgs("-J "+net.JoinHostPort(nobody["ansible_host"].(string), nobody["ansible_port"].(string)))), "jump host", "refused"),
		unreachable(alias(h, "dead-behind-jump", with(nobody, sshArgs("-J", bastion))), "cannot reach"),
		unreachable(alias(h, "dead-proxy", sshArgs(`-o ProxyCommand="sh -c 'echo no route >&2'"`)), "ProxyCommand", "no route"),
		fails(alias(h, "connection", lab.Vars{"ansible_connection": "community.docker.docker"}), "ansible_connection=community.docker.docker"),
		fails(alias(h, "su", lab.Vars{"ansible_become": true, "ansible_become_method": "su"}), "ansible_become_method=su"),
		fails(alias(h, "option", sshArgs("-o Tunnel=yes")), "Tunnel (from ansible_ssh_common_args)", "not supported"),
		fails(alias(h, "misspelt", lab.Vars{"ansible_ssh_extra_args": "-o ProxyJmup=x"}), "ProxyJmup (from ansible_ssh_extra_args)"),
		fails(alias(h, "flag", sshArgs("-t")), "flag -t"),
		fails(alias(h, "port", lab.Vars{"ansible_port": "ssh"}), "ansible_port"),
		fails(alias(h, "template", lab.Vars{"ansible_user": "{{ lookup('env', 'USER') }}"}), "variable ansible_user", "--via-ansible"),
	)
	if strings.Contains(r.Output, "PRIVATE KEY") {
		t.Error("a key was printed")
	}
	if logins := strings.Count(jump.Log(), "Accepted publickey"); logins != 2 {
		t.Errorf("the jump host had %d logins; want one for each of the two key files that hosts behind it name", logins)
	}
}

func TestSudoAndPasswords(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	const password = "it's s3cret $HOME"
	free := l.Host("free", lab.HostOptions{Sudo: true, NoPython: true, Shell: "echo Welcome; echo to this host >&2"})
	asks := l.Host("asks", lab.HostOptions{Sudo: true, SudoPassword: password, SSHD: []string{"PasswordAuthentication yes"}})
	noSFTP := l.Host("no-sftp", lab.HostOptions{Sudo: true, Shell: `case $SSH_ORIGINAL_COMMAND in */sftp-server*) exit 1; esac`})
	asNobody := func(name string) lab.Vars {
		dir := filepath.Dir(l.WriteFile(free.Dir+"/"+name+"/note", ""))
		if err := os.Chmod(dir, 0o777); err != nil {
			t.Fatal(err)
		}
		return lab.Vars{"ansible_become_user": "nobody", "pki_cache_dir": dir + "/cache"}
	}
	byPassword := with(sshArgs("-o PubkeyAuthentication=no"), lab.Vars{"ansible_password": password})
	r := try(t, l, nil,
		works(alias(free, "free", nil)),
		works(alias(free, "password-not-needed", lab.Vars{"ansible_become_password": password})),
		works(alias(asks, "asks", nil)),
		works(alias(asks, "ssh-password", byPassword)),
		works(alias(noSFTP, "no-sftp", nil)),
		works(alias(l.Host("root"), "already-root", lab.Vars{"ansible_become": true, "ansible_become_exe": "/no/sudo/here"})),
		works(alias(free, "other-user", asNobody("other-user"))),
		works(alias(free, "local-sudo", with(asNobody("local-sudo"), lab.Vars{"ansible_connection": "local"}))),
		fails(alias(asks, "no-password", lab.Vars{"ansible_become_password": nil}), "set ansible_become_password"),
		fails(alias(asks, "wrong-password", lab.Vars{"ansible_become_password": "s3cret?"}), "did not accept the password"),
		fails(alias(free, "no-such-user", lab.Vars{"ansible_become_user": "nobody-here"}), "cannot become nobody-here"),
		unreachable(alias(asks, "wrong-ssh-password", with(byPassword, lab.Vars{"ansible_password": "s3cret?"})), "refused the login"),
	)
	commands := strings.Join(append(asks.Commands(), free.Commands()...), "\n")
	if strings.Contains(r.Output+commands, "s3cret") {
		t.Error("a password is in the output or on a command line")
	}
	if !strings.Contains(commands, "/.certwright-upload-") || len(l.Snapshot(asks.Home).Files()) > 0 {
		t.Errorf("the binary did not go by SFTP, or was left behind: %v", l.Snapshot(asks.Home).Files())
	}
	if key, ok := l.Snapshot(asks.Dir + "/asks/pki")["server.key"]; !ok || key.UID != 0 {
		t.Errorf("server.key belongs to user %d, want root", key.UID)
	}
	for _, name := range []string{"other-user", "local-sudo"} {
		if l.Snapshot(free.Dir + "/" + name + "/pki")["server.key"].UID == 0 {
			t.Errorf("%s: root wrote the files", name)
		}
	}
}
