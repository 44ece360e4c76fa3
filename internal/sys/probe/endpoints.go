package probe

import (
	"context"
	"sync"

	"github.com/certwright/certwright/internal/core/cadir"
)

// Each shakes hands with several listeners at once, and shows them no certificate.
func Each(ctx context.Context, addresses []string) []cadir.Handshake {
	all := make([]cadir.Handshake, len(addresses))
	var group sync.WaitGroup
	for i, address := range addresses {
		group.Go(func() {
			if r, err := Handshake(ctx, Target{Address: address}); err != nil {
				all[i] = cadir.Handshake{Address: address, Error: err.Error()}
			} else {
				all[i] = cadir.Handshake{Address: address, Chain: r.Chain, Accepts: r.Issuers}
			}
		})
	}
	group.Wait()
	return all
}
