package sign

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// Engine returns Vault's PKI engine as a parent. above completes the chain where Vault does not have the root.
func Engine(remotes *keys.Remotes, address string, above plan.Certs, now time.Time) (p Parent, err error) {
	if !remotes.Rehearse {
		return Parent{engine: &engine{remotes.Vault, address, above}}, nil
	}
	sample, err := pki.GenerateKey(pki.ECDSAP256)
	if err == nil {
		p.CA, err = pki.NewCA(address, sample, 100*pki.Year, nil, now)
	}
	return p, err
}

type engine struct {
	vault   *keys.Vault
	address string
	above   plan.Certs
}

// certify returns a new CA or, with old, a renewed one.
func (e *engine) certify(name pkix.Name, key crypto.Signer, old *x509.Certificate, validFor time.Duration, now time.Time) (ca *pki.CA, err error) {
	request, err := pki.NewCARequest(key, name, old)
	if err != nil {
		return nil, err
	}
	var keyID []byte
	if old != nil {
		keyID = old.SubjectKeyId
	}
	answers, err := e.vault.Certify(e.address, request, keyID, validFor)
	if err == nil {
		ca, err = Accept(slices.Concat(answers, e.above), key, old, now)
	}
	switch {
	case err != nil:
	case ca == nil:
		err = errors.New("its answer has no certificate for the key; check that the mount is a PKI engine")
	// Vault cuts a lifetime to the mount's limit with only a warning. An hour allows for the two clocks.
	case ca.Cert.NotAfter.Add(time.Hour).Before(now.Add(validFor)) && (len(ca.Chain) == 0 || ca.Cert.NotAfter.Add(time.Hour).Before(ca.Chain[0].NotAfter)):
		err = fmt.Errorf("it cut the CA's life short, to end on %s; raise the mount's limit (vault secrets tune -max-lease-ttl=%dh), or lower pki_ca_valid_for",
			ca.Cert.NotAfter.UTC().Format(time.DateOnly), int(validFor.Hours())+1)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.address, err)
	}
	return ca, nil
}
