package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"syscall"

	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/kubeapi"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/probe"
	"github.com/certwright/certwright/internal/sys/proc"
)

// administrators returns the host's pairs that may have full rights, the surest first.
func (m *machine) administrators() (pairs []tls.Certificate) {
	for _, group := range []string{layout.Masters, "kubeadm:cluster-admins"} {
		for it := range m.Want.All() {
			if it.Cert == nil || it.Declared != "" || it.CA != m.Want.Layout.Signs.APIClient {
				continue
			}
			certFile, keyFile := listener.Read(it.Path), listener.Read(it.KeyPath)
			if it.Kind == layout.Kubeconfig {
				config, _ := kubeconfig.Own(certFile, plan.Owner(it)) // A damaged one yields no pair.
				certFile, keyFile = config.Cert.Data, config.Key.Data
			}
			if certs, _ := pki.ParseCerts(certFile); len(certs) > 0 && slices.Contains(certs[0].Subject.Organization, group) {
				pairs = append(pairs, listener.Pair(certFile, keyFile)...)
			}
		}
	}
	return pairs
}

// asAdministrator returns a client whose pair the server gives full rights.
func (m *machine) asAdministrator(ctx context.Context, connect func([]tls.Certificate) *kubeapi.Client) (*kubeapi.Client, error) {
	err := errors.New("this host has no administrator's certificate")
	for _, p := range m.administrators() {
		client := connect([]tls.Certificate{p})
		if err = client.Get(ctx, "/api/v1/namespaces?limit=1", nil); err == nil {
			return client, nil
		}
		client.Close()
		if err = fmt.Errorf("the API server at %s: %w", client.Address, err); kubeapi.Status(err) != http.StatusUnauthorized && kubeapi.Status(err) != http.StatusForbidden {
			break
		}
	}
	return nil, err
}

// trusted returns the certificates of a CA. A run without a view takes the host's word.
func (m *machine) trusted(name string) plan.Certs {
	if ca := m.View.CAs[name]; ca != nil {
		return ca.Trusted()
	}
	for it := range m.Want.All() {
		if it.Kind == layout.Trust && it.CA == name {
			return listener.ReadCerts(it.Path)
		}
	}
	return nil
}

// ownAPI is where the inventory has this host's API server.
func (m *machine) ownAPI() string {
	return net.JoinHostPort(m.Want.Host.Address(), strconv.Itoa(m.Want.Host.APIPort()))
}

// connect returns an administrator's client for one of the cluster's API servers.
func (m *machine) connect(ctx context.Context, address string) (*kubeapi.Client, error) {
	roots := pki.Pool(m.trusted(m.Want.Layout.Signs.APIServer)...)
	return m.asAdministrator(ctx, func(pairs []tls.Certificate) *kubeapi.Client {
		// Every API server's certificate has this name, whichever address it is reached at.
		return &kubeapi.Client{Address: address, TLS: &tls.Config{Certificates: pairs, RootCAs: roots, ServerName: "kubernetes"}}
	})
}

// ready asks this host's own API server, and no other, whether it is.
func (m *machine) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout/2)
	defer cancel()
	client, err := m.connect(ctx, probe.OnThisHost(ctx, m.ownAPI(), nil))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Get(ctx, "/readyz", nil); err != nil {
		return fmt.Errorf("the API server at %s is not ready: %w", client.Address, err)
	}
	return nil
}

// api returns a client for this host's API server or, if none is found, the cluster's endpoint.
// Leaving a listener out of pki_endpoints spares it the handshakes, never these calls: they
// are what keeps a rotation from dropping a key that is still needed.
func (m *machine) api(ctx context.Context) (*kubeapi.Client, error) {
	endpoint, err := url.Parse(m.Want.Host.Cluster.Endpoint)
	if err != nil || len(m.trusted(m.Want.Layout.Signs.APIServer)) == 0 {
		return nil, errors.New("the cluster has no API endpoint, or no CA for it")
	}
	address := endpoint.Host
	for _, c := range listener.All(ctx, m.Want) {
		if layout.IsEtcd(c.Service) || c.SelfManaged {
			continue
		}
		if c.Shake(ctx); c.IsAPI() {
			address = c.Address
			break
		}
	}
	client, err := m.connect(ctx, address)
	// An endpoint that is down does not show that this host's server is.
	own := m.ownAPI()
	if errors.Is(err, syscall.ECONNREFUSED) && proc.Socket(own) != "" {
		client, err = m.connect(ctx, own)
	}
	m.out.Absent = errors.Is(err, syscall.ECONNREFUSED)
	return client, err
}

func inquire(ctx context.Context, q wire.FindDependents, _ *machine, client *kubeapi.Client) (out wire.Dependents, err error) {
	out.Nodes, err = client.Nodes(ctx)
	if err == nil && len(q.Going) > 0 {
		out.Callees, err = dependentCallees(ctx, client, q.Going)
	}
	if err == nil && len(q.TokenKeys) > 0 {
		out.Tokens, err = client.TokensWithout(ctx, q.TokenKeys)
	}
	return out, err
}
