package keys

import (
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
)

var engineAddress = lazy.Regexp(`^vault-pki://(` + vaultPath + `)/?$`)

// IsEngine reports whether the address is that of Vault's PKI engine. It has a key and a
// certificate of its own, and so is no place for a CA's key, but a parent.
func IsEngine(address string) bool { return engineAddress().MatchString(address) }

// Certify has the PKI engine sign a CA's request, and returns the certificate and its chain. It never gets
// a leaf's request, from which it would take the names. keyID is nil unless it must stay as it is.
func (v *Vault) Certify(address string, request, keyID []byte, validFor time.Duration) ([]*x509.Certificate, error) {
	csr, err := pki.ParseCSR(request)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Certificate string   `json:"certificate"`
		Issuer      string   `json:"issuing_ca"`
		Chain       []string `json:"ca_chain"`
	}
	_, err = v.call(engineAddress().ReplaceAllString(address, "$1/root/sign-intermediate"), map[string]any{
		"csr": string(request), "use_csr_values": true, "common_name": csr.Subject.CommonName, "exclude_cn_from_sans": true,
		"skid": hex.EncodeToString(keyID), "ttl": int64(validFor / time.Second),
	}, &answer)
	if err != nil {
		return nil, err
	}
	certs, err := pki.ParseCerts([]byte(strings.Join(append([]string{answer.Certificate, answer.Issuer}, answer.Chain...), "\n")))
	if err != nil {
		return nil, fmt.Errorf("cannot use Vault's answer: %w; check that the mount is a PKI engine", err)
	}
	return certs, nil
}
