package service

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/kubeapi"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/probe"
	"github.com/certwright/certwright/internal/proc"
)

// A contact is a listener and what a handshake with it showed.
type contact struct {
	layout.Listener
	// clients are this host's pairs that it may accept.
	clients []tls.Certificate
	// leaves are the items whose certificate it may serve.
	leaves []*layout.Item
	result *probe.Result
	err    error
}

// listeners returns the host's listeners at the addresses where this host reaches them.
func (m *machine) listeners(ctx context.Context) []*contact {
	var all []*contact
	for _, l := range m.Want.Listeners(m.Endpoints) {
		c := &contact{Listener: l}
		for i := range m.Want.Items {
			it := &m.Want.Items[i]
			if it.Kind != layout.Leaf {
				continue
			}
			if it.ID == l.Leaf || (l.Leaf == "" && !l.SelfManaged && it.Cert.Usage&pki.ServerAuth != 0) {
				c.leaves = append(c.leaves, it)
			}
			// The front proxy's pair counts for nothing without the headers that it vouches for.
			usable := it.Cert.Usage&pki.ClientAuth != 0 && m.admits(it.CA)
			if it.ID == l.Client || (l.Client == "" && usable) {
				c.clients = append(c.clients, pair(read(it.Path), read(it.KeyPath))...)
			}
		}
		if !l.Named {
			var leaf *x509.Certificate
			if len(c.leaves) > 0 {
				leaf = (&plan.File{Certs: readCerts(c.leaves[0].Path)}).Cert()
			}
			if c.Address = probe.OnThisHost(ctx, l.Address, leaf); proc.Socket(c.Address) == "" {
				c.Address = cmp.Or(m.flaggedAddress(l), c.Address)
			}
		}
		all = append(all, c)
	}
	return all
}

// flaggedAddress returns where the running program was told to have this listener, or "".
func (m *machine) flaggedAddress(l layout.Listener) string {
	for _, p := range proc.Running(l.Service, m.Want.FilesOf(l.Service)) {
		host, port := p.Flag("--bind-address"), p.Flag("--secure-port")
		if l.Service == layout.ServiceEtcd {
			urls := p.Flag(map[bool]string{false: "--listen-client-urls", true: "--listen-peer-urls"}[l.Peers])
			_, first, _ := strings.Cut(urls, "https://")
			first, _, _ = strings.Cut(first, ",")
			host, port, _ = net.SplitHostPort(first)
		}
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		if port != "" {
			return net.JoinHostPort(host, port)
		}
	}
	return ""
}

func (m *machine) admits(ca string) bool {
	signs := m.Want.Layout.Signs
	return ca == signs.EtcdServer || ca == signs.EtcdPeer || ca == signs.APIClient
}

// shake makes the handshake. A port that the layout does not know is told by the name in what it serves.
func (c *contact) shake(ctx context.Context) {
	if c.result, c.err = probe.Handshake(ctx, probe.Target{Address: c.Address, Clients: c.clients}); c.err != nil || c.Service != "" {
		return
	}
	for _, it := range c.leaves {
		if certs := readCerts(it.Path); len(it.Restart) > 0 && len(certs) > 0 && certs[0].Subject.CommonName == c.served().Subject.CommonName {
			c.Service = it.Restart[0]
			return
		}
	}
}

func (c *contact) served() *x509.Certificate { return c.result.Chain[0] }

func (c *contact) closed() bool { return errors.Is(c.err, probe.ErrClosed) }

func (c *contact) isAPI() bool {
	return c.result != nil && c.served().Subject.CommonName == "kube-apiserver"
}

// isEtcd reports whether it may be the port of etcd's clients.
func (c *contact) isEtcd() bool {
	return c.result != nil && !c.isAPI() && !c.SelfManaged && !c.Peers && (c.Service == layout.ServiceEtcd || c.Service == layout.ServiceServer)
}

// expired reports whether no peer can accept it.
func (c *contact) expired() bool {
	if c.result != nil {
		return time.Now().After(c.served().NotAfter)
	}
	return slices.ContainsFunc(c.leaves, func(it *layout.Item) bool {
		certs := readCerts(it.Path)
		return len(certs) > 0 && time.Now().After(certs[0].NotAfter)
	})
}

// client talks to the very server that the handshake met.
func (c *contact) client(pairs []tls.Certificate) *kubeapi.Client {
	served := c.served()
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

// health asks the server's own health page.
func (c *contact) health(ctx context.Context) error {
	client := c.client(c.clients)
	defer client.Close()
	client.Timeout = 2 * probe.DefaultTimeout
	var err error
	switch {
	case c.isAPI():
		err = client.Get(ctx, "/readyz", nil)
	case c.isEtcd():
		err = client.Get(ctx, "/health", nil)
	default:
		return errNoVerdict
	}
	// A peer port that was not known as one has no such page, or hangs up on us.
	if code := kubeapi.Status(err); err != nil && code < http.StatusInternalServerError && !errors.Is(err, context.DeadlineExceeded) &&
		(code != 0 || c.Leaf == "" || c.result.Refusal != nil) {
		return errNoVerdict
	}
	return err
}

// stale says how the listener lags behind the files, or is "".
func (m *machine) stale(ctx context.Context, c *contact) string {
	if len(c.leaves) > 0 && !slices.ContainsFunc(c.leaves, func(it *layout.Item) bool { return readCerts(it.Path).Has(c.served()) }) {
		return fmt.Sprintf("%s serves a certificate (serial %s) that is not the one on disk", c.Address, pki.Serial(c.served()))
	}
	named := func(cert *x509.Certificate) bool {
		return slices.ContainsFunc(c.result.Issuers, func(subject []byte) bool { return bytes.Equal(subject, cert.RawSubject) })
	}
	for _, name := range m.Expect.CAs {
		ca := m.View.CAs[name]
		if ca == nil || !slices.ContainsFunc(slices.Concat(ca.Trusted(), ca.Retired), named) {
			continue
		}
		for _, cert := range slices.Concat(ca.Chain[:1], ca.Also) {
			if !named(cert) && time.Now().Before(cert.NotAfter) {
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
			if err == nil && !r.Accepted && (c.isAPI() || bytes.Equal(ca.Signer().RawSubject, ca.Also[0].RawSubject)) {
				err = r.Refusal
			}
			if err != nil {
				return fmt.Sprintf("%s refuses a client of %q: %v", c.Address, ca.Also[0].Subject, err)
			}
		}
	}
	if m.Expect.TokenKeys && c.isAPI() {
		return m.staleTokenKeys(ctx, c)
	}
	return ""
}

func (m *machine) staleTokenKeys(ctx context.Context, c *contact) string {
	want, ok := m.View.Secrets[layout.ServiceAccountPub]
	if !ok {
		want = m.View.Secrets[layout.ServiceAccountKey]
	}
	client, err := m.asAdministrator(ctx, c.client)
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
