package disk

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

var (
	halted    atomic.Bool
	writers   sync.RWMutex
	errHalted = errors.New("the program was interrupted")
)

// Halt is for a process that is about to exit. Writes that have not taken effect are given
// up, and it returns once those that have are complete. Later writes never return.
func Halt() {
	halted.Store(true)
	writers.Lock()
}

// writing holds Halt up until done is called.
func writing() (done func()) {
	writers.RLock()
	return writers.RUnlock
}

// haltable ends a long write at Halt.
type haltable struct{ io.Writer }

func (h haltable) Write(p []byte) (int, error) {
	if halted.Load() {
		return 0, errHalted
	}
	return h.Writer.Write(p)
}
