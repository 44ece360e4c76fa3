package custody_test

import (
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/test/lab"
)

func TestAgent(t *testing.T) {
	l := lab.New(t)
	agent := startAgent(l)
	login := lab.Vars{"pki_ssh_agent_socket": agent.socket}
	inHSM := agent.addToken()
	own := []string{agent.addKey("ed25519"), agent.addKey("ecdsa", "-b", "384")}

	c := newCluster(t, l, "etcd", login, signer(inHSM[0]), lab.Vars{"pki_ca_key_type": nil})
	c.Refused(c.job(noLogin), "SSH_AUTH_SOCK", "pki_ssh_agent_socket")
	c.Refused(c.job(signer("ssh-agent://SHA256:jrNq0Ea1nXkYc5Qm3hV8wZ2uTtL4oB7dPs9fGx6KiRA")), "not among its 4", "ssh-add")
	c.Site()
	c.verified()
	c.fails(rotate.CAs, c.job(), "needs a new one")
	for _, next := range append(inHSM[1:], own...) {
		contains(t, c.set(signer(next)).rotate(), "out of the ssh-agent")
	}
	c.fails(rotate.CAs, c.job(signer(inHSM[0])), "is or was the key of the CA")
	if keys := holding(l, c.CADir, "PRIVATE KEY"); len(keys) > 0 {
		t.Errorf("there are keys in %q", keys)
	}

	below := newCluster(t, l, "etcd", login, twoYears, lab.Vars{"pki_parent_signer": own[1], "pki_parent_cert": c.CADir + "/ca.crt"})
	below.Site()
	below.renews(c.CADir + "/ca.crt")

	t.Setenv("SSH_AUTH_SOCK", agent.socket)
	c.renew(noLogin)
	agent.Stop()
	c.Settled()
	c.fails(rotate.Renew, c.job(force), "the ssh-agent is down")
}

// An agent is OpenSSH's, with a SoftHSM token of its own in reach.
type agent struct {
	*lab.Process
	lab    *lab.Lab
	socket string
	env    []string
}

const pin = "1234"

func startAgent(l *lab.Lab) *agent {
	a := &agent{lab: l, socket: l.Path("agent.sock")}
	config := l.WriteFile("softhsm.conf", "directories.tokendir = "+filepath.Dir(l.WriteFile("tokens/.keep", ""))+"\n")
	askPIN := l.WriteFile("ask-pin", "#!/bin/sh\necho "+pin+"\n")
	l.Run("chmod", "+x", askPIN).OK()
	a.env = []string{"SOFTHSM2_CONF=" + config, "SSH_AUTH_SOCK=" + a.socket, "SSH_ASKPASS=" + askPIN, "SSH_ASKPASS_REQUIRE=force"}
	a.Process = l.Server("ssh-agent", func() error {
		conn, err := net.Dial("unix", a.socket)
		if err == nil {
			conn.Close()
		}
		return err
	}, "env", a.env[0], l.Tool("ssh-agent"), "-D", "-a", a.socket)
	return a
}

func (a *agent) command(program string, args ...string) *exec.Cmd {
	cmd := a.lab.Command(a.lab.Tool(program), args...)
	cmd.Env = append(cmd.Env, a.env...)
	return cmd
}

func (a *agent) run(program string, args ...string) string {
	return a.lab.Exec(a.command(program, args...)).OK().Output
}

func addresses(listing string) (all []string) {
	for _, fingerprint := range regexp.MustCompile(`SHA256:\S+`).FindAllString(listing, -1) {
		all = append(all, "ssh-agent://"+fingerprint)
	}
	return all
}

// addToken puts an RSA and a P-256 key in a token, has the agent load it, and returns their addresses.
func (a *agent) addToken() []string {
	a.run("softhsm2-util", "--init-token", "--free", "--label", "ca", "--pin", pin, "--so-pin", pin)
	for id, kind := range map[string][]string{"01": {"RSA"}, "02": {"EC", "-pkeyopt", "ec_paramgen_curve:P-256"}} {
		file := a.lab.Path("token-" + id)
		a.run("openssl", append([]string{"genpkey", "-out", file, "-algorithm"}, kind...)...)
		a.run("softhsm2-util", "--import", file, "--token", "ca", "--label", id, "--id", id, "--pin", pin)
	}
	a.run("ssh-add", "-s", filepath.Join(filepath.Dir(a.lab.Tool("softhsm2-util")), "../lib/softhsm/libsofthsm2.so"))
	return addresses(a.run("ssh-add", "-l"))
}

// addKey gives the agent a key of its own.
func (a *agent) addKey(kind string, flags ...string) string {
	file := a.lab.Path("key-" + kind)
	made := a.run("ssh-keygen", append([]string{"-t", kind, "-N", "", "-f", file}, flags...)...)
	a.run("ssh-add", file)
	return addresses(made)[0]
}
