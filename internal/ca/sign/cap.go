package sign

import (
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

// CapUser shortens the certificate of a client of the Kubernetes API to pki_user_max_valid_for: as the
// CA directory records it, or as the caller's inventory has it if that is less. Either may be zero.
// The cluster's own parts are no users, and would stop. It returns a warning if a longer lifetime was asked for.
func (is *Issuer) CapUser(want *layout.Cert, inventory time.Duration) (warnings []string, err error) {
	limit, err := pki.ParseDuration(is.State.UserMaxValidFor)
	if err != nil {
		return nil, fmt.Errorf("%s records a cap on users' lifetimes that cannot be read: %w; run site, which sets it anew", is.Path, err)
	}
	if inventory != 0 && (limit == 0 || inventory < limit) {
		limit = inventory
	}
	if limit == 0 || want.ValidFor <= limit || layout.IsComponent(want.CommonName) {
		return nil, nil
	}
	if want.ValidForStated {
		warnings = []string{fmt.Sprintf("the certificate of %q lasts %s and not %s, since pki_user_max_valid_for allows no more",
			want.CommonName, pki.FormatDuration(limit), pki.FormatDuration(want.ValidFor))}
	}
	// A window that was meant for the longer life would have every run reissue it.
	if want.ValidFor, want.ValidForStated = limit, true; want.RenewBefore >= limit {
		want.RenewBefore = 0
	}
	return warnings, nil
}
