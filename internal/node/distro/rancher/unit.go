package rancher

import (
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
)

// unitFolders are where systemd looks, in the order in which one hides the next.
var unitFolders = []string{"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

var (
	// variables are the options that the environment can give, by their name after K3S_ or RKE2_.
	variables = map[string]string{
		"DATA_DIR": "data-dir", "CONFIG_FILE": "config", "URL": "server", "CLUSTER_INIT": "cluster-init",
		"TOKEN": "token", "TOKEN_FILE": "token-file", "AGENT_TOKEN": "agent-token", "AGENT_TOKEN_FILE": "agent-token-file",
	}
	comment      = lazy.Regexp(`(?m)^\s*[#;].*\n?`)
	continuation = lazy.Regexp(`\\[ \t]*\r?\n`)
	openRCArgs   = lazy.Regexp(`(?ms)^command_args="(.*?[^\\])"`)
)

// A service is what its unit says: the lines of each kind that are in force, with their files.
type service map[string][]Setting

func (c *Config) role() string {
	if c.want.Host.Is(layout.ControlPlane) {
		return layout.ServiceServer
	}
	return layout.ServiceAgent
}

// findUnit returns the systemd unit that runs the program in this host's role. The installer of k3s
// lets its user choose the name, and RKE2's puts the units of both roles on every host.
func (c *Config) findUnit() (string, service) {
	usual := c.want.Service(c.role()).Unit
	names := []string{usual}
	for _, dir := range unitFolders {
		entries, _ := os.ReadDir(c.want.Outside(dir)) // No host has them all.
		for _, entry := range entries {
			if name, ok := strings.CutSuffix(entry.Name(), ".service"); ok && strings.HasPrefix(name, c.want.Layout.Program) {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		s := c.service(name)
		words := split(Last(s["ExecStart"]).Value)
		if len(words) > 1 && filepath.Base(words[0]) == c.want.Layout.Program && slices.Contains(words, c.role()) {
			return name, s
		}
	}
	return usual, c.service(usual)
}

func (c *Config) service(name string) service {
	var main string
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(unitFolders) {
		path := c.want.Outside(dir + "/" + name + ".service")
		if _, err := os.Stat(path); err == nil {
			main = path
		}
		entries, _ := os.ReadDir(path + ".d")
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".conf" {
				dropIns[entry.Name()] = filepath.Join(path+".d", entry.Name())
			}
		}
	}
	files := []string{main}
	for _, base := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[base])
	}
	s := service{}
	for _, file := range files {
		for key, value := range assignments(c.read(file)) {
			if s[key] = append(s[key], Setting{value, file}); value == "" {
				s[key] = nil
			}
		}
	}
	return s
}

// assignments yields the lines key=value of a unit or of a file of variables.
func assignments(data []byte) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for line := range strings.Lines(string(continuation().ReplaceAll(comment().ReplaceAll(data, nil), []byte(" ")))) {
			key, value, ok := strings.Cut(line, "=")
			if ok && !yield(strings.TrimPrefix(strings.Trim(key, "\ufeff \t"), "export "), strings.TrimSpace(value)) {
				return
			}
		}
	}
}

func split(line string) []string {
	words, _ := shlex.Split(line) // The words before a quote that is never closed are all that there is.
	return words
}

// unit returns the options that the program's service gives it in the environment, and as arguments.
func (c *Config) unit() (environment, arguments map[string][]Setting) {
	name, s := c.findUnit()
	program := c.want.Layout.Program
	// The installers' own files count even if their unit is not found, as under OpenRC.
	files := []string{
		"/etc/default/" + name, "/etc/sysconfig/" + name, "/etc/rancher/" + program + "/" + name + ".env",
		"/etc/systemd/system/" + name + ".service.env", "/usr/local/lib/systemd/system/" + name + ".env", "/usr/lib/systemd/system/" + name + ".env",
	}
	for i := range files {
		files[i] = c.want.Outside(files[i])
	}
	for _, line := range s["EnvironmentFile"] {
		files = append(files, c.place(strings.NewReplacer("%N", name, "%n", name+".service", "%p", name).Replace(strings.TrimPrefix(line.Value, "-"))))
	}

	environment, values := map[string][]Setting{}, map[string]string{}
	set := func(variable, value, file string) {
		values[variable] = value
		c.noteStray(value, file)
		if rest, ok := strings.CutPrefix(variable, strings.ToUpper(program)+"_"); ok && variables[rest] != "" {
			environment[variables[rest]] = append(environment[variables[rest]], Setting{value, file})
		}
	}
	for _, line := range s["Environment"] {
		for _, word := range split(line.Value) {
			variable, value, _ := strings.Cut(word, "=")
			set(variable, value, line.File)
		}
	}
	for _, file := range files {
		for variable, value := range assignments(c.read(file)) {
			if strings.IndexAny(value, `"'`) == 0 {
				value = strings.Join(split(value), " ")
			}
			set(variable, value, file)
		}
	}

	command := Last(s["ExecStart"])
	if script := c.want.Outside("/etc/init.d/" + name); command.Value == "" {
		if m := openRCArgs().FindSubmatch(c.read(script)); m != nil {
			command = Setting{string(continuation().ReplaceAll(m[1], nil)), script}
		}
	}
	c.noteStray(command.Value, command.File)
	c.Unit, c.UnitFile = name, command.File
	// "$$" stands for a dollar sign.
	values["$"] = "$"
	var words []string
	for _, word := range split(command.Value) {
		expanded := os.Expand(word, func(variable string) string { return values[variable] })
		switch {
		case strings.HasPrefix(word, "$") && values[word[1:]] != "":
			words = append(words, split(expanded)...)
		case strings.Contains(word, "${") || strings.Contains(word, "$$"):
			words = append(words, expanded)
		default:
			words = append(words, word)
		}
	}
	arguments = map[string][]Setting{}
	for option, value := range layout.RancherOptions(words) {
		arguments[option] = append(arguments[option], Setting{value, command.File})
	}
	return environment, arguments
}
