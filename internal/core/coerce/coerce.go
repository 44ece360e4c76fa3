// Package coerce converts values as Ansible's own modules do.
package coerce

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

// SplitList reads the string form of a list.
func SplitList(s string) []string {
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
