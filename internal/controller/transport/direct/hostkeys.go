package direct

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/rsa"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/crypto/ssh"

	"github.com/certwright/certwright/internal/controller/transport/sshconfig"
	"github.com/certwright/certwright/internal/core/textfile"
)

// trust says how a server's key is checked.
type trust struct {
	// name is the server's name in known_hosts, and principal its name in a certificate.
	name, principal          string
	files                    []string
	algorithms, caAlgorithms []string
	minRSABits               int
	// lenient is the option, if any, that asks to accept unknown keys.
	lenient sshconfig.Option
}

func newTrust(x *expander) trust {
	e, alias := x.endpoint, strings.ToLower(x.Get("hostkeyalias").Value())
	standard, legacy := ssh.SupportedAlgorithms(), ssh.InsecureAlgorithms()
	t := trust{
		name: cmp.Or(alias, e.host), principal: cmp.Or(alias, e.host),
		files: slices.Concat(
			x.paths("userknownhostsfile", "~/.ssh/known_hosts", "~/.ssh/known_hosts2"),
			x.paths("globalknownhostsfile", "/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2")),
		algorithms:   x.algorithms("hostkeyalgorithms", standard.HostKeys, legacy.HostKeys),
		caAlgorithms: x.algorithms("casignaturealgorithms", standard.PublicKeyAuths, legacy.PublicKeyAuths),
		minRSABits:   x.number("requiredrsasize", 1024, 1024, 1<<16),
	}
	if alias == "" && e.port != 22 {
		t.name = fmt.Sprintf("[%s]:%d", e.host, e.port)
	}
	if o := x.Get("stricthostkeychecking"); slices.Contains([]string{"no", "off", "false", "accept-new"}, strings.ToLower(o.Value())) {
		t.lenient = o
	}
	return t
}

// A knownKey is a line of known_hosts.
//
// The knownhosts package is not used because it rejects a whole file for one line that
// ssh would skip, and does not match "@cert-authority *" on other ports than 22.
type knownKey struct {
	marker     string
	patterns   []string
	salt, hash []byte
	key        ssh.PublicKey
	file       string
	line       int
}

func readKnownHosts(path string) ([]knownKey, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the known host keys: %w", err)
	}
	var known []knownKey
	for i, line := range strings.Split(textfile.Decode(text), "\n") {
		// The parser allows a comment of only one word, so it gets none.
		fields, want := strings.Fields(line), 3
		if len(fields) > 0 && fields[0][0] == '@' {
			want++
		}
		marker, hosts, key, _, _, err := ssh.ParseKnownHosts([]byte(strings.Join(fields[:min(want, len(fields))], " ")))
		if err != nil {
			continue
		}
		k := knownKey{marker: marker, key: key, file: path, line: i + 1}
		if parts := strings.Split(hosts[0], "|"); len(parts) == 4 && parts[1] == "1" {
			k.salt, _ = base64.StdEncoding.DecodeString(parts[2])
			k.hash, _ = base64.StdEncoding.DecodeString(parts[3])
		} else {
			k.patterns = strings.Split(strings.ToLower(strings.Join(hosts, ",")), ",")
		}
		known = append(known, k)
	}
	return known, nil
}

func (k *knownKey) isFor(name string) bool {
	if k.patterns != nil {
		return sshconfig.Match(k.patterns, name)
	}
	mac := hmac.New(sha1.New, k.salt)
	mac.Write([]byte(name))
	return hmac.Equal(mac.Sum(nil), k.hash)
}

// A verifier checks one server's key.
type verifier struct {
	*endpoint
	known []knownKey
	// fallback holds the entries without the port, which ssh accepts if none has it.
	fallback []knownKey
}

func (t *Transport) verifier(e *endpoint) (*verifier, error) {
	v := &verifier{endpoint: e}
	for _, path := range e.trust.files {
		keys, err := t.knownHosts.get(path, func() ([]knownKey, error) { return readKnownHosts(path) })
		if err != nil {
			return nil, err
		}
		for i := range keys {
			if k := &keys[i]; k.isFor(e.trust.name) {
				v.known = append(v.known, *k)
			} else if e.trust.name != e.trust.principal && k.isFor(e.trust.principal) {
				v.fallback = append(v.fallback, *k)
			}
		}
	}
	return v, nil
}

