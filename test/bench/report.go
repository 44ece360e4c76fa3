package main

import (
	"fmt"
	"time"
)

// megabytes is an amount of memory or data, in millions of bytes.
type megabytes float64

func (m megabytes) String() string { return fmt.Sprintf("%.1f MB", float64(m)) }

// show prints a figure that has no target.
func (b *bench) show(what string, value any) {
	if d, ok := value.(time.Duration); ok {
		if value = fmt.Sprintf("%.2f s", d.Seconds()); d < time.Second {
			value = fmt.Sprintf("%.1f ms", d.Seconds()*1000)
		}
	}
	fmt.Printf("  %-62s %10v\n", what, value)
}

func (b *bench) judge(what, value, target string, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
		*b.missed = append(*b.missed, fmt.Sprintf("%s: %s, target %s", what, value, target))
	}
	fmt.Printf("  %-62s %10s   %s: %s\n", what, value, target, verdict)
}

// atLeast and atMost print a ratio with its target.
func (b *bench) atLeast(what string, ratio, target float64) {
	b.judge(what, fmt.Sprintf("%.2fx", ratio), fmt.Sprintf("at least %gx", target), ratio >= target)
}

func (b *bench) atMost(what string, ratio, target float64) {
	b.judge(what, fmt.Sprintf("%.2fx", ratio), fmt.Sprintf("at most %gx", target), ratio <= target)
}

func (b *bench) under(what string, used, target megabytes) {
	b.judge(what, used.String(), fmt.Sprintf("under %g MB", float64(target)), used < target)
}

func ratio[T time.Duration | megabytes](a, b T) float64 { return float64(a) / float64(b) }
