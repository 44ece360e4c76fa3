// Package shown prepares text for a screen or a log. Messages quote what users typed and
// what hosts said, so every one passes through here on its way out of the program.
package shown

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/certwright/certwright/internal/core/lazy"
)

const mask = "[a secret, not shown]"

// marked matches the secrets that say what they are, also when quoted, folded or cut short:
// a private key in PEM, age's identity, the password of a K10 token, Vault's tokens, a JSON web token and the password in a URL.
var marked = lazy.Regexp(`(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----(?:.*?-----END [A-Z0-9 ]*-----|(?:[^"\s]|\s+[\w+/=]{16,})*)` +
	`|(?i:AGE-SECRET-KEY-[\w-]{8,})|K10[0-9a-f]{64}::[^"\s]+|\bhv[sbr]\.[\w-]{24,}|eyJ[\w-]{8,}\.[\w-]{8,}[\w.-]*|(://[^/\s:@"]*:)[^/\s@"]+(@)`)

// encoded matches a long run of base64. SSH's fingerprints and public keys are told by their start.
var encoded = lazy.Regexp(`(?:SHA256:)?[A-Za-z0-9+/]{40,}=*`)

// Hide masks whatever looks like a key or a token.
func Hide(text string) string {
	return encoded().ReplaceAllStringFunc(marked().ReplaceAllString(text, "${1}"+mask+"${2}"), func(run string) string {
		if strings.HasPrefix(run, "SHA256:") || strings.HasPrefix(run, "AAAA") || !random(run) {
			return run
		}
		return mask
	})
}

// random tells encoded bytes from a path or from words, which seldom change between capitals, small letters and digits.
func random(run string) bool {
	const upper, lower, other = 0, 1, 2
	var counts [3]int
	changes, last := 0, other
	for _, r := range run {
		class := other
		if unicode.IsUpper(r) {
			class = upper
		} else if unicode.IsLower(r) {
			class = lower
		}
		if counts[class]++; class != last {
			changes++
		}
		last = class
	}
	n := len(run)
	return counts[upper] >= n/4 && counts[lower] >= n/6 && changes >= n*2/5 && strings.Count(run, "/") <= n/8
}

// Marked reports whether text holds what can only be a secret.
func Marked(text string) bool { return marked().MatchString(text) }

// Line spells out what a terminal would obey or hide: escape sequences, line breaks and
// changes of writing direction.
func Line(text string) string { return spell(text, "") }

// Text is Hide and then Line, but for line breaks and tabs.
func Text(text string) string { return spell(Hide(text), "\n\t") }

// Texts is Text for each of a list.
func Texts(texts []string) []string {
	var out []string
	for _, text := range texts {
		out = append(out, Text(text))
	}
	return out
}

func spell(text, allowed string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || strings.ContainsRune(allowed, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
