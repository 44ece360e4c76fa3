package pki

import (
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strings"
)

// Permits checks canonical names against the name constraints of the whole chain.
func (ca *CA) Permits(names []string) error {
	for _, cert := range ca.Path() {
		for _, name := range names {
			if why := forbids(cert, name); why != "" {
				return fmt.Errorf("the name constraints of the CA %q forbid %q: %s; drop the name or use another CA", cert.Subject, name, why)
			}
		}
	}
	return nil
}

func forbids(ca *x509.Certificate, name string) string {
	if ip := net.ParseIP(name); ip != nil {
		holds := func(n *net.IPNet) bool { return n.Contains(ip) }
		return judge(ca.PermittedIPRanges, ca.ExcludedIPRanges, holds, holds)
	}
	within := func(domain string) bool { return inDomain(name, domain) }
	// A wildcard is also excluded when one of the names that it stands for is.
	touches := func(domain string) bool {
		_, parent, _ := strings.Cut(domain, ".")
		return within(domain) || !strings.HasPrefix(domain, ".") && strings.EqualFold(name, "*."+parent)
	}
	return judge(ca.PermittedDNSDomains, ca.ExcludedDNSDomains, within, touches)
}

func judge[T any](permitted, excluded []T, within, touches func(T) bool) string {
	if i := slices.IndexFunc(excluded, touches); i >= 0 {
		return fmt.Sprintf("they exclude %v", excluded[i])
	}
	if len(permitted) > 0 && !slices.ContainsFunc(permitted, within) {
		return fmt.Sprintf("they permit only %v", permitted)
	}
	return ""
}

func inDomain(name, domain string) bool {
	domain = strings.ToLower(domain)
	if domain == "" || domain[0] == '.' {
		return strings.HasSuffix(name, domain)
	}
	return name == domain || strings.HasSuffix(name, "."+domain)
}

// Allows reports why the chain cannot vouch for a certificate of this profile.
// [CA.Issue] asks it too; a batch asks first, so that it fails before any work.
func (ca *CA) Allows(p Profile) error {
	if len(p.Names) > MaxNames {
		return fmt.Errorf("%d names are more than the limit of %d for one certificate", len(p.Names), MaxNames)
	}
	constrained := false
	for _, cert := range ca.Path() {
		if allowed := UsageOf(cert); p.Usage&^allowed != 0 {
			return fmt.Errorf("the CA %q is limited to the usage %q and cannot vouch for %q; use another CA", cert.Subject, allowed, p.Usage)
		}
		constrained = constrained || len(cert.PermittedDNSDomains)+len(cert.ExcludedDNSDomains) > 0
	}
	// Where there is no DNS name, OpenSSL holds a common name that looks like
	// one against the constraints.
	if constrained && !slices.ContainsFunc(p.Names, func(name string) bool { return net.ParseIP(name) == nil }) {
		if name, err := hostName(p.commonName()); err == nil && strings.Contains(name, ".") {
			return ca.Permits(append([]string{name}, p.Names...))
		}
	}
	return ca.Permits(p.Names)
}

// AllowsSubCA checks the path length limits of the chain.
func (ca *CA) AllowsSubCA() error {
	for below, cert := range ca.Path() {
		if limited := cert.MaxPathLen > 0 || cert.MaxPathLenZero; limited && cert.MaxPathLen <= below {
			return fmt.Errorf("the CA %q has a path length of %d, which allows no further CA below it; use a parent that does", cert.Subject, cert.MaxPathLen)
		}
	}
	return nil
}
