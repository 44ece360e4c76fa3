package pki

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/lazy"
)

// Calendar units as certificates count them.
const (
	Day  = 24 * time.Hour
	Year = 365 * Day
)

// maxDuration keeps sums of lifetimes and margins inside a time.Duration.
const maxDuration = 200 * Year

var (
	// A capital M is not taken: it could mean months.
	durationPart = lazy.Regexp(`^([0-9]+(?:\.[0-9]+)?) ?([yYdDhHmsS]) ?`)
	bareNumber   = lazy.Regexp(`^[0-9]+(\.[0-9]+)?$`)
	units        = map[string]time.Duration{"y": Year, "d": Day, "h": time.Hour, "m": time.Minute, "s": time.Second}
)

// ParseDuration reads "10y", "90d", "12h", "30m", "45s", a sum such as
// "1h30m", or a bare number of days. Nil and "" mean "not set" and give 0.
func ParseDuration(v any) (time.Duration, error) {
	if v == nil {
		return 0, nil
	}
	typed := strings.TrimSpace(fmt.Sprint(v))
	if typed == "" {
		return 0, nil
	}
	rest := typed
	if bareNumber().MatchString(rest) {
		rest += "d"
	}
	var seconds float64
	for rest != "" {
		part := durationPart().FindStringSubmatch(rest)
		if part == nil {
			return 0, fmt.Errorf("%s is not a duration; write it like 10y, 90d, 12h, 30m or 45s, or as a number of days", quote(typed))
		}
		count, _ := strconv.ParseFloat(part[1], 64) // An overflow gives +Inf, which is refused below.
		seconds += count * units[strings.ToLower(part[2])].Seconds()
		rest = rest[len(part[0]):]
	}
	if seconds < 1 || seconds > maxDuration.Seconds() {
		return 0, fmt.Errorf("the duration %s is out of range; give one from 1s to %s", quote(typed), FormatDuration(maxDuration))
	}
	return time.Duration(math.Round(seconds)) * time.Second, nil
}

// FormatDuration writes whole seconds in the largest unit that holds them
// exactly, so that [ParseDuration] reads the same value back.
func FormatDuration(d time.Duration) string {
	d = d.Round(time.Second)
	for _, name := range []string{"y", "d", "h", "m"} {
		if unit := units[name]; d != 0 && d%unit == 0 {
			return fmt.Sprintf("%d%s", int64(d/unit), name)
		}
	}
	return fmt.Sprintf("%ds", int64(d/time.Second))
}
