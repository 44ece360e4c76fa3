package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// login says how to authenticate to a server.
type login struct {
	secrets
	methods, algorithms []string
	keyFiles, certFiles []string
	// namedKeys is false if keyFiles are only ssh's defaults, whose absence is no news.
	namedKeys                    bool
	agentSocket                  string
	identitiesOnly, forwardAgent bool
}

func newLogin(x *expander, s secrets) login {
	l := login{
		secrets:        s,
		algorithms:     x.algorithms("pubkeyacceptedalgorithms", ssh.SupportedAlgorithms().PublicKeyAuths, ssh.InsecureAlgorithms().PublicKeyAuths),
		keyFiles:       x.paths("identityfile", "~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"),
		certFiles:      x.paths("certificatefile"),
		namedKeys:      x.Get("identityfile").Name != "",
		identitiesOnly: x.flag("identitiesonly", false),
		forwardAgent:   x.flag("forwardagent", false),
	}
	switch socket := x.Get("identityagent").Value(); {
	case socket == "" || socket == "SSH_AUTH_SOCK":
		l.agentSocket = os.Getenv("SSH_AUTH_SOCK")
	case socket[0] == '$':
		l.agentSocket = os.ExpandEnv(socket)
	case socket != "none":
		l.agentSocket = x.paths("identityagent")[0]
	}
	enabled := map[string]bool{
		"publickey":            x.flag("pubkeyauthentication", true),
		"keyboard-interactive": x.flag("kbdinteractiveauthentication", true) && s.password != "",
		"password":             x.flag("passwordauthentication", true) && s.password != "",
	}
	preferred := x.Get("preferredauthentications")
	order := strings.Split(cmp.Or(preferred.Value(), "publickey,password,keyboard-interactive"), ",")
	if l.methods = slices.DeleteFunc(order, func(m string) bool { return !enabled[m] }); len(l.methods) == 0 {
		if preferred.Name == "" {
			preferred = x.Get("pubkeyauthentication")
		}
		x.fail(preferred, "leaves no way to log in; the direct transport has publickey, and password with ansible_password")
	}
	return l
}

// agent returns the keys of an SSH agent, which all hosts share one connection to.
func (t *Transport) agent(socket string) ([]ssh.Signer, error) {
	return t.agents.get(socket, func() ([]ssh.Signer, error) {
		conn, err := new(net.Dialer).DialContext(t.life, "unix", socket)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(t.life, func() { _ = conn.Close() })
		// A forwarded agent whose other end is gone accepts and never answers.
		hung := time.AfterFunc(defaultConnectTimeout, func() { _ = conn.Close() })
		defer hung.Stop()
		return agent.NewClient(conn).Signers()
	})
}

// authMethods also returns notes on what was tried, for the message if all is refused.
func (t *Transport) authMethods(l *login) (methods []ssh.AuthMethod, notes []string) {
	for _, method := range l.methods {
		switch method {
		case "publickey":
			var signers []ssh.Signer
			signers, notes = t.signers(l)
			methods = append(methods, ssh.PublicKeys(signers...))
		case "password":
			methods = append(methods, ssh.Password(l.password))
		default:
			methods = append(methods, ssh.KeyboardInteractive(func(_, _ string, questions []string, echo []bool) ([]string, error) {
				if len(questions) > 1 || slices.Contains(echo, true) {
					return nil, errors.New("the server asks for more than a password")
				}
				return slices.Repeat([]string{l.password}, len(questions)), nil
			}))
		}
	}
	if l.password != "" {
		notes = append(notes, "ansible_password")
	}
	return methods, notes
}

// signers puts keys that were named before the agent's others, since a server allows
// few attempts.
func (t *Transport) signers(l *login) (signers []ssh.Signer, notes []string) {
	var held []ssh.Signer
	if l.agentSocket != "" {
		var err error
		if held, err = t.agent(l.agentSocket); err != nil {
			notes = append(notes, "no agent: "+err.Error())
		} else {
			notes = append(notes, fmt.Sprintf("an agent with %d keys", len(held)))
		}
	}
	add := func(what string, signer ssh.Signer, err error) {
		if err != nil {
			notes = append(notes, what+": "+err.Error())
			return
		}
		notes = append(notes, what)
		signers = append(signers, t.withCertificates(signer, append([]string{what + "-cert.pub"}, l.certFiles...))...)
	}
	if l.key != "" {
		signer, err := t.keys.get(l.key+"\x00"+l.passphrase, func() (ssh.Signer, error) { return parseKey([]byte(l.key), l.passphrase) })
		add("ansible_private_key", signer, err)
	}
	for _, path := range l.keyFiles {
		if signer, err := t.keyFile(path, l.passphrase, held); l.namedKeys || !errors.Is(err, os.ErrNotExist) {
			add(path, signer, err)
		}
	}
	if !l.identitiesOnly {
		for _, signer := range held {
			signers = append(signers, t.withCertificates(signer, l.certFiles)...)
		}
	}
	return restrict(signers, l.algorithms), notes
}

func parseKey(pem []byte, passphrase string) (ssh.Signer, error) {
	signer, err := ssh.ParsePrivateKey(pem)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked && passphrase != "" {
		return ssh.ParsePrivateKeyWithPassphrase(pem, []byte(passphrase))
	}
	return signer, err
}

// keyFile returns the key in a file or, if that cannot be opened (it is encrypted, on a
// token, or only the public half), the agent's copy.
func (t *Transport) keyFile(path, passphrase string, held []ssh.Signer) (ssh.Signer, error) {
	signer, err := t.keys.get(path+"\x00"+passphrase, func() (ssh.Signer, error) {
		pem, err := os.ReadFile(path)
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		return parseKey(pem, passphrase)
	})
	if err == nil {
		return signer, nil
	}
	public := t.publicKey(strings.TrimSuffix(path, ".pub") + ".pub")
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		err = errors.New("it has a passphrase, so load it with ssh-add")
		if locked.PublicKey != nil {
			public = locked.PublicKey
		}
	}
	for _, signer := range held {
		if public != nil && sameKey(signer.PublicKey(), public) {
			return signer, nil
		}
	}
	return nil, err
}

// publicKey returns the key or certificate in a file, or nil.
func (t *Transport) publicKey(path string) ssh.PublicKey {
	key, _ := t.publicKeys.get(path, func() (ssh.PublicKey, error) {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey(text)
		return key, err
	})
	return key
}

func (t *Transport) withCertificates(signer ssh.Signer, paths []string) (signers []ssh.Signer) {
	for _, path := range paths {
		if cert, ok := t.publicKey(path).(*ssh.Certificate); ok {
			if certified, err := ssh.NewCertSigner(cert, signer); err == nil {
				signers = append(signers, certified)
			}
		}
	}
	return append(signers, signer)
}

// restrict drops repeated keys and applies PubkeyAcceptedAlgorithms.
func restrict(signers []ssh.Signer, accepted []string) (kept []ssh.Signer) {
	for _, signer := range signers {
		key := signer.PublicKey()
		if slices.ContainsFunc(kept, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), key) }) {
			continue
		}
		if cert, ok := key.(*ssh.Certificate); ok {
			key = cert.Key
		}
		usable := slices.DeleteFunc(signatureAlgorithms(key.Type()), func(a string) bool { return !slices.Contains(accepted, a) })
		if flexible, ok := signer.(ssh.AlgorithmSigner); ok {
			if limited, err := ssh.NewSignerWithAlgorithms(flexible, usable); err == nil {
				kept = append(kept, limited)
			}
		} else if len(usable) > 0 {
			kept = append(kept, signer)
		}
	}
	return kept
}
