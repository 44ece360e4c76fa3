// Package userconfig keeps one user's kubeconfig right. The user's key is made where the
// kubeconfig is and never leaves. The CA answers a wire.UserCert, in the same process
// (the module kubeconfig) or on another host (the playbook user_kubeconfig).
//
// It never drops other credentials than the user's own for this cluster: a merge goes
// around them where it can, and otherwise a copy is kept.
package userconfig

import (
	"crypto/x509"
	"errors"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/install"
)

// Issue has the CA judge the certificate that the file holds, gets a new one if need be, and writes the file.
func (f File) Issue(m wire.UserCert, ask func(*wire.UserCert) (*wire.UserAnswer, error)) (*Outcome, error) {
	f.User = m.User
	release, err := f.open()
	if err != nil {
		return nil, err
	}
	defer release()
	m.Dest = f.Dest
	// The first answer brings the names under which a merged file holds the user.
	a, err := ask(&m)
	if err != nil {
		return nil, err
	}
	f.name(a.Cluster)
	old, err := f.survey([]byte(a.Trust))
	if err != nil {
		return nil, err
	}
	if m.Cert, m.Key = old.cert, old.key; m.Cert != nil || m.Key != nil {
		if a, err = ask(&m); err != nil {
			return nil, err
		}
	}

	known := a.Known
	c := credentials{ca: []byte(a.Trust), cert: []byte(a.Cert), key: old.keyFile, reason: a.Reason, profile: a.Profile,
		known: func(cert *x509.Certificate) bool { return known && cert.Equal(old.cert.Cert()) }}
	if a.Reason != "" {
		c.cert = []byte(install.Pending)
	}
	if a.NewKey != "" {
		c.key = []byte(install.Pending)
	}
	// Nothing is signed for a file that cannot be written.
	o, err := f.plan(old, c)
	if err == nil && a.Reason != "" && !f.Check {
		if c.cert, c.key, err = signed(m, a.NewKey, old.keyFile, ask); err == nil {
			o, err = f.plan(old, c)
		}
	}
	if err != nil {
		return nil, err
	}
	o.Warnings = append(a.Warnings, o.Warnings...)
	return o, f.save(o)
}

// signed returns a new certificate with the file of its key, which is new too if it has a type.
func signed(m wire.UserCert, newKey pki.KeyType, keyFile []byte, ask func(*wire.UserCert) (*wire.UserAnswer, error)) (_, _ []byte, err error) {
	key, err := pki.ParseKey(keyFile, "")
	if newKey != "" {
		if key, err = pki.GenerateKey(newKey); err == nil {
			keyFile, err = pki.EncodeKey(key)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	csr, err := pki.NewCSR(key, m.User, "")
	if err != nil {
		return nil, nil, err
	}
	m.CSR = string(csr)
	a, err := ask(&m)
	if err != nil {
		return nil, nil, err
	}
	if certs, err := pki.ParseCerts([]byte(a.Cert)); err != nil || !pki.SameKey(certs[0].PublicKey, key.Public()) {
		return nil, nil, errors.New("the CA gave no certificate for the new key; run again")
	}
	return []byte(a.Cert), keyFile, nil
}
