package service

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/certwright/certwright/internal/kubeapi"
	"github.com/certwright/certwright/internal/kubeconfig"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/listener"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/proc"
)

// administrators returns the host's pairs that may have full rights, the surest first.
func (m *machine) administrators() (pairs []tls.Certificate) {
	for _, group := range []string{layout.Masters, "kubeadm:cluster-admins"} {
		for i := range m.Want.Items {
			it := &m.Want.Items[i]
			if it.Cert == nil || it.CA != m.Want.Layout.Signs.APIClient {
				continue
			}
			certFile, keyFile := listener.Read(it.Path), listener.Read(it.KeyPath)
			if it.Kind == layout.Kubeconfig {
				config, _ := kubeconfig.Parse(certFile) // A damaged one yields no pair.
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

// withAPI runs do against this host's API server or, if none is found, the cluster's endpoint.
// Leaving a listener out of pki_endpoints spares it the handshakes, never these calls: they
// are what keeps a rotation from dropping a key that is still needed.
func (m *machine) withAPI(ctx context.Context, do func(*kubeapi.Client) error) error {
	endpoint, err := url.Parse(m.Want.Host.Cluster.Endpoint)
	ca := m.View.CAs[m.Want.Layout.Signs.APIServer]
	if err != nil || ca == nil {
		return errors.New("the cluster has no API endpoint, or no CA for it")
	}
	address := endpoint.Host
	for _, c := range listener.All(ctx, m.Want) {
		if c.Service == layout.ServiceEtcd || c.SelfManaged {
			continue
		}
		if c.Shake(ctx); c.IsAPI() {
			address = c.Address
			break
		}
	}
	roots := x509.NewCertPool()
	for _, cert := range ca.Trusted() {
		roots.AddCert(cert)
	}
	connect := func(pairs []tls.Certificate) *kubeapi.Client {
		// Every API server's certificate has this name, whichever address it is reached at.
		return &kubeapi.Client{Address: address, TLS: &tls.Config{Certificates: pairs, RootCAs: roots, ServerName: "kubernetes"}}
	}
	client, err := m.asAdministrator(ctx, connect)
	// An endpoint that is down does not show that this host's server is.
	own := net.JoinHostPort(m.Want.Host.Address(), strconv.Itoa(m.Want.Host.APIPort()))
	if errors.Is(err, syscall.ECONNREFUSED) && proc.Socket(own) != "" {
		address = own
		client, err = m.asAdministrator(ctx, connect)
	}
	if err != nil {
		m.out.Absent = errors.Is(err, syscall.ECONNREFUSED)
		return err
	}
	defer client.Close()
	return do(client)
}

// Inquire asks the API server what may depend on an old key.
type Inquire struct {
	// PodsBefore and TokenKeys, where set, widen it.
	PodsBefore time.Time `json:"pods_before,omitzero"`
	TokenKeys  []string  `json:"token_keys,omitempty"`
}

// Inquired is the answer to Inquire.
type Inquired struct {
	Nodes  []kubeapi.Node `json:"nodes,omitempty"`
	Pods   map[string]int `json:"pods,omitempty"`
	Tokens []string       `json:"tokens,omitempty"`
}

func (q Inquire) do(ctx context.Context, m *machine) (out Inquired, err error) {
	err = m.withAPI(ctx, func(client *kubeapi.Client) (err error) {
		out.Nodes, err = client.Nodes(ctx)
		if err == nil && !q.PodsBefore.IsZero() {
			out.Pods, err = client.PodsBefore(ctx, q.PodsBefore)
		}
		if err == nil && len(q.TokenKeys) > 0 {
			out.Tokens, err = client.TokensWithout(ctx, q.TokenKeys)
		}
		return err
	})
	return out, err
}

// Publish puts the view's CAs where the cluster keeps copies of them.
type Publish struct{}

func (Publish) do(ctx context.Context, m *machine) (Done, error) {
	return Done{}, m.withAPI(ctx, func(client *kubeapi.Client) error {
		changed, err := client.PublishCA(ctx, m.View.CAs[m.Want.Layout.Signs.APIServer].TrustFile())
		if changed {
			m.changed("configmap kube-public/cluster-info")
		}
		return err
	})
}
