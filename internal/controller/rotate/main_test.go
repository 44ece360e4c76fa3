// The stand-in servers shake hands thousands of times, and gain nothing from a post-quantum key exchange.
//go:debug tlsmlkem=0

package rotate_test

import (
	"context"
	"runtime/debug"
	"testing"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/clock/clocktest"
)

func TestMain(m *testing.M) {
	sitetest.InMemory()
	debug.SetGCPercent(1000) // The heap is small, and would be collected hundreds of times a second.
	m.Run()
}

// hurried is an operation whose pauses on the controller take no time. Hosts wait for real
// processes and sockets, and so keep the real clock.
func hurried(op site.Operation) site.Operation {
	return func(ctx context.Context, job *site.Job) (*site.Result, error) {
		job.Transport = inRealTime{job.Transport}
		return op(clock.With(ctx, &clocktest.Skipping{}), job)
	}
}

type inRealTime struct{ transport.Transport }

func (t inRealTime) Call(ctx context.Context, host, name string, args []byte) ([]byte, error) {
	return t.Transport.Call(clock.With(ctx, clock.System{}), host, name, args)
}
