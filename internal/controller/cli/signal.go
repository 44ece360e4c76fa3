package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/certwright/certwright/internal/sys/disk"
)

// A watched context notes whether anything waits for its end.
type watched struct {
	context.Context
	seen atomic.Bool
}

func (w *watched) Done() <-chan struct{} {
	w.seen.Store(true)
	return w.Context.Done()
}

// interruptible returns a context that ends at the first SIGINT, SIGTERM or SIGHUP. A command
// that watches it ends in its own good order. Any other could not notice, whether it waits
// for a lock, reads a pipe or works through a ledger, so it is ended here: at once, but never
// in the middle of a switch of files. A second signal has its usual effect.
func (p *Program) interruptible() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	w := &watched{Context: ctx}
	context.AfterFunc(ctx, func() {
		if stop(); !w.seen.Load() {
			disk.Halt()
			fmt.Fprintf(os.Stderr, "%s: interrupted; run the command again to finish\n", p.Name)
			os.Exit(statusInterrupted)
		}
	})
	return w
}
