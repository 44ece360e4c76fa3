package keys

import (
	"cmp"
	"crypto"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
)

// sshAgent has keys that someone else has made, and is the way to HSMs and smart cards: OpenSSH's
// agent loads PKCS#11 modules, which a static binary cannot.
type sshAgent struct{ socket string }

const (
	agentScheme = "ssh-agent://"
	// agentTimeout leaves time to touch a token.
	agentTimeout = 30 * time.Second
	// agentMaxMessage is just below the size at which OpenSSH's agent hangs up.
	agentMaxMessage = 254 << 10
)

var agentAddress = lazy.Regexp(`^` + agentScheme + `SHA256:[A-Za-z0-9+/]{43}$`)

func (sshAgent) Form() string { return agentScheme + "SHA256:FINGERPRINT" }

func (sshAgent) Fits(address string) bool { return agentAddress().MatchString(address) }

// Make takes the key that the user has named.
func (a sshAgent) Make(o Order) (pin *Pin, err error) {
	err = a.with(o.Address, func(_ agent.ExtendedAgent, key ssh.PublicKey) error {
		plain, ok := key.(ssh.CryptoPublicKey)
		if !ok || strings.HasPrefix(key.Type(), "sk-") {
			return fmt.Errorf("a key of the type %s cannot sign X.509 certificates; use an RSA, ECDSA or Ed25519 key", key.Type())
		}
		pin = &Pin{Address: o.Address, Public: plain.CryptoPublicKey()}
		return nil
	})
	return pin, err
}

func (a sshAgent) Find(address string, public crypto.PublicKey) (*Pin, error) {
	pin, err := a.Make(Order{Address: address})
	if err != nil || !pki.SameKey(pin.Public, public) {
		return nil, err
	}
	return pin, nil
}

func (a sshAgent) Sign(pin *Pin, message []byte, hash crypto.Hash) (signature []byte, err error) {
	if len(message) > agentMaxMessage {
		return nil, fmt.Errorf("an ssh-agent signs at most %d bytes, and this has %d; replace the CA with the rotate_ca playbook instead of revoking so much", agentMaxMessage, len(message))
	}
	err = a.with(pin.Address, func(client agent.ExtendedAgent, key ssh.PublicKey) error {
		// For ECDSA, SSH and X.509 choose the same hash by the curve.
		var flags agent.SignatureFlags
		if key.Type() == ssh.KeyAlgoRSA {
			flags = map[crypto.Hash]agent.SignatureFlags{crypto.SHA256: agent.SignatureFlagRsaSha256, crypto.SHA512: agent.SignatureFlagRsaSha512}[hash]
		}
		signed, err := client.SignWithFlags(key, message, flags)
		if err != nil {
			return fmt.Errorf("the ssh-agent refuses to sign (%w); check that the token is there and unlocked, and that the key needs no confirmation", err)
		}
		if signature = signed.Blob; !strings.HasPrefix(key.Type(), "ecdsa-") {
			return nil
		}
		var numbers struct{ R, S *big.Int }
		if err = ssh.Unmarshal(signed.Blob, &numbers); err == nil {
			signature, err = asn1.Marshal(numbers)
		}
		return err
	})
	return signature, err
}

func (sshAgent) Retire(pin, _ *Pin) string {
	return "take the key " + strings.TrimPrefix(pin.Address, agentScheme) + " out of the ssh-agent, and delete it on its token or disk"
}

// with calls do with the agent's key of that address.
func (a sshAgent) with(address string, do func(agent.ExtendedAgent, ssh.PublicKey) error) error {
	socket := cmp.Or(a.socket, os.Getenv("SSH_AUTH_SOCK"))
	if socket == "" {
		return errors.New("the CA host has no SSH_AUTH_SOCK; give the agent's socket as pki_ssh_agent_socket")
	}
	conn, err := net.DialTimeout("unix", socket, agentTimeout)
	if err != nil {
		return fmt.Errorf("the ssh-agent is down: %w; start it, or correct pki_ssh_agent_socket", err)
	}
	defer conn.Close()
	deadline := time.Now().Add(agentTimeout)
	if err = conn.SetDeadline(deadline); err == nil {
		err = withKey(agent.NewClient(conn), strings.TrimPrefix(address, agentScheme), do)
	}
	if err != nil && time.Now().After(deadline) {
		return fmt.Errorf("the ssh-agent is too slow: it gave no answer in %s; check whether it waits for a touch or a PIN", agentTimeout)
	}
	return err
}

func withKey(client agent.ExtendedAgent, fingerprint string, do func(agent.ExtendedAgent, ssh.PublicKey) error) error {
	listed, err := client.List()
	if err != nil {
		return fmt.Errorf("the ssh-agent does not list its keys: %w; check that the socket is an agent's", err)
	}
	for _, entry := range listed {
		if key, err := ssh.ParsePublicKey(entry.Blob); err == nil && ssh.FingerprintSHA256(key) == fingerprint {
			return do(client, key)
		}
	}
	return fmt.Errorf("the ssh-agent is locked, or this key is not among its %d; add it with ssh-add (-s MODULE for a token), and compare with ssh-add -l", len(listed))
}
