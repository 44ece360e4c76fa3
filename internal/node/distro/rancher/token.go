package rancher

import (
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/lazy"
)

// Pin matches the part of a secure token that is a hash of the server CA.
var Pin = lazy.Regexp(`K10[0-9a-f]{64}::`)

// Tokens returns every join token that the program is given, whether or not another beats it,
// each with the file that holds it.
func (c *Config) Tokens() []Setting {
	tokens := slices.Concat(c.settings["token"], c.settings["agent-token"], c.strays)
	for _, setting := range slices.Concat(c.settings["token-file"], c.settings["agent-token-file"]) {
		tokens = append(tokens, c.tokenIn(setting))
	}
	return slices.DeleteFunc(tokens, func(s Setting) bool { return s.Value == "" })
}

func (c *Config) noteStray(text, file string) {
	if pin := Pin().FindString(text); pin != "" {
		c.strays = append(c.strays, Setting{pin, file})
	}
}

func (c *Config) tokenIn(file Setting) Setting {
	if file.Value == "" {
		return Setting{}
	}
	path := c.place(file.Value)
	return Setting{strings.TrimSpace(string(c.read(path))), path}
}

// Token returns the token that counts for the option "token" or "agent-token": that of a file
// beats the other, as in pkg/cli/server/server.go. Settings from the file skip are passed over.
func (c *Config) Token(option, skip string) Setting {
	given := func(option string) Setting {
		return Last(slices.DeleteFunc(slices.Clone(c.settings[option]), func(s Setting) bool { return s.File == skip }))
	}
	if file := given(option + "-file"); file.Value != "" {
		return c.tokenIn(file)
	}
	return given(option)
}
