package probe

import (
	"context"
	"crypto/x509"
	"net"
	"slices"
)

// OnThisHost returns the address at which to look for one of this host's own listeners.
// That is address itself if it belongs to an interface here. Behind NAT it does not, and
// might lead anywhere; then it is an address of leaf, which may be nil, or else loopback.
func OnThisHost(ctx context.Context, address string, leaf *x509.Certificate) string {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return address
	}
	interfaces, _ := net.InterfaceAddrs()
	onInterface := func(ip net.IP) bool {
		return !ip.IsLoopback() && slices.ContainsFunc(interfaces, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		})
	}
	if ip := net.ParseIP(host); ip.IsLoopback() || onInterface(ip) {
		return address
	}
	ctx, cancel := context.WithTimeout(ctx, DefaultTimeout/5)
	defer cancel()
	// A host's own name often resolves to a loopback address at which nothing listens.
	candidates, _ := net.DefaultResolver.LookupIP(ctx, "ip", host)
	if leaf != nil {
		candidates = append(candidates, leaf.IPAddresses...)
	}
	if i := slices.IndexFunc(candidates, onInterface); i >= 0 {
		return net.JoinHostPort(candidates[i].String(), port)
	}
	return net.JoinHostPort("127.0.0.1", port)
}
