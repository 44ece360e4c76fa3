// Package userconfig keeps one user's kubeconfig right. The user's key is made where the
// kubeconfig is and never leaves. The CA answers a wire.UserCert, in the same process
// (the module kubeconfig) or on another host (the playbook user_kubeconfig).
//
// It never drops other credentials than the user's own for this cluster: a merge goes
// around them where it can, and otherwise a copy is kept.
package userconfig

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
)

// Issue has the CA judge the certificate that the file holds, gets a new one if need be, and writes the file.
func (f File) Issue(m wire.UserCert, ask func(*wire.UserCert) (*wire.UserAnswer, error)) (*Outcome, error) {
	f.User = m.User
	request, err := f.request()
	if err != nil {
		return nil, err
	}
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
	if request != nil {
		// An edit would leave another key in the file.
		old.editable = old.editable && old.keyFile == nil
		old.key, old.keyFile = &plan.File{KeyID: pki.KeyID(request.PublicKey), KeyType: pki.TypeOf(request.PublicKey)}, nil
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
	if a.NewKey != "" && request == nil {
		c.key = []byte(install.Pending)
	}
	// Nothing is signed for a file that cannot be written.
	o, err := f.plan(old, c)
	if err == nil && a.Reason != "" && !f.Check {
		if request == nil {
			request, c.key, err = ownRequest(m.User, a.NewKey, old.keyFile)
		}
		if err == nil {
			c.cert, err = signed(m, request, ask)
		}
		if err == nil {
			o, err = f.plan(old, c)
		}
	}
	if err != nil {
		return nil, err
	}
	o.Warnings = append(a.Warnings, o.Warnings...)
	return o, f.save(o)
}

func (f File) request() (*x509.CertificateRequest, error) {
	if f.CSR == "" {
		return nil, nil
	}
	request, err := load(&f.CSR, pki.ParseCSR)
	if err != nil {
		return nil, fmt.Errorf("%w; give a certificate request, as \"openssl req -new\" makes one", err)
	}
	return request, nil
}

// ownRequest returns a request with the file of its key, which is new if it has a type.
func ownRequest(user string, newKey pki.KeyType, keyFile []byte) (*x509.CertificateRequest, []byte, error) {
	key, err := pki.ParseKey(keyFile, "")
	if newKey != "" {
		if key, err = pki.GenerateKey(newKey); err == nil {
			keyFile, err = pki.EncodeKey(key)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	csr, err := pki.NewCSR(key, user, "")
	if err != nil {
		return nil, nil, err
	}
	request, err := pki.ParseCSR(csr)
	return request, keyFile, err
}

// signed returns a new certificate for the request's key.
func signed(m wire.UserCert, request *x509.CertificateRequest, ask func(*wire.UserCert) (*wire.UserAnswer, error)) ([]byte, error) {
	m.CSR = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request.Raw}))
	a, err := ask(&m)
	if err != nil {
		return nil, err
	}
	if certs, err := pki.ParseCerts([]byte(a.Cert)); err != nil || !pki.SameKey(certs[0].PublicKey, request.PublicKey) {
		return nil, errors.New("the CA gave no certificate for the new key; run again")
	}
	return []byte(a.Cert), nil
}

// Withdraw has revoke deal with the user's certificates, and then, with remove, takes away
// each context whose certificate revoke's answer owns. The file goes with its last context.
func (f File) Withdraw(remove bool, revoke func(dest string) (owns func(*x509.Certificate) bool, err error)) (*Outcome, error) {
	release, err := f.open()
	if err != nil {
		return nil, err
	}
	defer release()
	o := &Outcome{Dest: f.Dest}
	owns, err := revoke(f.Dest)
	if err != nil || !remove || !disk.Exists(f.Dest) {
		return o, err
	}
	data, _, err := disk.Read(f.Dest, kubeconfig.MaxSize)
	all, parseErr := kubeconfig.ParseAll(data)
	var gone []string
	for _, c := range all {
		if cert := f.leaf(c.Cert); err == nil && cert != nil && owns(cert) {
			f.Context = c.Context
			if paths := f.besidePaths(); c.Cert.Path == paths.Cert && c.Key.Path == paths.Key {
				gone = append(gone, paths.CA, paths.Cert, paths.Key)
			}
			data, err = kubeconfig.Remove(data, c.Context)
		}
	}
	if err = cmp.Or(err, parseErr); err != nil {
		return nil, fmt.Errorf("the certificates are revoked, but %s is left as it is: %w", f.Dest, err)
	}
	rest, _ := kubeconfig.ParseEntries(data)
	// A cluster's entry that stays for another user needs its CA's file.
	for _, entry := range rest {
		gone = plan.Without(gone, []string{entry.CA.Path})
	}
	if len(rest) == 0 && len(all) > 0 && !f.Merge {
		gone = append(gone, f.Dest)
	} else if written, err := f.put(o, data, true); err != nil {
		return nil, err
	} else if written != nil {
		written.Reason = change.Revoked
		if err := f.save(o); err != nil {
			return nil, err
		}
	}
	removed, err := install.Remove(f.Check, gone...)
	o.Changes = append(o.Changes, removed...)
	return o, err
}
