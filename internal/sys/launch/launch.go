// Package launch runs a module on a host that offers nothing but a shell. It keeps the
// binary in a cache there, named by content hash, and uploads it when it is missing.
// It opens no connection itself, and never puts a module's arguments on a command line.
package launch

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"al.essio.dev/pkg/shellescape"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/launch/frame"
)

//go:embed launch.sh
var source string

var script = sync.OnceValue(func() string {
	var lines []string
	for line := range strings.Lines(source) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, " ")
})

// Exec runs a command line on a host. A non-zero exit status is not an error.
type Exec func(ctx context.Context, command string, stdin []byte) (stdout, stderr []byte, err error)

// A Host is a way to reach one host.
type Host struct {
	Exec Exec
	// CacheDir is the host's pki_cache_dir, or empty.
	CacheDir string
	// Put, if set, stores the binary in a temporary file there. Where that route fails,
	// as without SFTP or a home folder, the binary goes through Exec's input.
	// A file that was installed is gone already.
	Put func(ctx context.Context, data []byte) (path string, done func(remove bool), err error)
}

// Call runs a module or answers a message, and returns the JSON object that the binary printed.
// An error from Exec is returned as it is.
func (h Host) Call(ctx context.Context, module string, args []byte) ([]byte, error) {
	id, err := buildID()
	if err != nil {
		return nil, err
	}
	binary := Main
	if strings.HasPrefix(module, wire.NodePrefix) {
		binary = Node
	}
	step := func(input string, stdin []byte, words ...string) (result []byte, answer []string, err error) {
		command := shellescape.QuoteCommand(append([]string{"/bin/sh", "-c", script(), "certwright", h.CacheDir, binary + "-" + id, input}, words...))
		stdout, stderr, err := h.Exec(ctx, command, stdin)
		if err != nil {
			return nil, nil, err
		}
		return frame.Parse(stdout, stderr)
	}

	result, answer, err := step("-", args, "run", module)
	if result != nil || err != nil {
		return result, err
	}
	if len(answer) < 3 || answer[0] != "missing" {
		return nil, fmt.Errorf("unexpected answer from the host: %.200q", answer)
	}
	upload, err := uploadFor(ctx, binary, answer[1], answer[2])
	if err != nil {
		return nil, err
	}
	install, installed := []string{"install", answer[2], strconv.Itoa(upload.size)}, false
	if h.Put != nil {
		if path, done, err := h.Put(ctx, upload.data); err == nil {
			_, _, err = step(path, nil, install...)
			installed = err == nil
			done(!installed)
		}
	}
	if !installed {
		if _, _, err := step("-", upload.data, install...); err != nil {
			return nil, err
		}
	}
	if result, _, err = step("-", args, "run", module); result == nil && err == nil {
		err = errors.New("the binary left the host's cache right after its upload; set pki_cache_dir to a folder that nothing cleans")
	}
	return result, err
}
