package service

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/listener"
)

// This file judges the certificates that k3s and RKE2 get by themselves, and only when they start.

// staleAgent says why the agent's files need a start. A server has an agent too.
func (m *machine) staleAgent(service string) string {
	if service != layout.ServiceAgent && service != layout.ServiceServer {
		return ""
	}
	for _, name := range []string{"server-ca", "client-ca"} {
		path := m.Want.Abs("../agent/" + name + ".crt")
		ca, have := m.View.CAs[name], listener.ReadCerts(path)
		if service == layout.ServiceAgent && ca != nil && len(have) > 0 && slices.Contains(m.Expect.CAs, name) && (!have[0].Equal(ca.Signer()) || !ca.Current(have)) {
			return path + " is not the servers' file"
		}
	}
	// A start fetches the others with these two.
	for _, name := range []string{"client-kubelet", "serving-kubelet"} {
		path := m.Want.Abs("../agent/" + name + ".crt")
		if certs := listener.ReadCerts(path); len(certs) > 0 && m.due(certs[0]) {
			return fmt.Sprintf("%s ends on %s, and a start gets the next", path, certs[0].NotAfter.Format(time.DateOnly))
		}
	}
	return ""
}

// due applies the inventory's renewal window to a certificate that a server has signed.
func (m *machine) due(cert *x509.Certificate) bool {
	// Older releases date a certificate back to the start of its CA.
	life := min(cert.NotAfter.Sub(cert.NotBefore), m.Want.Layout.ValidFor)
	window := cmp.Or(m.Want.Host.RenewBefore, life)
	if window >= life {
		window = life / 3
	}
	return cert.NotAfter.Sub(m.now()) < window
}

// dynamic returns the certificate that the server has stored for the port on which nodes join, or nil.
// replaceable is false if the trigger would do harm: it keeps a server with a damaged file from
// starting, and puts a pair that the user supplied aside.
func (m *machine) dynamic() (cert *x509.Certificate, replaceable bool) {
	stored, err := layout.ParseDynamic(listener.Read(m.Want.Abs(layout.DynamicCert)))
	if certs, _ := pki.ParseCerts(stored.PEM); len(certs) > 0 {
		cert = certs[0]
	}
	return cert, err == nil && !stored.Static
}

// outdated says why that port must not go on with a certificate, or is "".
func (m *machine) outdated(cert *x509.Certificate) string {
	name := m.Want.Layout.Signs.APIServer
	ca, live := m.View.CAs[name], listener.ReadCerts(m.Want.Abs(m.Want.Layout.CA(name).Cert))
	switch {
	case cert == nil:
	case m.now().After(cert.NotAfter):
		return "has expired"
	// A server can sign only with the CA that it has.
	case ca != nil && len(live) > 0 && live[:1].HasKey(ca.Signer()) && !live[:1].Issued(cert) && slices.Concat(ca.Also, ca.Retired).Issued(cert):
		return "is from the old CA"
	}
	return ""
}

// staleDynamic judges what that port serves, and what it would serve.
func (m *machine) staleDynamic(service string, contacts []*listener.Contact) string {
	if service != layout.ServiceServer {
		return ""
	}
	stored, replaceable := m.dynamic()
	advice := ""
	if !replaceable {
		advice = fmt.Sprintf("; replace or delete the Secret kube-system/%s-serving, and %s", m.Want.Layout.Program, m.Want.Abs(layout.DynamicCert))
	}
	for _, c := range contacts {
		if !c.IsDynamic() {
			continue
		}
		if why := m.outdated(c.Served()); why != "" {
			return fmt.Sprintf("%s, where nodes join, serves a certificate that %s%s", c.Address, why, advice)
		}
	}
	if why := m.outdated(stored); why != "" {
		return fmt.Sprintf("the certificate in %s %s%s", m.Want.Abs(layout.DynamicCert), why, advice)
	}
	return ""
}

// triggerDynamic has a server that is about to restart make that certificate anew, if it must.
// Only newer releases see to that themselves, and only on the server that was handed the CAs.
func (m *machine) triggerDynamic(ctx context.Context, services []string) error {
	if !slices.Contains(services, layout.ServiceServer) || !disk.Exists(m.Want.Abs("tls")) {
		return nil
	}
	stored, replaceable := m.dynamic()
	signers := listener.ReadCerts(m.Want.Abs(m.Want.Layout.CA(m.Want.Layout.Signs.APIServer).Cert))
	needed := slices.Contains(m.Expect.CAs, m.Want.Layout.Signs.APIServer) || (stored != nil && (m.due(stored) || !signers[:min(1, len(signers))].Issued(stored)))
	stale := func(c *listener.Contact) bool {
		if c.Leaf == "" {
			c.Shake(ctx)
		}
		return c.IsDynamic() && m.outdated(c.Served()) != ""
	}
	if !replaceable || (!needed && !slices.ContainsFunc(listener.All(ctx, m.Want), stale)) {
		return nil
	}
	return disk.WriteFile(disk.File{Path: m.Want.Abs(layout.DynamicTrigger), Mode: 0o600})
}
