package files

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// bootstrapTime dates the files that k3s keeps in its datastore too. It exits if one on
// disk differs and is newer; an older one it simply replaces.
var bootstrapTime = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// A renderer turns a plan and a tarball into verified files.
type renderer struct {
	*found
	bundle *bundle.Bundle
	state  *state
	salt   []byte
	now    time.Time
}

func (r *renderer) all(p *plan.Plan) ([]disk.File, error) {
	var files []disk.File
	unused := maps.Clone(r.bundle.Files)
	for _, step := range p.Steps {
		if !step.Write {
			continue
		}
		it := step.Item
		data, key, err := r.content(step)
		if errors.Is(err, wire.ErrStale) {
			return nil, err
		}
		if err != nil {
			return nil, fmt.Errorf("nothing is installed, because of %s: %w", it.Path, err)
		}
		if step.Issue != nil || step.Sealed() || it.Kind == layout.CRL {
			delete(unused, it.ID)
		}
		if key != nil {
			files = append(files, disk.File{Path: it.KeyPath, Data: key, Mode: step.KeyAccess.Mode, Owner: &step.KeyAccess.Owner})
		}
		file := disk.File{Path: it.Path, Data: data, Mode: step.Access.Mode, Owner: &step.Access.Owner, NoFollow: it.Presence == layout.Seed}
		if it.Kind == layout.Link {
			file.Link, file.NoFollow = it.Content, true
		}
		if it.Bootstrap {
			file.ModTime = bootstrapTime
		}
		files = append(files, file)
	}
	if len(unused) > 0 {
		return nil, fmt.Errorf("the tarball is refused: it holds %.200q, which this host does not need", slices.Sorted(maps.Keys(unused))[0])
	}
	return files, nil
}

// content returns the item's new file and, for a leaf with a new key, that key's.
func (r *renderer) content(step *plan.Step) (data, keyFile []byte, err error) {
	it := step.Item
	for _, name := range it.CAs() {
		if r.bundle.View.CAs[name] == nil {
			return nil, nil, fmt.Errorf("the tarball lacks the CA %s", name)
		}
	}
	ca := r.bundle.View.CAs[it.CA]
	cert := r.Files[it.Path].Cert()
	var key crypto.Signer
	switch {
	case step.Issue != nil:
		cert, key, err = r.issued(step, ca)
	case it.Kind == layout.BareKey:
		key, err = pki.GenerateKey(step.NewKey)
	}
	if step.PlainKey && err == nil {
		key, err = r.key(it)
	}
	if err == nil && key != nil {
		keyFile, err = pki.EncodeKey(key)
	}
	if err != nil {
		return nil, nil, err
	}
	switch it.Kind {
	case layout.Trust:
		if certs, err := pki.ParseCerts(ca.TrustFile()); err != nil || !plan.Certs(certs).Has(ca.Signer()) {
			return nil, nil, errors.New("the tarball's CA file does not hold its CA")
		}
		if it.SignerOnly {
			return pki.EncodeCerts(ca.Signer()), nil, nil
		}
		return ca.TrustFile(), nil, nil
	case layout.CAKey, layout.Shared:
		data, err = r.opened(it)
		return data, nil, err
	case layout.Leaf:
		if step.NewKey == "" && !step.PlainKey {
			keyFile = nil
		}
		return ca.ServedFile(cert), keyFile, nil
	case layout.Kubeconfig:
		var config kubeconfig.Config
		if step.Issue != nil {
			config.Cert.Data, config.Key.Data = ca.LeafFile(cert), keyFile
		}
		return r.kubeconfig(step, config), nil, nil
	case layout.CRL:
		if data = r.bundle.Files[it.ID]; plan.Sum(data) != ca.CRLSum {
			return nil, nil, errors.New("the tarball's revocation list is not the CA directory's")
		}
		return data, nil, nil
	case layout.BareKey:
		return keyFile, nil, nil
	default:
		return []byte(it.Content), nil, nil
	}
}

