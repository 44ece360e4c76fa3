package service

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/kubeapi"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/probe"
)

// clientOf talks to the very server that the handshake met.
func clientOf(c *listener.Contact, pairs []tls.Certificate) *kubeapi.Client {
	served := c.Served()
	return &kubeapi.Client{Address: c.Address, TLS: &tls.Config{
		Certificates:       pairs,
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !state.PeerCertificates[0].Equal(served) {
				return errors.New("its certificate has just changed")
			}
			return nil
		},
	}}
}

// errNoVerdict means that a listener has no health page that this host may read.
var errNoVerdict = errors.New("it does not say")

// healthPage asks a server's own health page.
func healthPage(ctx context.Context, c *listener.Contact, path string) error {
	client := clientOf(c, c.Clients)
	defer client.Close()
	client.Timeout = 2 * probe.DefaultTimeout
	err := client.Get(ctx, path, nil)
	// A peer port that was not known as one has no such page, or hangs up on us.
	if code := kubeapi.Status(err); err != nil && code < http.StatusInternalServerError && !errors.Is(err, context.DeadlineExceeded) &&
		(code != 0 || c.Leaf == "" || c.Result.Refusal != nil || c.IsEtcd()) {
		return errNoVerdict
	}
	return err
}

// stale says how the listener lags behind the files, or is "".
func (m *machine) stale(ctx context.Context, c *listener.Contact) string {
	if c.Lags() {
		return fmt.Sprintf("%s serves a certificate (serial %s) that is not the one on disk", c.Address, pki.Serial(c.Served()))
	}
	named := func(cert *x509.Certificate) bool {
		return slices.ContainsFunc(c.Result.Issuers, func(subject []byte) bool { return bytes.Equal(subject, cert.RawSubject) })
	}
	for _, name := range m.Expect.CAs {
		ca := m.View.CAs[name]
		if ca == nil || !slices.ContainsFunc(slices.Concat(ca.Trusted(), ca.Retired), named) {
			continue
		}
		for _, cert := range slices.Concat(ca.Chain[:1], ca.Also) {
			if !named(cert) && m.now().Before(cert.NotAfter) {
				return fmt.Sprintf("%s does not take clients of %q yet", c.Address, cert.Subject)
			}
		}
		for _, cert := range ca.Retired {
			sameName := func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, cert.RawSubject) }
			if named(cert) && !slices.ContainsFunc(slices.Concat(ca.Chain, ca.Trusted()), sameName) {
				return fmt.Sprintf("%s still takes clients of %q", c.Address, cert.Subject)
			}
		}
		if clients := m.probeClient(name); clients != nil && len(ca.Also) > 0 && c.Service != layout.ServiceKubelet {
			r, err := probe.Handshake(ctx, probe.Target{Address: c.Address, Clients: clients})
			// etcd may be told to admit only certain names. It verifies with the very list that it has shown.
			if err == nil && !r.Accepted && (c.IsAPI() || bytes.Equal(ca.Signer().RawSubject, ca.Also[0].RawSubject)) {
				err = r.Refusal
			}
			if err != nil {
				return fmt.Sprintf("%s refuses a client of %q: %v", c.Address, ca.Also[0].Subject, err)
			}
		}
	}
	if m.Expect.TokenKeys && c.IsAPI() {
		return m.staleTokenKeys(ctx, c)
	}
	return ""
}

func (m *machine) staleTokenKeys(ctx context.Context, c *listener.Contact) string {
	want := m.View.TokenKeys()
	client, err := m.asAdministrator(ctx, func(pairs []tls.Certificate) *kubeapi.Client { return clientOf(c, pairs) })
	if err != nil {
		return "" // The restart is then all that there is to go by.
	}
	defer client.Close()
	keys, err := client.TokenKeys(ctx)
	dropped := plan.Without(want.Retired, want.Parts)
	if err == nil && (len(plan.Without(want.Parts, keys)) > 0 || len(plan.Without(keys, dropped)) < len(keys)) {
		return c.Address + " verifies tokens with other keys than those on disk"
	}
	return ""
}
