package dispatch

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/certwright/certwright/internal/sys/disk"
)

// StatusInterrupted is the exit status after a signal, as a shell gives it for Ctrl-C.
const StatusInterrupted = 130

// A watched context notes whether anything waits for its end.
type watched struct {
	context.Context
	seen atomic.Bool
}

func (w *watched) Done() <-chan struct{} {
	w.seen.Store(true)
	return w.Context.Done()
}

// Interruptible returns a context that ends at the first SIGINT, SIGTERM or SIGHUP. A command
// that watches it ends in its own good order. Any other could not notice, whether it waits
// for a lock, reads a pipe or works through a ledger, so it is ended here: at once, but never
// in the middle of a switch of files. A second signal has its usual effect.
func Interruptible(program string) context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	w := &watched{Context: ctx}
	context.AfterFunc(ctx, func() {
		if stop(); !w.seen.Load() {
			disk.Halt()
			fmt.Fprintf(os.Stderr, "%s: interrupted; run the command again to finish\n", program)
			os.Exit(StatusInterrupted)
		}
	})
	return w
}
