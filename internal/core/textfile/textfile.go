// Package textfile turns the bytes of a file that a person saved into text.
package textfile

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode reads UTF-8, or the UTF-16 that a byte-order mark announces, and drops the mark.
func Decode(data []byte) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data)) // Bad input becomes U+FFFD, not an error.
	return text
}
