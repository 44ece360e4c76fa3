package judge

import (
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// Command joins words into a line for a POSIX shell.
func Command(words ...string) string { return shellescape.QuoteCommand(words) }

// Look shows what is at a path that only its owner can put right.
func Look(file string) string { return Command("ls", "-ld", Operand(file)) }

// List shows what a folder has, where something is missing from it.
func List(dir string) string { return Command("ls", "-la", Operand(dir)) }

// Chmod takes from other users what Exposure objects to.
func Chmod(file string, secret bool) string {
	if secret {
		return Command("chmod", "o=", Operand(file)) // A service may read it by its group.
	}
	return Command("chmod", "o-w", Operand(file))
}

// Operand keeps a path from being taken for an option.
func Operand(path string) string {
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}
