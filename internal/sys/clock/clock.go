// Package clock is where code that waits gets its time from. The clock travels in the
// context, as the end of a wait does, so that a test can sit out minutes at no cost.
package clock

import (
	"context"
	"time"
)

// A Clock tells the time and lets it pass.
type Clock interface {
	Now() time.Time
	After(time.Duration) <-chan time.Time
}

// System is the machine's clock, and that of a context which was given no other.
type System struct{}

// Now is time.Now.
func (System) Now() time.Time { return time.Now() }

// After is time.After.
func (System) After(d time.Duration) <-chan time.Time { return time.After(d) }

type key struct{}

// With returns a context whose waits go by c.
func With(ctx context.Context, c Clock) context.Context { return context.WithValue(ctx, key{}, c) }

func of(ctx context.Context) Clock {
	if c, ok := ctx.Value(key{}).(Clock); ok {
		return c
	}
	return System{}
}

// Now returns the time by the context's clock.
func Now(ctx context.Context) time.Time { return of(ctx).Now() }

// Since returns how long ago t was.
func Since(ctx context.Context, t time.Time) time.Duration { return Now(ctx).Sub(t) }

// Sleep waits, and reports whether it did so to the end.
func Sleep(ctx context.Context, d time.Duration) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-of(ctx).After(d):
		return true
	}
}

// A Wait is a way to look for something again and again.
type Wait struct {
	// Limit is when the last look is taken. With zero, only the context ends the wait.
	Limit time.Duration
	// Pause lies between two looks. With Slows, it grows by a fortieth of the time so far.
	Pause time.Duration
	Slows bool
}

// Until looks at once and after each pause, and reports whether done came true in time.
func (w Wait) Until(ctx context.Context, done func() bool) bool {
	for begun := Now(ctx); !done(); {
		waited, pause := Since(ctx, begun), w.Pause
		if w.Slows {
			pause += waited / 40
		}
		if w.Limit != 0 {
			if waited >= w.Limit {
				return false
			}
			pause = min(pause, w.Limit-waited)
		}
		if !Sleep(ctx, pause) {
			return false
		}
	}
	return true
}
