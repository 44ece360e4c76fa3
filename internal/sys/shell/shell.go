// Package shell runs the commands with which a host's services are restarted and checked.
// It never builds a command line from a value: callers pass the user's own, or arguments.
package shell

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// maxOutput is how much of the end of a failed command's output goes in its error.
const maxOutput = 500

// Line returns the arguments that run a command line.
func Line(command string) []string { return []string{"/bin/sh", "-c", command} }

// Run runs a program with more environment variables. Its output goes to a file, not a
// pipe, which a daemon that it starts would keep open or die of.
func Run(ctx context.Context, argv []string, env ...string) error {
	output, err := os.CreateTemp("", "certwright-")
	if err != nil {
		return err
	}
	defer output.Close()
	if err := os.Remove(output.Name()); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = output, output, append(os.Environ(), env...)
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("it did not end in time: %w", err)
		}
		size, _ := output.Seek(0, io.SeekEnd) // The status says enough without the output.
		text, _ := io.ReadAll(io.NewSectionReader(output, max(0, size-maxOutput), maxOutput))
		return fmt.Errorf("%w: %s", err, cmp.Or(strings.TrimSpace(string(text)), "no output"))
	}
	return nil
}
