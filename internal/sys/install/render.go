package install

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/sys/disk"
)

// bootstrapTime dates the files that k3s keeps in its datastore too. It exits if one on
// disk differs and is newer; an older one it simply replaces.
var bootstrapTime = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// A Source has what a plan needs from the CA directory.
type Source interface {
	// Issued returns a step's new certificate and its key, which is nil if it is on another machine.
	Issued(*plan.Step) (*x509.Certificate, crypto.Signer, error)
	// Stored returns the CA key, the secret or the revocation list that an item is a copy of.
	Stored(*layout.Item) ([]byte, error)
}

type renderer struct {
	*Found
	view   *plan.View
	source Source
}

// Render returns the files that a plan writes. They do not point into it, so that a batch need not keep its plans.
func (f *Found) Render(p *plan.Plan, view *plan.View, source Source) ([]disk.File, error) {
	var files []disk.File
	r := renderer{f, view, source}
	for _, step := range p.Steps {
		if !step.Write {
			continue
		}
		it := step.Item
		data, key, err := r.content(step)
		if err != nil {
			return nil, fmt.Errorf("nothing is installed, because of %s: %w", it.Path, err)
		}
		if key != nil {
			files = append(files, disk.File{Path: it.KeyPath, Data: key, Mode: step.KeyAccess.Mode, Owner: new(step.KeyAccess.Owner)})
		}
		file := disk.File{Path: it.Path, Data: data, Mode: step.Access.Mode, Owner: new(step.Access.Owner), NoFollow: it.Presence == layout.Seed}
		if it.Kind == layout.Link {
			file.Link, file.NoFollow = it.Content, true
		}
		if it.Bootstrap {
			file.ModTime = bootstrapTime
		}
		files = append(files, file)
	}
	return files, nil
}

// MakeFolders has a transaction make the Want's folders that are absent.
func (f *Found) MakeFolders(tx *disk.Tx) {
	for _, folder := range f.Want.Folders {
		// A folder whose owner is unknown holds files whose owner is, and then there is no plan.
		if owner, ok := f.Owner(folder.Owner); ok {
			tx.Mkdir(folder.Path, folder.Mode, &owner)
		}
	}
}

// content returns the item's new file and, for a leaf with a new key, that key's.
func (r renderer) content(step *plan.Step) (data, keyFile []byte, err error) {
	it := step.Item
	for _, name := range it.CAs() {
		if r.view.CAs[name] == nil {
			return nil, nil, fmt.Errorf("the tarball lacks the CA %s", name)
		}
	}
	ca := r.view.CAs[it.CA]
	cert := r.Files[it.Path].Cert()
	var key crypto.Signer
	switch {
	case step.Issue != nil:
		cert, key, err = r.source.Issued(step)
	case it.Kind == layout.BareKey:
		key, err = pki.GenerateKey(step.NewKey)
	}
	if step.PlainKey {
		key = r.Keys[it.ID]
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
		if data, err = r.source.Stored(it); err != nil {
			return nil, nil, err
		}
		return secret.Merge(plan.Format(r.Want.Layout, it), data, r.Data[it.Path]), nil, nil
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
		if data, err = r.source.Stored(it); err != nil || pki.Sum(data) != ca.CRLSum {
			return nil, nil, errors.New("the tarball's revocation list is not the CA directory's")
		}
		return data, nil, nil
	case layout.BareKey:
		return keyFile, nil, nil
	default:
		return []byte(it.Content), nil, nil
	}
}

// kubeconfig completes c, which has the new certificate and key if there are any.
func (r renderer) kubeconfig(step *plan.Step, c kubeconfig.Config) []byte {
	it, want := step.Item, step.Item.Client
	c.Cluster, c.Context, c.User, c.Namespace, c.Server = want.Cluster, want.Context, want.User, want.Namespace, step.Server
	if it.Cert == nil {
		c.CA.Path, c.Cert.Path, c.Key.Path = want.CAPath, want.CertPath, want.KeyPath
	} else {
		c.CA.Data = r.view.CAs[want.Trusts].TrustFile()
	}
	owner, old := plan.Owner(it), r.Files[it.Path].Cert()
	was, _ := kubeconfig.Own(r.Data[it.Path], owner) // A damaged file is written afresh.
	// Someone else's entry is not given this identity.
	if step.Issue == nil || old == nil || was.User == want.User || old.Subject.CommonName == it.Cert.CommonName {
		if data, err := kubeconfig.UpdateOwn(r.Data[it.Path], owner, c); err == nil {
			return data
		}
	}
	// What cannot be edited is written afresh, with the credentials that it had.
	if it.Cert != nil && c.Cert.Data == nil {
		c.Cert, c.Key = was.Cert, was.Key
	}
	return kubeconfig.Render(c)
}

// Verify checks a new certificate before it is installed: one of the CAs signed it, and
// this machine's clock finds both valid. The key may be nil.
func Verify(cert *x509.Certificate, key crypto.PublicKey, cas plan.Certs, now time.Time) error {
	if key != nil && !pki.SameKey(key, cert.PublicKey) {
		return errors.New("its new certificate is for another key")
	}
	_, err := cert.Verify(x509.VerifyOptions{Roots: pki.Pool(cas...), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return skew(now, cert.NotBefore.Add(pki.Backdate))
	}
	if err != nil {
		return fmt.Errorf("its new certificate does not verify: %w", err)
	}
	return nil
}

// skew is the error for a certificate, signed at the time ca, that a host's clock does not find valid.
func skew(host, ca time.Time) error {
	direction := "ahead of"
	if host.Before(ca) {
		direction = "behind"
	}
	return fmt.Errorf("its new certificate is not valid by this host's clock, which is %s %s the CA host's (clock skew); correct the clocks and run again",
		host.Sub(ca).Abs().Round(time.Second), direction)
}

// SetAccess corrects modes and owners in place.
func SetAccess(p *plan.Plan) error {
	for _, step := range p.Steps {
		for _, c := range step.Changes {
			if c.Action != change.Chmod && c.Action != change.Chown {
				continue
			}
			a := step.AccessOf(c.Path)
			if err := disk.SetAccess(c.Path, a.Mode, &a.Owner); err != nil {
				return err
			}
		}
	}
	return nil
}