// hostKeyAlgorithms puts first what can be checked. A server has several keys, and
// would otherwise show one that known_hosts lacks.
func (v *verifier) hostKeyAlgorithms() []string {
	entries := slices.Concat(v.known, v.fallback)
	rank := func(algorithm string) int {
		isCert := strings.Contains(algorithm, "-cert-")
		for i, k := range entries {
			if isCert && k.marker == "cert-authority" || k.marker == "" && slices.Contains(signatureAlgorithms(k.key.Type()), algorithm) {
				return i
			}
		}
		return len(entries)
	}
	return slices.SortedStableFunc(slices.Values(v.trust.algorithms), func(a, b string) int { return rank(a) - rank(b) })
}

func signatureAlgorithms(keyType string) []string {
	if keyType == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	}
	return []string{keyType}
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

func find(entries []knownKey, marker string, key ssh.PublicKey) *knownKey {
	for i, k := range entries {
		if k.marker == marker && (key == nil || sameKey(k.key, key)) {
			return &entries[i]
		}
	}
	return nil
}

func (v *verifier) check(key ssh.PublicKey) error {
	all, name := slices.Concat(v.known, v.fallback), v.trust.name
	cert, _ := key.(*ssh.Certificate)
	involved := []ssh.PublicKey{key}
	if cert != nil {
		key = cert.Key
		involved = append(involved, key, cert.SignatureKey)
	}
	for _, shown := range involved {
		if k := find(all, "revoked", shown); k != nil {
			return fmt.Errorf("the host key of %s is revoked at %s:%d; give the host a new key", name, k.file, k.line)
		}
	}
	if plain, ok := key.(ssh.CryptoPublicKey); ok {
		if r, ok := plain.CryptoPublicKey().(*rsa.PublicKey); ok && r.N.BitLen() < v.trust.minRSABits {
			return fmt.Errorf("the host key of %s has %d bits, fewer than RequiredRSASize; give the host a new key", name, r.N.BitLen())
		}
	}
	old := find(v.known, "", nil)
	if find(v.known, "", key) != nil || old == nil && find(v.fallback, "", key) != nil {
		return nil
	}
	if cert != nil && find(all, "cert-authority", cert.SignatureKey) != nil {
		return v.checkCertificate(cert)
	}
	shown := key.Type() + " " + ssh.FingerprintSHA256(key)
	if old != nil {
		return fmt.Errorf("the host key of %s has changed: it shows %s, which is not the key at %s:%d. "+
			"If the host was reinstalled, run \"ssh-keygen -R %s -f %s\", then %s",
			name, shown, old.file, old.line, shellescape.Quote(name), shellescape.Quote(old.file), v.howToAdd())
	}
	return fmt.Errorf("the host key of %s (%s) is not in known_hosts; check that fingerprint, then %s", name, shown, v.howToAdd())
}

func (v *verifier) checkCertificate(cert *ssh.Certificate) error {
	err := new(ssh.CertChecker).CheckCert(v.trust.principal, cert)
	if cert.CertType != ssh.HostCert {
		err = errors.New("it is a user certificate")
	} else if !slices.Contains(v.trust.caAlgorithms, cert.Signature.Format) {
		err = fmt.Errorf("CASignatureAlgorithms does not allow %s", cert.Signature.Format)
	}
	if err != nil {
		return fmt.Errorf("the host certificate of %s is not valid (%w); sign its host key again", v.trust.name, err)
	}
	return nil
}

func (v *verifier) howToAdd() string {
	advice := "name a file that holds it with -o UserKnownHostsFile"
	if files := v.trust.files; len(files) > 0 && files[0] != os.DevNull {
		advice = fmt.Sprintf("add it with \"ssh-keyscan -p %d %s >> %s\" or by logging in once with ssh", v.port, v.host, shellescape.Quote(files[0]))
	}
	if o := v.trust.lenient; o.Name != "" {
		advice += fmt.Sprintf(". %s=%s (from %s) is refused: the direct transport always checks host keys", o.Name, o.Value(), o.Origin)
	}
	return advice
}
