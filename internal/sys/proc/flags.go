package proc

import "strings"

// Flags returns each value that a command line gives a flag, whose name has no dashes before it.
// etcd takes one dash there, k3s's options none, and Kubernetes takes underscores within.
func Flags(args []string, name string) (values []string) {
	for i, arg := range args {
		given, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		switch {
		case strings.ReplaceAll(given, "_", "-") != name:
		case joined:
			values = append(values, value)
		case i+1 < len(args):
			values = append(values, args[i+1])
		}
	}
	return values
}

// Flag returns the last of them, which is the one that counts, or "".
func Flag(args []string, name string) string {
	if values := Flags(args, name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}
