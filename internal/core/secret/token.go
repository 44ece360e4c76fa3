package secret

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
)

const maxToken = 4096

var (
	bootstrapToken = lazy.Regexp(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	// wrappedToken is what "openssl rand -base64 64" prints, which k3s-ansible's sample suggests.
	wrappedToken  = lazy.Regexp(`^([A-Za-z0-9+/]{64}\n|[A-Za-z0-9+/]{76}\n)+[A-Za-z0-9+/=]+$`)
	cutShortToken = lazy.Regexp(`^K10([0-9a-f]{16}|[0-9a-f]*(:|$))`)
)

// ParseToken returns the password in a token, which is either a bare password or
// K10<hash>::<user>:<password>.
func ParseToken(token string) (string, error) {
	// A token that is read from a file may bring that file's byte-order mark.
	password := strings.TrimSpace(strings.NewReplacer("\ufeff", "", "\r\n", "\n").Replace(token))
	if password == "" {
		return "", nil
	}
	if _, credentials, ok := strings.Cut(password, "::"); ok && strings.HasPrefix(password, "K10") {
		_, password, ok = strings.Cut(credentials, ":")
		if !ok {
			password = credentials
		}
		if password == "" || (!ok && !bootstrapToken().MatchString(password)) {
			return "", errors.New("a K10 token must end in ::user:password; copy the whole line of the server's token file")
		}
	} else if cutShortToken().MatchString(password) {
		return "", errors.New("the K10 token is cut short; copy the whole line of the server's token file")
	}
	switch {
	case len(password) > maxToken:
		return "", fmt.Errorf("it is longer than %d characters; give the token, not a file's content", maxToken)
	case strings.ContainsFunc(password, unicode.IsControl) && !wrappedToken().MatchString(password):
		return "", errors.New("it holds a line break or another control character; give one line")
	case strings.Contains(password, "{{") && strings.Contains(password, "}}"):
		return "", errors.New("it is a template that was not filled in; define the variable that it names")
	case bootstrapToken().MatchString(password):
		return "", errors.New("it has the shape of a bootstrap token (6 characters, a dot, 16 characters), which cannot be a password; choose another")
	}
	return password, nil
}

// JoinToken returns the K10 token that pins the server CA's file and carries a password from passwd.
func JoinToken(f Format, passwd, serverCA []byte) ([]byte, error) {
	p, err := ReadPasswords(passwd)
	if err != nil {
		return nil, err
	}
	user, password := serverUser, p.Server
	if f == AgentToken {
		user, password = nodeUser, p.Node
	}
	return fmt.Appendf(nil, "%s::%s:%s\n", Pin(serverCA), user, password), nil
}

// Pin returns the start of a token, which names the server CA's file.
func Pin(serverCA []byte) string { return fmt.Sprintf("K10%x", sha256.Sum256(pinned(serverCA))) }

// pinned returns the bytes that k3s hashes: the root's DER if the file holds a chain
// that ends in one, and otherwise the file as it is.
func pinned(file []byte) []byte {
	certs, err := pki.ParseCerts(file)
	if err != nil || len(certs) == 1 {
		return file
	}
	roots, intermediates := x509.NewCertPool(), x509.NewCertPool()
	for _, c := range certs[1:] {
		if len(c.AuthorityKeyId) == 0 || bytes.Equal(c.AuthorityKeyId, c.SubjectKeyId) {
			roots.AddCert(c)
		} else {
			intermediates.AddCert(c)
		}
	}
	chains, err := certs[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	if err != nil {
		return file
	}
	return chains[0][len(chains[0])-1].Raw
}
