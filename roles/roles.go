// Package roles gives the binary the names of the variables that the roles document, so
// that there is one list of them. It reads no value and no default.
package roles

import (
	"embed"
	"io/fs"
	"regexp"
	"slices"
	"sync"
)

//go:embed */meta/argument_specs.yml
var specs embed.FS

// Variables returns the sorted names of all pki_ variables and facts.
func Variables() []string { return slices.Clone(variables()) }

var variables = sync.OnceValue(func() []string {
	var names []string
	name := regexp.MustCompile(`\bpki_\w+`)
	// Embedded files cannot fail to be read.
	files, _ := fs.Glob(specs, "*/meta/*")
	for _, file := range files {
		text, _ := specs.ReadFile(file)
		names = append(names, name.FindAllString(string(text), -1)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
})
