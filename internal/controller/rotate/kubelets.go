package rotate

import (
	"context"
	"slices"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// restartKubelets has the kubelets of some hosts fetch anew what they give their pods.
func (r *operation) restartKubelets(ctx context.Context, expect wire.Expect, of func(*roll.Member) bool) error {
	return r.Roller(expect).Pass(ctx, roll.Scope{Also: func(m *roll.Member) []string {
		if of(m) {
			return []string{kubelet(m)}
		}
		return nil
	}})
}

// kubelet returns the service that runs the host's kubelet, or "".
func kubelet(m *roll.Member) string {
	if i := slices.IndexFunc(m.Services, func(s string) bool {
		return s == layout.ServiceKubelet || s == layout.ServiceAgent || s == layout.ServiceServer
	}); i >= 0 {
		return m.Services[i]
	}
	return ""
}
