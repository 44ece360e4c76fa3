package inventory

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/certwright/certwright/internal/core/lazy"
)

// IsLocalhost reports whether Ansible takes name for the controller if it is not listed.
func IsLocalhost(name string) bool {
	return name == "localhost" || name == "127.0.0.1" || name == "::1"
}

var (
	bracketedPort = lazy.Regexp(`^\[(.*:.*:.*)\]:(\d+)$`)
	plainPort     = lazy.Regexp(`^((?:[^:\[\]]|\[[^\]]*\])+):(\d+)$`)
	hostRange     = lazy.Regexp(`^([^\[\]]*)\[(\w*):(\w+)(?::(\d+))?\](.*)$`)
)

const maxNameLength = 1024

// checkName refuses what can only be a slip in the name of a host or a group.
func checkName(kind, name string) error {
	odd := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	if name == "" || len(name) > maxNameLength || strings.ContainsFunc(name, odd) {
		return fmt.Errorf("the %s name %+.80q is empty, too long, or has an invisible character; type it again", kind, name)
	}
	return nil
}

// expandHosts turns "node[01:03]:2222" into names and a port.
func expandHosts(pattern string) (names []string, port json.Number, err error) {
	if err := checkName("host", pattern); err != nil {
		return nil, "", err
	}
	if name, _, found := strings.Cut(pattern, "="); found {
		// Anything but a variable's name may be the last line of a secret in base64.
		if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
			name = "name"
		}
		return nil, "", fmt.Errorf("%s=... stands where a host name should; put it after a host, or among a group's vars", name)
	}
	if strings.ContainsAny(pattern, " ,") || strings.HasSuffix(pattern, ":") && !strings.HasSuffix(pattern, "::") {
		return nil, "", fmt.Errorf("%q is not a host name; write one host on each line", pattern)
	}
	m := bracketedPort().FindStringSubmatch(pattern)
	if m == nil || strings.IndexByte(m[1], ']') < strings.IndexByte(m[1], '[') || hostRange().MatchString(pattern) && !strings.Contains(m[1], "::") && strings.Count(m[1], ":") == 2 {
		m = plainPort().FindStringSubmatch(pattern)
	}
	if m != nil {
		pattern, port = m[1], json.Number(cmp.Or(strings.TrimLeft(m[2], "0"), "0"))
	}
	names = []string{""}
	for rest := pattern; rest != ""; {
		values := []string{rest}
		if m := hostRange().FindStringSubmatch(rest); m != nil {
			if values, err = expandRange(m[1], m[2], m[3], m[4], maxHosts/len(names)); err != nil {
				return nil, "", fmt.Errorf("the range in %q %w", pattern, err)
			}
			rest = m[5]
		} else if rest = ""; strings.ContainsAny(values[0], "[]") {
			return nil, "", fmt.Errorf("%q has brackets that are not a range such as [1:3] or [a:c]", pattern)
		}
		longer := make([]string, 0, len(names)*len(values))
		for _, name := range names {
			for _, value := range values {
				longer = append(longer, name+value)
			}
		}
		names = longer
	}
	return names, port, nil
}

func expandRange(prefix, from, to, stride string, most int) ([]string, error) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	from = cmp.Or(from, "0")
	step, stepErr := strconv.Atoi(cmp.Or(stride, "1"))
	first, firstErr := strconv.Atoi(from)
	last, lastErr := strconv.Atoi(to)
	width := 0
	if len(from) > 1 && from[0] == '0' {
		width = len(from)
	}
	format := func(i int) string { return fmt.Sprintf("%0*d", width, i) }
	if len(from) == 1 && len(to) == 1 && firstErr != nil && lastErr != nil {
		first, last, firstErr, lastErr = strings.Index(letters, from), strings.Index(letters, to), nil, nil
		format = func(i int) string { return letters[i : i+1] }
	}
	switch {
	case cmp.Or(stepErr, firstErr, lastErr) != nil || step < 1 || first < 0 || first > last:
		return nil, fmt.Errorf("must go up from %s, in numbers or in single letters", from)
	case width > 0 && len(to) != width:
		return nil, fmt.Errorf("must end in a number of %d digits, as it starts", width)
	case (last-first)/step >= most:
		return nil, fmt.Errorf("makes more than %d hosts", maxHosts)
	}
	values := make([]string, (last-first)/step+1)
	for i := range values {
		values[i] = prefix + format(first+i*step)
	}
	return values, nil
}
