package words

import (
	"cmp"

	"github.com/certwright/certwright/internal/core/lazy"
)

// word takes in slashes, and dots and dashes between letters, so that no part of a path or a host's name is a word.
var word = lazy.Regexp(`[\w/]+(?:[.-][\w/]+)*`)

// Rename has a message call each setting what the user did. The engine's messages use the
// role variables' names; typed returns the option or flag that stands for one, or "".
func Rename(message string, typed func(name string) string) string {
	return word().ReplaceAllStringFunc(message, func(name string) string { return cmp.Or(typed(name), name) })
}
