// Package stubs generates the files through which Ansible knows the modules: a
// documentation stub for each, and their routing in meta/runtime.yml. Both come from the
// Go structs, so they cannot say anything that the code does not do. "make docs" writes them.
package stubs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
)

// Notice starts each of the files.
const Notice = `# Generated from the Go sources by "make docs". Do not edit.`

const runtimeFormat = `---
%s
requires_ansible: ">=2.14.0,<2.22.0"
plugin_routing:
  modules:
%saction_groups:
  all:
%s`

// Files returns the content of each file, by its path in the collection.
func Files(modules []ansible.Module) (map[string]string, error) {
	files := map[string]string{}
	var routes, group string
	for _, m := range slices.SortedFunc(slices.Values(modules), func(a, b ansible.Module) int { return strings.Compare(a.Name, b.Name) }) {
		if m.Private() {
			continue
		}
		content, err := stub(m)
		if err != nil {
			return nil, fmt.Errorf("module %s: %w", m.Name, err)
		}
		files["plugins/modules/"+m.Name+".py"] = content
		routes += fmt.Sprintf("    %s:\n      action_plugin: certwright.kube.%s\n", m.Name, actionOf(m))
		group += "    - " + m.Name + "\n"
	}
	files["meta/runtime.yml"] = fmt.Sprintf(runtimeFormat, Notice, routes, group)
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
	return "host_module"
}
