package userconfig

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Paths are files that the user already has.
type Paths struct{ CA, Cert, Key string }

// Assemble writes the file from existing credentials. The passphrase opens their key.
func (f File) Assemble(p Paths, passphrase string) (*Outcome, error) {
	if !f.Embed {
		// kubectl reads the file itself, and cannot ask for a passphrase.
		passphrase = ""
	}
	cas, caErr := load(&p.CA, pki.ParseCerts)
	certs, certErr := load(&p.Cert, pki.ParseCerts)
	key, keyErr := load(&p.Key, func(data []byte) (crypto.Signer, error) { return pki.ParseKey(data, passphrase) })
	if err := cmp.Or(caErr, certErr, keyErr); err != nil {
		return nil, err
	}
	own := slices.IndexFunc(certs, func(cert *x509.Certificate) bool { return pki.SameKey(cert.PublicKey, key.Public()) })
	if own < 0 {
		return nil, fmt.Errorf("the key %s does not belong to the certificate %s; give a pair", p.Key, p.Cert)
	}
	keyData, err := pki.EncodeKey(key)
	if err != nil {
		return nil, err
	}
	// TLS wants the key's own certificate first.
	leaf, chain := certs[own], slices.Concat(certs[own:own+1], certs[:own], certs[own+1:])
	switch {
	case f.Now.After(leaf.NotAfter):
		return nil, fmt.Errorf("%s expired on %s, so the API server would refuse it; renew it first", p.Cert, leaf.NotAfter.UTC().Format(time.DateOnly))
	case pki.UsageOf(leaf)&pki.ClientAuth == 0:
		return nil, fmt.Errorf("%s is not for client authentication, so the API server would refuse it; give a client's certificate", p.Cert)
	case leaf.IsCA && (leaf.KeyUsage&x509.KeyUsageCertSign != 0 || plan.Certs(cas).HasKey(leaf)):
		return nil, fmt.Errorf("%s is a CA's certificate, and its key belongs in no kubeconfig; give a client's pair, or issue one with ca_path", p.Cert)
	}
	f.User = cmp.Or(f.User, leaf.Subject.CommonName, "default")
	f.name("")
	release, err := f.open()
	if err != nil {
		return nil, err
	}
	defer release()
	c := credentials{ca: pki.EncodeCerts(cas...), cert: pki.EncodeCerts(chain...), key: keyData, paths: &p, known: func(old *x509.Certificate) bool {
		return bytes.Equal(old.RawSubject, leaf.RawSubject) && bytes.Equal(old.RawIssuer, leaf.RawIssuer) && bytes.Equal(old.AuthorityKeyId, leaf.AuthorityKeyId)
	}}
	old, err := f.survey(c.ca)
	if err != nil {
		return nil, err
	}
	o, err := f.plan(old, c)
	if err != nil {
		return nil, err
	}
	return o, f.save(o)
}

// load makes path absolute, as a kubeconfig needs it, and parses the file.
func load[T any](path *string, parse func([]byte) (T, error)) (v T, err error) {
	var data []byte
	if *path, err = filepath.Abs(*path); err == nil {
		data, _, err = disk.Read(*path, kubeconfig.MaxSize)
	}
	if err == nil {
		v, err = parse(data)
	}
	if err != nil {
		err = fmt.Errorf("cannot use %s: %w", *path, err)
	}
	return v, err
}
