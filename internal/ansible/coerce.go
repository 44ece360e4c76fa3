package ansible

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// The coercions take values as encoding/json decodes them. Their errors complete a
// sentence that starts with the value's name, and never quote the value.

// String reads a value as Ansible's type "str" does, but refuses a list or a mapping.
func String(v any) (string, error) {
	switch v := v.(type) {
	case string:
		return v, nil
	case json.Number:
		return v.String(), nil
	case int, int64, uint64:
		return fmt.Sprint(v), nil
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case bool:
		if v {
			return "True", nil
		}
		return "False", nil
	}
	return "", fmt.Errorf("must be a string, not %s", kindOf(v))
}

// Bool reads a value as Ansible's type "bool" does.
func Bool(v any) (bool, error) {
	s, _ := String(v) // What is no string matches no word.
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "true", "t", "yes", "y", "on", "1", "1.0":
		return true, nil
	case "false", "f", "no", "n", "off", "0", "0.0":
		return false, nil
	}
	return false, fmt.Errorf("must be true or false (or yes, no, on, off, 1, 0), not %s", kindOf(v))
}

// Int reads a value as Ansible's type "int" does.
func Int(v any) (int, error) {
	s, _ := String(v) // What is no string parses as no number.
	s = strings.TrimSpace(s)
	if n, err := strconv.Atoi(s); err == nil {
		return n, nil
	}
	if f, err := strconv.ParseFloat(s, 64); err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return int(f), nil
	}
	return 0, fmt.Errorf("must be a whole number, not %s", kindOf(v))
}

// splitList reads the string form of a list.
func splitList(s string) []string {
	items := []string{}
	for item := range strings.SplitSeq(s, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func kindOf(v any) string {
	switch v.(type) {
	case nil:
		return "null"
	case []any, []string:
		return "a list"
	case map[string]any:
		return "a mapping"
	case string:
		return "this text"
	case bool:
		return "true or false"
	}
	return "this number"
}

// Nearest returns the candidate that word is most likely a slip for, or "" if none is close.
func Nearest(word string, candidates []string) string {
	const longest = 200
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", math.MaxInt
	for _, candidate := range candidates {
		c := strings.ToLower(candidate)
		d := Distance(word, c)
		related := min(len(word), len(c)) >= 3 && (strings.Contains(c, word) || strings.Contains(word, c))
		if d < bestDistance && (related || d <= max(1, (len(c)+1)/3)) {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// Distance counts the insertions, deletions, substitutions and swaps that turn a into b.
func Distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			d[i][j] = min(d[i-1][j], d[i][j-1], d[i-1][j-1]) + 1
			if a[i-1] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-1][j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
