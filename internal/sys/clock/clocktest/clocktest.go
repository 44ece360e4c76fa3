// Package clocktest has a clock for tests.
package clocktest

import (
	"sync/atomic"
	"time"
)

// Skipping is the machine's clock, except that a pause puts it forward and ends at once.
type Skipping struct{ ahead atomic.Int64 }

// Skipped is the sum of all pauses so far.
func (c *Skipping) Skipped() time.Duration { return time.Duration(c.ahead.Load()) }

// Now implements clock.Clock.
func (c *Skipping) Now() time.Time { return time.Now().Add(c.Skipped()) }

// After implements clock.Clock.
func (c *Skipping) After(d time.Duration) <-chan time.Time {
	c.ahead.Add(int64(d))
	return time.After(0)
}
