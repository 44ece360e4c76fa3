package layout

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// A Rancher is what the configuration of k3s or RKE2 says on one host. It holds no secret.
type Rancher struct {
	// Configured is set if that configuration is about the host's root. Root is set if its data-dir moves that.
	Configured bool   `json:"configured,omitempty"`
	Root       string `json:"root,omitempty"`
	// Joins is set if the node looks for its cluster at another server.
	Joins bool `json:"joins,omitempty"`
	// NoEtcd and NoAPI are set on a server that runs without that part.
	NoEtcd bool `json:"no_etcd,omitempty"`
	NoAPI  bool `json:"no_api,omitempty"`
	// Port is https-listen-port, and Loopback the address that follows from service-cidr.
	Port     int    `json:"port,omitempty"`
	Loopback string `json:"loopback,omitempty"`
	// TokenIn and AgentTokenIn are the files in which the user gives a server its passwords.
	TokenIn      string `json:"token_in,omitempty"`
	AgentTokenIn string `json:"agent_token_in,omitempty"`
	// OldAgentToken is set if the root has a file agent-token, at which an agent may be pointed.
	OldAgentToken bool `json:"old_agent_token,omitempty"`
	// Unserved are those of PublicNames that the dynamic certificate lacks.
	Unserved []string `json:"unserved,omitempty"`
	// Obstacle says why the host's files must be left alone, and its program not restarted.
	Obstacle string `json:"obstacle,omitempty"`
}

// Rancher returns what was found of k3s or RKE2, which is empty where nothing was.
func (h *Host) Rancher() *Rancher { return cmp.Or(h.Found.Rancher, &Rancher{}) }

// FilesRoot is the folder of the host's files: Root, unless the distribution is configured with another.
func (h *Host) FilesRoot() string {
	return cmp.Or(h.Rancher().Root, h.Root)
}

// PublicNames are those by which the inventory says that clients reach any API server.
func (h *Host) PublicNames() []string {
	names := slices.Clone(h.Cluster.APINames)
	if host := h.endpointHost(); host != "" && !h.Cluster.OwnEndpoint && !slices.Contains(names, host) {
		names = append(names, host)
	}
	return names
}

// innerHost is where a server's own parts reach each other.
func (h *Host) innerHost() string {
	if h.Cluster.ServiceCIDRs[0].Addr().Is6() {
		return cmp.Or(h.Rancher().Loopback, "::1")
	}
	return cmp.Or(h.Rancher().Loopback, "127.0.0.1")
}

// DropIn is the file that points the program at its token.
const DropIn = InConfig + "config.yaml.d/50-certwright.yaml"

// DynamicCert holds the pair that a server makes for the port on which nodes join. It keeps that
// pair, whatever becomes of its CA, unless it is near its end or DynamicTrigger exists at a start.
const (
	DynamicCert    = "tls/dynamic-cert.json"
	DynamicTrigger = "tls/dynamic-cert-regenerate"
)

// RancherOption returns the long name of an option of k3s or RKE2.
func RancherOption(name string) string {
	return cmp.Or(map[string]string{"c": "config", "d": "data-dir", "i": "node-ip", "s": "server", "t": "token"}[name], name)
}

// RancherOptions yields each option of such a command line, with its value.
func RancherOptions(words []string) iter.Seq2[string, string] {
	return func(yield func(option, value string) bool) {
		for i, word := range words {
			option, value, joined := strings.Cut(strings.TrimLeft(word, "-"), "=")
			// Of the options that certwright asks about, these take no value.
			if isSwitch := strings.HasPrefix(option, "disable-") || option == "cluster-init" || option == "secrets-encryption"; !joined {
				if value = "true"; !isSwitch && i+1 < len(words) {
					value = words[i+1]
				}
			}
			if strings.HasPrefix(word, "-") && !yield(RancherOption(option), value) {
				return
			}
		}
	}
}
