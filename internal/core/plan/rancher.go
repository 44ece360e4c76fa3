package plan

import (
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/problem"
)

// rancher looks at what the configuration of k3s or RKE2 makes of the layout's files.
func (p *planner) rancher() {
	h, program := &p.Want.Host, p.Want.Layout.Program
	found := h.Found.Rancher
	if found == nil {
		return
	}
	if found.Obstacle != "" {
		p.obstacle(nil, change.Content, problem.New(problem.DistroConfig, "", "%s", found.Obstacle))
	}
	if len(found.Unserved) > 0 {
		p.warn("port %d serves a certificate that %s makes itself, and that lacks %s; add them to tls-san in its configuration, and restart it",
			h.APIPort(), program, strings.Join(found.Unserved, ", "))
	}
	if h.Is(layout.ControlPlane) && h.Cluster.AgentToken && h.Config == "" && !found.Configured && !p.Have.Started {
		p.warn("pki_root is not the usual one, so %s gets no configuration file; start it with --agent-token-file %s, or set pki_config_root", program, p.Want.Abs("agent-token"))
	}
}
