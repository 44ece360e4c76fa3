package ansible

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/certwright/certwright/internal/core/textfile"
)

// Limits on a module's arguments.
const (
	MaxArgsSize  = 256 << 20
	maxArgsDepth = 64
)

var errTooLarge = fmt.Errorf("the arguments are larger than %d MB; split the batch", MaxArgsSize>>20)

// ReadArgs reads a module's arguments from a file, or from stdin if the file is "-". It stops at the size limit.
func ReadArgs(file string, stdin io.Reader) ([]byte, error) {
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		stdin = f
	}
	args, err := io.ReadAll(io.LimitReader(stdin, MaxArgsSize+1))
	if len(args) > MaxArgsSize {
		return nil, errTooLarge
	}
	return args, err
}

// ModuleName returns the short name of the module that Ansible wrote args for, or "".
func ModuleName(args []byte) string {
	object, _ := parseArgs(args) // What does not parse names nothing.
	var name string
	if json.Unmarshal(object["_ansible_module_name"], &name) != nil {
		return ""
	}
	return name[strings.LastIndex(name, ".")+1:]
}

func parseArgs(args []byte) (map[string]json.RawMessage, error) {
	if len(args) > MaxArgsSize {
		return nil, errTooLarge
	}
	if tooDeep(args) {
		return nil, fmt.Errorf("the arguments are nested more than %d deep", maxArgsDepth)
	}
	var object map[string]json.RawMessage
	err := json.Unmarshal([]byte(textfile.Decode(args)), &object)
	if wrapped, ok := object["ANSIBLE_MODULE_ARGS"]; ok && err == nil {
		object = nil
		err = json.Unmarshal(wrapped, &object)
	}
	// The parser's own message quotes the input, which may be a secret.
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("the arguments are not valid JSON (at byte %d)", syntax.Offset)
	}
	if err != nil || object == nil {
		return nil, errors.New(`the arguments must be a JSON object, such as {"name": "value"}`)
	}
	return object, nil
}

func tooDeep(args []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(args); i++ {
		switch c := args[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			if depth++; depth > maxArgsDepth {
				return true
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	return false
}
