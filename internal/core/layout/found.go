package layout

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/certwright/certwright/internal/core/lazy"
)

// Found is what only the host itself can tell. It finds that anew for each call, and reports it with its files.
type Found struct {
	// Routes are the addresses of its default routes, where Host.ByRoute asks for them.
	Routes []netip.Addr `json:"routes,omitempty"`
	// Elsewhere is set if Host.ConfigGuessed, and the cluster's files are in the usual folder.
	Elsewhere bool `json:"elsewhere,omitempty"`
	// API is nil unless it has an API server, as a static pod or a process.
	API *APIServer `json:"api,omitempty"`
	// Rancher is nil unless the layout is of k3s or RKE2.
	Rancher *Rancher `json:"rancher,omitempty"`
}

// IsZero reports whether nothing was found.
func (f Found) IsZero() bool {
	return len(f.Routes) == 0 && !f.Elsewhere && f.API == nil && f.Rancher == nil
}

// An APIServer is what that program's own image and flags say.
type APIServer struct {
	Version Version `json:"version,omitempty"`
	// Moved has the files that it reads in place of the layout's, by the name of their secret.
	Moved map[string]string `json:"moved,omitempty"`
	// Unused has the secrets whose files it does not read, each with the file that it reads instead, if any.
	Unused map[string]string `json:"unused,omitempty"`
	// Pairs are the certificates, each with its key, that it reads and the layout does not have.
	Pairs [][2]string `json:"pairs,omitempty"`
}

// A Version is a release 1.x.y of Kubernetes, as a number that sorts. Zero is unknown.
type Version int

// Release returns the Version 1.minor.patch.
func Release(minor, patch int) Version { return Version(minor*1000 + patch) }

var versionPattern = lazy.Regexp(`^[vV]?1\.(\d{1,3})(?:\.(\d{1,3}|x))?([-+].*)?$`)

// ParseVersion reads "1.30" or "v1.30.2". The result is zero for anything else.
func ParseVersion(text string) Version {
	match := versionPattern().FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	minor, _ := strconv.Atoi(match[1]) // The pattern allows only digits.
	patch, _ := strconv.Atoi(match[2]) // None, or x, is the first.
	return Release(minor, patch)
}

// Minor is the x of 1.x.y.
func (v Version) Minor() int { return int(v) / 1000 }

// routed returns the host's addresses with those of its default routes, at which its servers
// listen. A host that is only a node is not taken at its word: it could claim the API's address.
func (h *Host) routed() []string {
	if !h.Is(Etcd | ControlPlane) {
		return h.Addresses
	}
	addresses := slices.Clone(h.Addresses)
	// A host that is reached on loopback shares its routes with others.
	first, _ := netip.ParseAddr(h.Address())
	for _, route := range h.Found.Routes[:min(len(h.Found.Routes), len(h.ByRoute))] {
		name := route.WithZone("").String()
		if slices.Contains(addresses, name) && first.IsLoopback() {
			continue
		}
		addresses = slices.DeleteFunc(addresses, func(a string) bool { return a == name })
		if h.ByRoute[0].Advertised && h.ByRoute[0].IPv6 == route.Is6() && !first.IsLoopback() {
			addresses = slices.Insert(addresses, 0, name)
		} else {
			addresses = append(addresses, name)
		}
	}
	return addresses
}

// A Route is a default route whose address the installer takes for the host's.
type Route struct {
	IPv6 bool `json:"ipv6,omitempty"`
	// Advertised is set if that address comes before the host's others.
	Advertised bool `json:"advertised,omitempty"`
}
