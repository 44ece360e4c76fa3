package authority

import (
	"crypto"
	"errors"
	"fmt"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
)

var errAgain = errors.New("the host has not prepared for this plan")

// serve fills in one host's answer. A fault of the host's is its own; one of the CA's is returned.
func (r *signing) serve(m *member) error {
	if !m.Selected || r.AdoptOnly || m.answer.Problem != nil {
		return nil
	}
	a, p := &m.answer, m.plan
	if a.Warnings = append(a.Warnings, p.Warnings...); len(p.Obstacles) > 0 {
		a.Problem = problem.Of(p.Obstacle())
		return nil
	}
	for _, step := range p.Steps {
		if step.Issue == nil {
			continue
		}
		r.mu.Lock()
		ca, err := r.store.CAs.Signer(step.Item.CA)
		r.mu.Unlock()
		if err == nil {
			err = ca.Allows(step.Issue.Profile)
		}
		if err != nil {
			return fmt.Errorf("host %s: cannot issue %s: %w", m.Host.ID, step.Item.Path, err)
		}
	}
	if !r.check && len(p.Steps) > 0 {
		keys, err := r.requestedKeys(m)
		if a.Again = errors.Is(err, errAgain); err != nil {
			if !a.Again {
				a.Problem = problem.Of(err)
			}
			return nil
		}
		if a.Tarball, err = r.pack(m, keys); err != nil {
			return fmt.Errorf("host %s: %w", m.Host.ID, err)
		}
	}
	a.Changes, a.Restarts = p.Changes(), p.Restarts(m.Report.Have)
	return nil
}

// requestedKeys returns the key for each certificate of the plan, by item ID.
func (r *signing) requestedKeys(m *member) (map[string]crypto.PublicKey, error) {
	keys := map[string]crypto.PublicKey{}
	for _, step := range m.plan.Steps {
		it := step.Item
		csr, ok := m.Report.CSRs[it.ID]
		if (step.Sealed() && m.Report.SealingKey == nil) || (step.Issue != nil && !ok) {
			return nil, errAgain
		}
		if step.Issue == nil {
			continue
		}
		key, err := requestedKey(csr, m, it)
		if err != nil {
			return nil, fmt.Errorf("its request for %s is refused: %w", it.Path, err)
		}
		old := m.Report.Have.Files[it.Path].Cert()
		sameKey := old != nil && pki.SameKey(key, old.PublicKey)
		if sameKey != (step.NewKey == "") || (!sameKey && pki.TypeOf(key) != step.NewKey) {
			return nil, errAgain
		}
		if err := r.issuer.Admits(key); err != nil {
			return nil, fmt.Errorf("its request for %s is refused: %w; remove the folder staged from the host's state folder", it.Path, err)
		}
		keys[it.ID] = key
	}
	return keys, nil
}

func (r *signing) pack(m *member, keys map[string]crypto.PublicKey) ([]byte, error) {
	b := &bundle.Bundle{Files: map[string][]byte{}, Manifest: bundle.Manifest{
		Host: m.Host.ID, Root: m.want.Host.Root, Digest: m.Report.Have.Digest, Time: r.store.Now,
		View: r.view.For(m.want), Kept: m.known.Kept, Force: m.Force,
	}}
	b.View.Revoked = r.view.Revoked.On(m.want, m.Report.Have)
	for _, step := range m.plan.Steps {
		var err error
		switch it := step.Item; {
		case step.Issue != nil:
			b.Files[it.ID], err = r.issue(m, step, keys[it.ID])
		case step.Sealed():
			b.Files[it.ID], err = r.seal(m, it)
		case step.Write && it.Kind == layout.CRL:
			b.Files[it.ID] = r.cas[it.CA].CRL
		}
		if err != nil {
			return nil, fmt.Errorf("cannot make %s: %w", step.Item.Path, err)
		}
	}
	return b.Pack()
}

func (r *signing) issue(m *member, step *plan.Step, key crypto.PublicKey) ([]byte, error) {
	cert, err := r.issuer.Sign(r.cas[step.Item.CA], step.Issue.Profile, key, m.Host.ID, step.Item.ID)
	if err != nil {
		return nil, err
	}
	m.known.Serials = append(m.known.Serials, cadir.ShortSerial(cert))
	if r.diff {
		step.Changes[0].After = pki.Describe(cert)
	}
	return pki.EncodeCerts(cert), nil
}

func (r *signing) seal(m *member, it *layout.Item) ([]byte, error) {
	r.mu.Lock()
	read, name := r.store.Secrets.Get, it.Secret
	if it.Kind == layout.CAKey {
		read, name = r.store.Keys.Export, it.CA
	}
	data, err := read(name)
	r.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return bundle.Seal(m.Report.SealingKey, m.Host.ID, it.ID, data)
}
