package inventory

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/lazy"
)

// A varsDir is what a folder's group_vars and host_vars hold.
type varsDir struct{ groups, hosts map[string]variables }

// resolve gives every host its variables. Besides the listed hosts there is always a
// "localhost", in no group, which like Ansible's takes the variables of "all".
func (l *loader) resolve(src Sources) (*Inventory, error) {
	inv := &Inventory{Hosts: map[string]*Host{}, Groups: map[string][]string{}}
	for name, gr := range l.groups {
		inv.Groups[name] = gr.members()
	}
	if l.hosts["localhost"] == nil {
		l.hosts["localhost"] = &member{name: "localhost", vars: variables{"ansible_connection": "local"}}
	}
	extra, err := l.extraVars(src.ExtraVars)
	if err != nil {
		return nil, err
	}
	dirs, err := l.readVarsDirs(l.varsDirs)
	if err != nil {
		return nil, err
	}
	playbookDirs, err := l.playbookVars(src.PlaybookDir)
	if err != nil {
		return nil, err
	}
	dirs = append(dirs, playbookDirs...)
	t := &templates{inventory: inv, vault: l.vault, scopes: map[string]*scope{}, total: 20 * maxValues}
	for name, h := range l.hosts {
		groups := h.ancestry()
		// From the weakest to the strongest, as in Ansible's table of precedence.
		layers := []variables{src.Defaults, l.groups[all].vars}
		for _, gr := range groups {
			layers = append(layers, gr.vars)
		}
		for _, dir := range dirs {
			layers = append(layers, dir.groups[all])
		}
		for _, dir := range dirs {
			for _, gr := range groups {
				layers = append(layers, dir.groups[gr.name])
			}
		}
		layers = append(layers, h.vars)
		for _, dir := range dirs {
			layers = append(layers, dir.hosts[name])
		}
		t.scopes[name] = &scope{member: h, groups: groups, layers: slices.DeleteFunc(append(layers, extra), func(v variables) bool { return len(v) == 0 })}
	}
	for name, s := range t.scopes {
		l.warnOfCase(s, src.Keep)
		if inv.Hosts[name], err = t.host(s, src.Keep); err != nil {
			return nil, err
		}
	}
	return inv, l.overlooked(t.scopes, src.Vital)
}

// overlooked returns an error if a vital variable is set only where a playbook in the current folder would find it.
func (l *loader) overlooked(scopes map[string]*scope, vital func(string) bool) error {
	set := map[string]bool{}
	for _, dir := range l.unread {
		for _, vars := range slices.Concat(slices.Collect(maps.Values(dir.groups)), slices.Collect(maps.Values(dir.hosts))) {
			for name := range vars {
				set[name] = vital != nil && vital(name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if set[name] && !slices.ContainsFunc(slices.Collect(maps.Values(scopes)), func(s *scope) bool { _, ok := s.raw(name); return ok }) {
			return fmt.Errorf("%s is set only in group_vars or host_vars of the current folder, which are not beside the inventory; "+
				"give --playbook-dir . to read them, or --playbook-dir with the inventory's folder to do without", name)
		}
	}
	return nil
}

// warnOfCase points out a variable that would count if it were in lower case.
func (l *loader) warnOfCase(s *scope, keep func(string) bool) {
	for _, layer := range s.layers {
		for name := range layer {
			if lower := strings.ToLower(name); lower != name && keep != nil && keep(lower) {
				l.warn("the variable %s has no effect; did you mean %s?", name, lower)
			}
		}
	}
}

func (l *loader) playbookVars(dir string) ([]varsDir, error) {
	if dir != "" {
		if !isFolder(dir) {
			return nil, fmt.Errorf("the playbook folder %s does not exist", dir)
		}
		return l.readVarsDirs([]string{dir})
	}
	here, _ := os.Stat(".")
	read := slices.ContainsFunc(l.varsDirs, func(dir string) bool {
		info, err := os.Stat(dir)
		return err == nil && os.SameFile(info, here)
	})
	if !read && (isFolder("group_vars") || isFolder("host_vars")) {
		l.warn("group_vars and host_vars of the current folder are not beside the inventory and are not read; --playbook-dir . reads them")
		l.unread, _ = l.readVarsDirs([]string{"."}) // What cannot be read may be no playbook's.
	}
	return nil, nil
}

func (l *loader) readVarsDirs(paths []string) ([]varsDir, error) {
	dirs := make([]varsDir, len(paths))
	for i, path := range paths {
		var err error
		if dirs[i].groups, err = l.readVarsFolder(filepath.Join(path, "group_vars"), slices.Sorted(maps.Keys(l.groups))); err != nil {
			return nil, err
		}
		if dirs[i].hosts, err = l.readVarsFolder(filepath.Join(path, "host_vars"), slices.Sorted(maps.Keys(l.hosts))); err != nil {
			return nil, err
		}
	}
	return dirs, nil
}

// readVarsFolder reads, for each name, the first of NAME (a file or a folder),
// NAME.yml, NAME.yaml and NAME.json.
func (l *loader) readVarsFolder(dir string, names []string) (map[string]variables, error) {
	found := map[string]variables{}
	if !isFolder(dir) {
		return found, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	present := map[string]bool{}
	for _, e := range entries {
		present[e.Name()] = true
	}
	skip := func(entry string) bool {
		ext := filepath.Ext(entry)
		return hiddenOrBackup(entry) || ext != "" && (!isYAML(ext) || isFolder(entry))
	}
	for _, name := range names {
		for _, ext := range []string{"", ".yml", ".yaml", ".json"} {
			switch path := filepath.Join(dir, name+ext); {
			case !present[name+ext]:
			case found[name] != nil:
				l.warn("%s is not read: as in Ansible, only the first file or folder for %s is", path, name)
			default:
				found[name] = variables{}
				err = walkFiles(path, 0, skip, func(file string) error { return l.varsFile(file, found[name]) })
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

func (l *loader) varsFile(path string, into variables) error {
	text, err := l.read(path)
	if err != nil {
		return err
	}
	return l.varsText(path, text, into)
}

func (l *loader) varsText(origin, text string, into variables) error {
	l.file = origin
	top, err := parseDocument(text)
	if err == nil {
		var vars variables
		vars, err = l.variables(top, "variables")
		maps.Copy(into, vars)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	return nil
}

// extraVar matches name=value, where quotes and a template's braces protect spaces.
var extraVar = lazy.Regexp(`^\s*([A-Za-z_]\w*)=((?:\{\{.*?\}\}|"[^"]*"|'[^']*'|[^\s"'])*)(?:\s+|$)`)

func (l *loader) extraVars(args []string) (variables, error) {
	vars := variables{}
	for _, arg := range args {
		var err error
		switch arg = strings.TrimSpace(arg); {
		case strings.HasPrefix(arg, "@"):
			err = l.varsFile(arg[1:], vars)
		case strings.HasPrefix(arg, "{"):
			err = l.varsText("--extra-vars", arg, vars)
		default:
			err = assignments(arg, vars)
		}
		if err != nil {
			return nil, err
		}
	}
	return vars, nil
}

func assignments(text string, into variables) error {
	for text != "" {
		m := extraVar().FindStringSubmatch(text)
		if m == nil {
			return errors.New("--extra-vars takes name=value (with quotes around a value that has spaces), a JSON object, or @file")
		}
		into[m[1]], text = unquote(m[2]), text[len(m[0]):]
	}
	return nil
}

func unquote(text string) string {
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		return text[1 : n-1]
	}
	return text
}
