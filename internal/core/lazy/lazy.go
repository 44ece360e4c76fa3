// Package lazy puts work off until its result is needed. Every module call and every message
// starts a process, which uses few of the program's patterns and should not pay for the rest.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp is regexp.MustCompile for a package's variable. The first call of the result compiles it.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