// issued returns a step's new certificate with its key, once both are known to work here.
func (r *renderer) issued(step *plan.Step, ca *plan.Authority) (*x509.Certificate, crypto.Signer, error) {
	certs, err := pki.ParseCerts(r.bundle.Files[step.Item.ID])
	if err != nil {
		return nil, nil, fmt.Errorf("its certificate in the tarball cannot be read: %w", err)
	}
	cert := certs[0]
	key := r.state.staged(step.Item, step.NewKey)
	if step.NewKey == "" {
		key, _ = r.key(step.Item) // The plan has found it sound.
	}
	if key == nil {
		return nil, nil, wire.ErrStale
	}
	if !pki.SameKey(key.Public(), cert.PublicKey) {
		return nil, nil, fmt.Errorf("the certificate for %s is not for this host's key: %w", step.Item.Path, wire.ErrStale)
	}
	for _, c := range []*x509.Certificate{cert, ca.Signer()} {
		if r.now.Before(c.NotBefore) || r.now.After(c.NotAfter) {
			return nil, nil, skew(r.now, r.bundle.Time)
		}
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.Signer())
	if _, err := cert.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: r.now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}); err != nil {
		return nil, nil, fmt.Errorf("its new certificate does not verify: %w", err)
	}
	if !slices.Equal(pki.NamesOf(cert), step.Issue.Profile.Names) || pki.UsageOf(cert) != step.Issue.Profile.Usage {
		return nil, nil, errors.New("its new certificate has other names or usages than the inventory gives")
	}
	return cert, key, nil
}

func skew(host, ca time.Time) error {
	direction := "ahead of"
	if host.Before(ca) {
		direction = "behind"
	}
	return fmt.Errorf("its new certificate is not valid by this host's clock, which is %s %s the CA host's (clock skew); correct the clocks and run again",
		host.Sub(ca).Abs().Round(time.Second), direction)
}

func (r *renderer) opened(it *layout.Item) ([]byte, error) {
	key := r.state.sealingKey()
	if key == nil {
		return nil, wire.ErrStale
	}
	data, err := key.Open(r.want.Host.ID, it.ID, r.bundle.Files[it.ID])
	if err != nil {
		return nil, fmt.Errorf("its sealed copy does not open: %w", err)
	}
	format := plan.Format(r.want.Layout, it)
	want, _ := r.bundle.View.Secret(it)
	if parts, err := secret.Parts(format, data, r.salt); err != nil || !slices.Equal(parts, want.Parts) {
		return nil, errors.New("its sealed copy is not what the CA directory has")
	}
	return secret.Merge(format, data, r.data[it.Path]), nil
}

// kubeconfig completes c, which has the new certificate and key if there are any.
func (r *renderer) kubeconfig(step *plan.Step, c kubeconfig.Config) []byte {
	it, want := step.Item, step.Item.Client
	c.Cluster, c.Context, c.User, c.Namespace, c.Server = want.Cluster, want.Context, want.User, want.Namespace, step.Server
	if it.Cert == nil {
		c.CA.Path, c.Cert.Path, c.Key.Path = want.CAPath, want.CertPath, want.KeyPath
	} else {
		c.CA.Data = r.bundle.View.CAs[want.Trusts].TrustFile()
	}
	owner, old := plan.Owner(it), r.Files[it.Path].Cert()
	was, _ := kubeconfig.Own(r.data[it.Path], owner) // A damaged file is written afresh.
	// Someone else's entry is not given this identity.
	if step.Issue == nil || old == nil || was.User == want.User || old.Subject.CommonName == it.Cert.CommonName {
		if data, err := kubeconfig.UpdateOwn(r.data[it.Path], owner, c); err == nil {
			return data
		}
	}
	// What cannot be edited is written afresh, with the credentials that it had.
	if it.Cert != nil && c.Cert.Data == nil {
		c.Cert, c.Key = was.Cert, was.Key
	}
	return kubeconfig.Render(c)
}
