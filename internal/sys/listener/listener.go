// Package listener finds a host's TLS ports from the host itself, and tells by a handshake
// whether each serves the certificate that is on disk. It changes nothing.
package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/probe"
	"github.com/certwright/certwright/internal/sys/proc"
)

// A Contact is a listener and what a handshake with it showed.
type Contact struct {
	layout.Listener
	// Clients are this host's pairs that it may accept.
	Clients []tls.Certificate
	// Timeout bounds Shake, and is zero for the default.
	Timeout time.Duration
	// Result and Err are the outcome of Shake.
	Result *probe.Result
	Err    error
	// leaves are the items whose certificate it may serve.
	leaves []*layout.Item
	layout *layout.Layout
}

// All returns the host's listeners at the addresses where this host reaches them.
func All(ctx context.Context, w *layout.Want) []*Contact {
	var all []*Contact
	for _, l := range of(w) {
		c := &Contact{Listener: l, layout: w.Layout}
		for it := range w.All() {
			if it.Kind != layout.Leaf {
				continue
			}
			if it.ID == l.Leaf || (l.Leaf == "" && !l.SelfManaged && it.Cert.Usage&pki.ServerAuth != 0) {
				c.leaves = append(c.leaves, it)
			}
			// The front proxy's pair counts for nothing without the headers that it vouches for.
			usable := it.Cert.Usage&pki.ClientAuth != 0 && it.CA != w.Layout.Signs.FrontProxy
			if it.ID == l.Client || (l.Client == "" && usable) {
				c.Clients = append(c.Clients, Pair(Read(it.Path), Read(it.KeyPath))...)
			}
		}
		if !l.Named {
			var leaf *x509.Certificate
			if len(c.leaves) > 0 {
				leaf = (&plan.File{Certs: ReadCerts(c.leaves[0].Path)}).Cert()
			}
			if c.Address = probe.OnThisHost(ctx, l.Address, leaf); proc.Socket(c.Address) == "" {
				c.Address = cmp.Or(flaggedAddress(w, l), c.Address)
			}
		}
		all = append(all, c)
	}
	return all
}

// of returns the layout's listeners. That of a kubelet which ignores the pair in its folder is its own.
func of(w *layout.Want) []layout.Listener {
	all := w.Listeners()
	for i := range all {
		if l := &all[i]; l.Service == layout.ServiceKubelet && l.Leaf != "" && KubeletHasOwnPair(w) {
			l.Leaf, l.SelfManaged = "", true
		}
	}
	return all
}

var ownPair = lazy.Regexp(`(?m)^\s*"?(serverTLSBootstrap"?: *true|tlsCertFile"?: *["']?/)`)

// KubeletHasOwnPair reports whether the running kubelet asks the cluster for the certificate
// that it serves, or was told to read it from another file.
func KubeletHasOwnPair(w *layout.Want) bool {
	served := w.KubeletServing()
	return served != nil && slices.ContainsFunc(proc.Running(layout.ServiceKubelet, w.FilesOf(layout.ServiceKubelet)), func(p proc.Process) bool {
		config, file := Read(p.Flag("config")), p.Flag("tls-cert-file")
		asks := slices.Contains(p.Args, "--rotate-server-certificates") || p.Flag("rotate-server-certificates") == "true"
		return asks || (file != "" && file != served.Path) || (ownPair().Match(config) && !strings.Contains(string(config), served.Path))
	})
}

// flaggedAddress returns where the running program was told to have this listener, or "".
func flaggedAddress(w *layout.Want, l layout.Listener) string {
	for _, p := range proc.Running(l.Service, w.FilesOf(l.Service)) {
		host, port := p.Flag("bind-address"), p.Flag("secure-port")
		if l.Service == layout.ServiceEtcd {
			urls := p.Flag(map[bool]string{false: "listen-client-urls", true: "listen-peer-urls"}[l.Peers])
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

// Shake makes the handshake. A port that the layout does not know is told by the name in what it serves.
func (c *Contact) Shake(ctx context.Context) {
	if c.Result, c.Err = probe.Handshake(ctx, probe.Target{Address: c.Address, Clients: c.Clients, Timeout: c.Timeout}); c.Err != nil || c.Service != "" {
		return
	}
	if subject := c.Served().Subject; c.layout.Datastore && subject.CommonName == c.layout.Program && slices.Equal(subject.Organization, []string{c.layout.Program}) {
		c.Service, c.SelfManaged, c.CA, c.leaves = layout.ServiceServer, true, c.layout.Signs.APIServer, nil
	}
	for _, it := range c.leaves {
		if certs := ReadCerts(it.Path); len(it.Restart) > 0 && len(certs) > 0 && certs[0].Subject.CommonName == c.Served().Subject.CommonName {
			c.Service = it.Restart[0]
			return
		}
	}
}

// Served returns the leaf of a handshake that succeeded.
func (c *Contact) Served() *x509.Certificate { return c.Result.Chain[0] }

// Closed reports whether nothing listens there.
func (c *Contact) Closed() bool { return errors.Is(c.Err, probe.ErrClosed) }

// IsAPI reports whether it is an API server's port.
func (c *Contact) IsAPI() bool {
	return c.Result != nil && wire.IsAPI(c.Result.Chain)
}

// IsEtcd reports whether it may be the port of etcd's clients.
func (c *Contact) IsEtcd() bool {
	return c.Result != nil && !c.IsAPI() && !c.SelfManaged && !c.Peers && (layout.IsEtcd(c.Service) || c.Service == layout.ServiceServer)
}

// IsDynamic reports whether it is the port on which the nodes of k3s or RKE2 join.
func (c *Contact) IsDynamic() bool { return c.Result != nil && c.SelfManaged && c.CA != "" }

// Expired reports whether no peer can accept it.
func (c *Contact) Expired(now time.Time) bool {
	if c.Result != nil {
		return now.After(c.Served().NotAfter)
	}
	return slices.ContainsFunc(c.leaves, func(it *layout.Item) bool {
		certs := ReadCerts(it.Path)
		return len(certs) > 0 && now.After(certs[0].NotAfter)
	})
}

// Lags reports whether it serves another certificate than the one on disk.
func (c *Contact) Lags() bool {
	return c.Result != nil && len(c.leaves) > 0 &&
		!slices.ContainsFunc(c.leaves, func(it *layout.Item) bool { return ReadCerts(it.Path).Has(c.Served()) })
}

// Read returns a file's content, or nil. What is wrong with the layout's files is the survey's to say.
func Read(path string) []byte {
	data, _, _ := disk.Read(path, pki.MaxFileSize)
	return data
}

// ReadCerts returns a file's certificates, or none.
func ReadCerts(path string) plan.Certs {
	certs, _ := pki.ParseCerts(Read(path))
	return certs
}

// Pair returns the certificate and key as a client, or nothing if they do not belong together.
func Pair(certFile, keyFile []byte) []tls.Certificate {
	certs, _ := pki.ParseCerts(certFile)
	key, err := pki.ParseKey(keyFile, "")
	if err != nil || len(certs) == 0 || !pki.SameKey(key.Public(), certs[0].PublicKey) {
		return nil
	}
	return []tls.Certificate{probe.Pair(certs, key)}
}
