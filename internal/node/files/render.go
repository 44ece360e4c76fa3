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
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
)

// found is this host's files.
type found struct{ *install.Found }

func inspect(w *layout.Want, s *state, salt []byte, now time.Time) *found {
	f := install.Read(w, salt, now)
	f.StoreID, f.Generation, f.Mark, f.Pending = s.StoreID, s.Generation, s.Mark, s.pending()
	if w.Host.RemoveDroppedKeys {
		f.OldKeys = s.oldKeys(w)
	}
	digest := fmt.Appendln(nil, f.Started)
	for _, path := range slices.Sorted(maps.Keys(f.Files)) {
		file := f.Files[path]
		digest = fmt.Appendln(digest, path, file.Mode, file.Owner, file.Link, pki.Sum(f.Data[path]))
	}
	f.Digest, f.LeftOver = secret.Digest(digest, salt), s.leftOver(w)
	return &found{f}
}

// A renderer is a tarball as the install.Source of a plan.
type renderer struct {
	*found
	bundle *bundle.Bundle
	state  *state
	salt   []byte
	now    time.Time
}

func (r *renderer) all(p *plan.Plan) ([]disk.File, error) {
	files, err := r.Render(p, r.bundle.View, r)
	if err != nil {
		return nil, err
	}
	unused := maps.Clone(r.bundle.Files)
	for _, step := range p.Steps {
		if step.Issue != nil || step.Sealed() || step.Write && step.Item.Kind == layout.CRL {
			delete(unused, step.Item.ID)
		}
	}
	if len(unused) > 0 {
		return nil, fmt.Errorf("the tarball is refused: it holds %.200q, which this host does not need", slices.Sorted(maps.Keys(unused))[0])
	}
	return files, nil
}

// Issued returns a step's new certificate with its key, once both are known to work here.
func (r *renderer) Issued(step *plan.Step) (*x509.Certificate, crypto.Signer, error) {
	certs, err := pki.ParseCerts(r.bundle.Files[step.Item.ID])
	if err != nil {
		return nil, nil, fmt.Errorf("its certificate in the tarball cannot be read: %w", err)
	}
	cert := certs[0]
	key := r.state.readyKey(step, r.found)
	if key == nil {
		return nil, nil, wire.ErrStale
	}
	if !pki.SameKey(key.Public(), cert.PublicKey) {
		return nil, nil, fmt.Errorf("the certificate for %s is not for this host's key: %w", step.Item.Path, wire.ErrStale)
	}
	if err := install.Verify(cert, nil, r.bundle.View.CAs[step.Item.CA].Chain[:1], r.now); err != nil {
		return nil, nil, err
	}
	if !slices.Equal(pki.NamesOf(cert), step.Issue.Profile.Names) || pki.UsageOf(cert) != step.Issue.Profile.Usage {
		return nil, nil, errors.New("its new certificate has other names or usages than the inventory gives")
	}
	return cert, key, nil
}

// Stored returns a revocation list from the tarball, or opens a secret.
func (r *renderer) Stored(it *layout.Item) ([]byte, error) {
	if it.Kind == layout.CRL {
		return r.bundle.Files[it.ID], nil
	}
	key := r.state.sealingKey()
	if key == nil {
		return nil, wire.ErrStale
	}
	data, err := key.Open(r.Want.Host.ID, it.ID, r.bundle.Files[it.ID])
	if err != nil {
		return nil, fmt.Errorf("its sealed copy does not open: %w", err)
	}
	format := plan.Format(r.Want.Layout, it)
	want, _ := r.bundle.View.Secret(it)
	if parts, err := secret.Parts(format, data, r.salt); err != nil || !slices.Equal(parts, want.Parts) {
		return nil, errors.New("its sealed copy is not what the CA directory has")
	}
	return data, nil
}
