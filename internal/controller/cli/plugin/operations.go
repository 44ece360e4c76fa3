package plugin

import (
	"github.com/certwright/certwright/internal/controller/access"
	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/rollout"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
)

// Operations returns what the option "operation" of cluster_pki can name.
func Operations() map[string]site.Operation {
	return map[string]site.Operation{
		"access":          access.Operation,
		"audit":           audit.Audit,
		"site":            record.Keeping(site.Site),
		"undo":            site.Undo,
		"renew":           record.Keeping(rotate.Renew),
		"rotate_ca":       record.Rotating(rotate.CAs),
		"rotate_secrets":  record.Rotating(rotate.Secrets),
		"backup":          record.Backup,
		"revoke":          record.Keeping(record.RevokeListed),
		"user_kubeconfig": site.UserKubeconfig,
		"pod_security":    rollout.Operation,
	}
}
