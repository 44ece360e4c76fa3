package finding

import (
	"fmt"
	"time"
)

// Plural counts a noun whose plural ends in "s".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Span says roughly how far apart two times are, rounding down. It counts in seconds,
// since a certificate may end later than a time.Duration reaches.
func Span(a, b time.Time) string {
	const minute, hour, day, year = 60, 3600, 86400, 365 * 86400
	seconds := max(a.Unix()-b.Unix(), b.Unix()-a.Unix())
	for _, unit := range []struct {
		size int64
		name string
	}{{year, "year"}, {day, "day"}, {hour, "hour"}, {minute, "minute"}} {
		if seconds >= 2*unit.size {
			return Plural(int(seconds/unit.size), unit.name)
		}
	}
	return Plural(int(seconds), "second")
}

// Ends says "expires in 3 days" or "expired 3 days ago".
func Ends(end, now time.Time) string {
	if end.Before(now) {
		return "expired " + Span(end, now) + " ago"
	}
	return "expires in " + Span(end, now)
}

// Date is the day of t in UTC.
func Date(t time.Time) string { return t.UTC().Format(time.DateOnly) }
