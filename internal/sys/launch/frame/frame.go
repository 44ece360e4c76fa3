// Package frame is what passes between launch.sh, the binary that it starts and the
// controller: the marked line that holds an answer, and the way back to the login's folder.
package frame

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
)

// Every answer is one line with this mark, since login scripts print what they like before and after it.
const (
	mark       = "certwright-launch: "
	resultWord = "result "
	// Variable, in its environment, has the binary mark a module's result.
	Variable = "CERTWRIGHT_FRAME"
)

// Prefix returns what goes before a module's result. Programs that the module starts are not asked for the same.
func Prefix() string {
	if os.Getenv(Variable) == "" {
		return ""
	}
	_ = os.Unsetenv(Variable)
	return mark + resultWord
}

// Parse finds the last answer in a command's output: a module's result, or the words of the script.
func Parse(stdout, stderr []byte) (result []byte, answer []string, err error) {
	var last []byte
	for line := range bytes.Lines(stdout) {
		if _, text, ok := bytes.Cut(line, []byte(mark)); ok {
			last = bytes.TrimSpace(text)
		}
	}
	if msg, failed := bytes.CutPrefix(last, []byte("error ")); failed {
		return nil, nil, errors.New(string(msg))
	}
	result, isResult := bytes.CutPrefix(last, []byte(resultWord))
	switch {
	case isResult && json.Valid(result):
		return result, nil, nil
	case isResult:
		return nil, nil, errors.New("the module's result was cut short, or mixed with other output; keep the host's login scripts from printing in the background")
	case last != nil:
		return nil, strings.Fields(string(last)), nil
	}
	said := strings.TrimSpace(string(stderr) + "\n" + string(stdout[:min(len(stdout), quoted)]))
	return nil, nil, fmt.Errorf("the module gave no result; the host said: %.1000q", said)
}

// quoted is how much is kept of output that is no answer.
const quoted = 1000

// A Sieve takes a command's output, and keeps only its last answer and the start of the rest.
type Sieve struct {
	noise, answer []byte
	// carry is the end of the last write, where a mark may have begun.
	carry []byte
	open  bool
}

func (s *Sieve) Write(p []byte) (int, error) {
	n := len(p)
	for len(p) > 0 {
		if s.open {
			line, rest, ended := bytes.Cut(p, []byte("\n"))
			s.answer, s.open, p = append(s.answer, line...), !ended, rest
			continue
		}
		before, rest, found := bytes.Cut(append(s.carry, p...), []byte(mark))
		if fresh := before[min(len(before), len(s.carry)):]; len(s.noise) < quoted {
			s.noise = append(s.noise, fresh[:min(len(fresh), quoted-len(s.noise))]...)
		}
		if s.carry, s.open, p = nil, found, rest; found {
			s.answer = []byte(mark)
		} else {
			s.carry = bytes.Clone(before[max(0, len(before)-len(mark)):])
		}
	}
	return n, nil
}

// Bytes returns what was kept, for Parse.
func (s *Sieve) Bytes() []byte {
	if s.answer != nil {
		return s.answer
	}
	return s.noise
}

// RestoreWorkingDir undoes launch.sh's move into the cache, so that relative paths mean
// what they do for any other module.
func RestoreWorkingDir() error {
	const name = "CERTWRIGHT_CWD"
	dir, ok := os.LookupEnv(name)
	if !ok {
		return nil
	}
	// After sudo, the login's folder may be closed to this user.
	if os.Chdir(dir) != nil {
		if err := os.Chdir("/"); err != nil {
			return err
		}
	}
	return os.Unsetenv(name)
}
