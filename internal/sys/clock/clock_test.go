package clock_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/certwright/certwright/internal/sys/clock"
)

func TestWhenAWaitLooks(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		wait         clock.Wait
		cancel, came time.Duration
		looks        []time.Duration
	}{
		"it comes about":            {clock.Wait{Limit: 9 * s, Pause: 2 * s}, time.Hour, 3 * s, []time.Duration{0, 2 * s, 4 * s}},
		"the last is at the limit":  {clock.Wait{Limit: 5 * s, Pause: 2 * s}, time.Hour, time.Hour, []time.Duration{0, 2 * s, 4 * s, 5 * s}},
		"only the context ends it":  {clock.Wait{Pause: 2 * s}, 5 * s, time.Hour, []time.Duration{0, 2 * s, 4 * s}},
		"the pauses grow with time": {clock.Wait{Pause: 40 * s, Slows: true}, time.Hour, 80 * s, []time.Duration{0, 40 * s, 81 * s}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.cancel)
			defer cancel()
			var looks []time.Duration
			begun := time.Now()
			came := c.wait.Until(ctx, func() bool {
				looks = append(looks, time.Since(begun))
				return time.Since(begun) >= c.came
			})
			if came != (c.came < time.Hour) || !slices.Equal(looks, c.looks) {
				t.Errorf("%s: got %t after looks at %v", name, came, looks)
			}
		})
	}
}
