// Package stubs generates the files through which Ansible knows the modules: a
// documentation stub for each, and their routing in meta/runtime.yml. Both come from the
// Go structs, so they cannot say anything that the code does not do.
package stubs

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/lazy"
)

const (
	stubDir     = "plugins/modules"
	runtimeFile = "meta/runtime.yml"
	usualAction = "host_module"
	notice      = `# Generated from the Go sources by "go generate ./cmd/...". Do not edit.`
)

// Generate writes the files for one binary's modules below root, and removes the stubs
// of modules that it no longer has.
func Generate(root string, modules []ansible.Module) error {
	files, err := wanted(root, modules)
	if err != nil {
		return err
	}
	for name, content := range files {
		path := filepath.Join(root, name)
		if content == nil {
			err = os.Remove(path)
		} else if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			err = os.WriteFile(path, content, 0o644) //nolint:gosec // Source files are public.
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Check fails if Generate would change a file.
func Check(root string, modules []ansible.Module) error {
	files, err := wanted(root, modules)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if have, _ := os.ReadFile(filepath.Join(root, name)); !bytes.Equal(have, files[name]) {
			err = errors.Join(err, fmt.Errorf(`%s is out of date; run "go generate ./cmd/..."`, name))
		}
	}
	return err
}

var (
	binaryLine = lazy.Regexp(`(?m)^# Binary: (\S+)$`)
	actionLine = lazy.Regexp(`(?m)^# Action: (\S+)$`)
)

// wanted returns each file's content, or nil for one that must go. The other binary's
// modules are known only by their stubs, which saves linking it.
func wanted(root string, modules []ansible.Module) (map[string][]byte, error) {
	files, actions, own := map[string][]byte{}, map[string]string{}, map[string]bool{}
	for _, m := range modules {
		if m.Private() {
			continue
		}
		content, err := stub(m)
		if err != nil {
			return nil, fmt.Errorf("module %s: %w", m.Name, err)
		}
		files[filepath.Join(stubDir, m.Name+".py")] = content
		actions[m.Name], own[binaryOf(m)] = actionOf(m), true
	}

	present, _ := filepath.Glob(filepath.Join(root, stubDir, "*.py")) // The pattern is valid.
	for _, path := range present {
		name := strings.TrimSuffix(filepath.Base(path), ".py")
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		switch match := binaryLine().FindSubmatch(content); {
		case match == nil, actions[name] != "":
		case own[string(match[1])]:
			files[filepath.Join(stubDir, name+".py")] = nil
		default:
			actions[name] = usualAction
			if action := actionLine().FindSubmatch(content); action != nil {
				actions[name] = string(action[1])
			}
		}
	}
	files[runtimeFile] = routing(actions)
	return files, nil
}

// binaryOf names the binary that holds a module: a controller-only one has its own.
func binaryOf(m ansible.Module) string {
	if m.Doc.Controller {
		return "certwright-" + strings.ReplaceAll(m.Name, "_", "-")
	}
	return "certwright"
}

// actionOf names the action plugin that runs a module.
func actionOf(m ansible.Module) string {
	switch {
	case m.Doc.OwnAction:
		return m.Name
	case m.Doc.Controller:
		return "controller_module"
	case m.Doc.Member:
		return "member_module"
	}
	return usualAction
}

func routing(actions map[string]string) []byte {
	text := "---\n" + notice + "\nrequires_ansible: \">=2.14.0,<2.22.0\"\nplugin_routing:\n  modules:\n"
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		text += fmt.Sprintf("    %s:\n      action_plugin: certwright.kube.%s\n", name, actions[name])
	}
	text += "action_groups:\n  all:\n"
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		text += "    - " + name + "\n"
	}
	return []byte(text)
}
