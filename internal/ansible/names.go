package ansible

import (
	"slices"
	"strings"
)

// otherNames are the options that are not a role variable's name without its prefix.
var otherNames = map[string][]string{
	"pki_ca_dir":            {"ca_path", "path"},
	"pki_ca_dir_persistent": {"persistent"},
	"pki_renew_ca":          {"renew"},
	"pki_extra_sans":        {"sans"},
}

// optionFor returns the module's option that does what a role variable does, or "".
func (m Module) optionFor(variable string) string {
	bare, ours := strings.CutPrefix(variable, "pki_")
	if !ours || m.Private() { // Only a role sends a private message, and its user knows the variables.
		return ""
	}
	options := m.Options()
	for _, name := range slices.Concat(otherNames[variable], []string{bare, strings.TrimPrefix(bare, "ca_")}) {
		if slices.ContainsFunc(options, func(f Field) bool { return f.Name == name }) {
			return name
		}
	}
	if variable == "pki_ca_host" {
		return "the task's host"
	}
	return ""
}
