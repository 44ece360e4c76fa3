package bridge

import (
	"github.com/certwright/certwright/internal/fleet"
	"github.com/certwright/certwright/internal/podsecurity/rollout"
	"github.com/certwright/certwright/internal/rotate"
)

// Operations returns what the option "operation" of cluster_pki can name.
func Operations() map[string]fleet.Operation {
	return map[string]fleet.Operation{
		"audit": fleet.Audit,
		// One line an operation.
		"site":            fleet.Site,
		"undo":            fleet.Undo,
		"renew":           rotate.Renew,
		"rotate_ca":       rotate.CAs,
		"rotate_secrets":  rotate.Secrets,
		"user_kubeconfig": fleet.UserKubeconfig,
		"pod_security":    rollout.Operation,
	}
}
