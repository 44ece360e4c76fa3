// Package rancher reads, on a host, what k3s or RKE2 itself was told and what it keeps beside
// the layout's files. It writes nothing. Its errors and messages never quote a value that may be a token.
package rancher

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A Setting is one value of an option, with the file that gives it.
type Setting struct{ Value, File string }

// A Config is the options with which the program will next start.
type Config struct {
	// Err says why some may be missing.
	Err error
	// Unit names the systemd unit that runs the program.
	Unit string
	// File is the main configuration file, UnitFile the one with the command line, and Arguments that line's options.
	File, UnitFile string
	Arguments      map[string][]Setting

	want *layout.Want
	// settings has each option's values, the one that counts last.
	settings map[string][]Setting
	// strays are secure tokens that the unit has in other forms, as in a variable that a wrapper reads.
	strays []Setting
}

// Read gathers the options as pkg/configfilearg of k3s does: the command line beats the drop-ins,
// those the configuration file, and that the environment. A running k3s hides its arguments, so
// the first and the last come from its unit.
func Read(w *layout.Want) *Config {
	c := &Config{want: w, settings: map[string][]Setting{}}
	environment, arguments := c.unit()
	c.add(environment)
	file := cmp.Or(Last(environment["config"]).Value, Last(arguments["config"]).Value)
	switch {
	case strings.Contains(file, "://"):
		file = "" // What is fetched at each start is not ours to fetch.
	case file != "":
		file = c.place(file)
	default:
		file = w.Abs(layout.InConfig + "config.yaml")
	}
	if file != "" {
		files, _ := Files(file) // Drop-ins that cannot be listed are left out.
		for _, path := range files {
			c.readYAML(path)
		}
	}
	c.add(arguments)
	c.File, c.Arguments = file, arguments
	return c
}

// Files returns the main configuration file and then its drop-ins, in the order in which they are read.
func Files(main string) ([]string, error) {
	files := []string{main}
	entries, err := os.ReadDir(main + ".d")
	for _, entry := range entries {
		if ext := strings.ToLower(filepath.Ext(entry.Name())); !entry.IsDir() && (ext == ".yaml" || ext == ".yml") {
			files = append(files, filepath.Join(main+".d", entry.Name()))
		}
	}
	return files, err
}

func (c *Config) add(more map[string][]Setting) {
	for option, values := range more {
		c.settings[option] = append(c.settings[option], values...)
	}
}

// Last returns the value that counts, or an empty one.
func Last(values []Setting) Setting {
	if len(values) == 0 {
		return Setting{}
	}
	return values[len(values)-1]
}

// Get returns the value of an option that counts. That of a list is its first entry.
func (c *Config) Get(option string) Setting { return Last(c.settings[option]) }

// Is reports whether a switch is on.
func (c *Config) Is(option string) bool {
	on, _ := strconv.ParseBool(c.Get(option).Value)
	return on
}

// place returns where a path that the program is given is found. In an image that is mounted
// under a prefix, that is under the prefix too.
func (c *Config) place(path string) string {
	// systemd starts the program in the root folder.
	path = filepath.Join("/", path)
	inside := c.want.Outside(path)
	if strings.HasPrefix(path, c.want.Outside("/")) || (disk.Exists(path) && !disk.Exists(inside)) {
		return path
	}
	return inside
}

// read returns a file's content, or nil. Only a file that is absent is no error.
func (c *Config) read(path string) []byte {
	data, _, err := disk.Read(path, pki.MaxFileSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, disk.ErrNotRegular) {
		c.Err = cmp.Or(c.Err, fmt.Errorf("the configuration of %s cannot be read: %w; connect as a user who may (ansible_become: true)", c.want.Layout.Program, err))
	}
	return data
}

func (c *Config) readYAML(path string) {
	var document yaml.Node
	if err := yaml.Unmarshal(c.read(path), &document); err == nil && (len(document.Content) == 0 || document.Content[0].Tag == "!!null") {
		return
	} else if err != nil || document.Content[0].Kind != yaml.MappingNode {
		// certwright's own drop-in moves no file, and the plan mends it.
		if path != c.want.Abs(layout.DropIn) {
			c.Err = cmp.Or(c.Err, fmt.Errorf("%s is not a map in YAML, so %s would not start, and where it keeps its files is not known; correct it", path, c.want.Layout.Program))
		}
		return
	}
	for entry := range slices.Chunk(document.Content[0].Content, 2) {
		option, value := strings.TrimSuffix(entry[0].Value, "+"), cmp.Or(entry[1].Alias, entry[1])
		if value.Kind == yaml.SequenceNode && len(value.Content) > 0 {
			value = value.Content[0]
		}
		setting := Setting{value.Value, path}
		// YAML 1.1, which k3s reads, has more words for true and false.
		if on := false; value.Style == 0 && !strings.Contains(option, "token") && value.Decode(&on) == nil {
			setting.Value = strconv.FormatBool(on)
		}
		if value.Tag == "!!null" {
			setting.Value = ""
		}
		option = layout.RancherOption(option)
		c.settings[option] = append(c.settings[option], setting)
	}
}
