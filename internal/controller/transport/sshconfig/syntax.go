package sshconfig

import (
	"fmt"
	"path"
	"strings"

	"github.com/google/shlex"
)

// parseLine reads "Keyword arguments" or "Keyword=arguments".
func parseLine(line, origin string) (Option, error) {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line, " \t=")
	if end <= 0 {
		return Option{}, fmt.Errorf("%s: the SSH option %q has no value", origin, line)
	}
	o := Option{Name: line[:end], Origin: origin}
	o.Raw = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line[end:]), "="))
	// ssh takes a backslash literally unless a quote, a space or another one follows.
	escaped := strings.NewReplacer(`\\`, `\\`, `\"`, `\"`, `\'`, `\'`, `\ `, `\ `, `\`, `\\`).Replace(o.Raw)
	var err error
	if o.Args, err = shlex.Split(escaped); err != nil {
		return Option{}, fmt.Errorf("%s: the SSH option %s has a quote that is not closed", origin, o.Name)
	}
	if len(o.Args) == 0 {
		return Option{}, fmt.Errorf("%s: the SSH option %s has no value", origin, o.Name)
	}
	return o, nil
}

// Flags of ssh that stand for an option.
var (
	valueFlags = map[byte]string{
		'b': "BindAddress", 'c': "Ciphers", 'i': "IdentityFile", 'J': "ProxyJump",
		'l': "User", 'm': "MACs", 'p': "Port", 'S': "ControlPath",
	}
	plainFlags = map[byte]string{
		'4': "AddressFamily inet", '6': "AddressFamily inet6", 'A': "ForwardAgent yes", 'a': "ForwardAgent no",
		'C': "Compression yes", 'k': "GSSAPIDelegateCredentials no", 'M': "ControlMaster yes", 'q': "LogLevel QUIET",
		'T': "RequestTTY no", 'v': "LogLevel DEBUG", 'x': "ForwardX11 no",
	}
)

// ParseArgs reads arguments for ssh, quoted as for a shell. It returns their options
// and the file given with -F, and refuses a flag that it cannot express as an option.
func ParseArgs(text, origin string) (opts []Option, file string, err error) {
	words, err := shlex.Split(text)
	if err != nil {
		return nil, "", fmt.Errorf("%s has a quote that is not closed", origin)
	}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		if len(word) < 2 || word[0] != '-' {
			return nil, "", fmt.Errorf("%s: %q is not an option of ssh; quote a value that holds spaces", origin, word)
		}
		flag, value := word[1], word[2:]
		line, plain := plainFlags[flag]
		switch {
		case plain && value != "":
			words = append([]string{"-" + value}, words...)
		case plain:
		case flag != 'o' && flag != 'F' && valueFlags[flag] == "":
			return nil, "", fmt.Errorf("%s: the ssh flag -%c is not supported by the direct transport; "+
				"remove it, or use pki_transport: ansible", origin, flag)
		case value == "" && len(words) == 0:
			return nil, "", fmt.Errorf("%s: the ssh flag -%c needs a value", origin, flag)
		case value == "":
			value, words = words[0], words[1:]
		}
		switch {
		case flag == 'F':
			file = value
			continue
		case flag == 'o':
			line = value
		case !plain:
			opts = append(opts, Set(valueFlags[flag], value, origin))
			continue
		}
		o, err := parseLine(line, origin)
		if err != nil {
			return nil, "", err
		}
		opts = append(opts, o)
	}
	return opts, file, nil
}

// Match reports whether name fits one of ssh's patterns (* and ?) and none that is
// negated with "!".
func Match(patterns []string, name string) bool {
	found := false
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if wildcard(pattern, name) {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}

// To ssh, brackets are plain characters, as in "[host]:2222", and so are both slashes.
var (
	plainSlash   = strings.NewReplacer("/", "\x00")
	plainPattern = strings.NewReplacer("/", "\x00", `\`, `\\`, "[", `\[`)
)

func wildcard(pattern, name string) bool {
	ok, _ := path.Match(plainPattern.Replace(pattern), plainSlash.Replace(name)) // Nothing is left that could be malformed.
	return ok
}
