package admission

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/yamlnode"
	"github.com/certwright/certwright/internal/node/distro/rancher"
)

const useMigrated = "Use state: migrated."

// Inspect says whom a server's admission file exempts, and what its files would do to
// the default at the next start or with the upgrade.
func Inspect(s Server) (f wire.Findings, err error) {
	r := &reference{file: s.File}
	if s.Program != "" {
		r, err = inspectDistribution(s, &f)
	} else if s.File == "" {
		if r, err = staticPodReference(s); err == nil && len(r.edits) > 0 {
			r.file = ""
		}
	}
	if err != nil {
		return f, err
	}
	level, err := readExemptions(r, &f)
	if err == nil && level != "baseline" && level != "restricted" {
		f.BeforeUpgrade = append(f.BeforeUpgrade, fmt.Sprintf("%s gives the API server no cluster-wide default at its next start. %s", cmp.Or(r.file, s.Dir), useMigrated))
	}
	return f, err
}

func inspectDistribution(s Server, f *wire.Findings) (*reference, error) {
	d, err := readDistribution(s)
	if err != nil {
		return nil, err
	}
	for _, argument := range d.settings[argumentsKey] {
		name, plugins, _ := strings.Cut(argument.Value, "=")
		if strings.HasSuffix(name, "able-admission-plugins") && strings.Contains(plugins, "PodSecurityPolicy") {
			f.BeforeUpgrade = append(f.BeforeUpgrade, argument.File+" names the plugin PodSecurityPolicy, with which 1.25 does not start. Take it out after step b; that needs no restart.")
		}
	}
	if profile := rancher.Last(d.settings["profile"]); profile.Value == "cis-1.5" || profile.Value == "cis-1.6" {
		f.WithUpgrade = append(f.WithUpgrade, fmt.Sprintf("change profile %s to cis-1.23 in %s.", profile.Value, profile.File))
	}
	file := d.inForce()
	flag, option := d.named(d.settings)
	switch theirs := cmp.Or(flag, option); {
	case d.rancher:
		if filepath.Base(file) != "rancher-psact.yaml" {
			f.RancherFile = file
		}
	case d.rewritten(file):
		f.Obstacles = append(f.Obstacles, fmt.Sprintf("RKE2 1.25 writes %s anew at each start, which erases the default and the exemptions. %s", file, useMigrated))
	case s.File == "" && theirs.Value != "" && theirs.Value != file && !d.rewritten(theirs.Value):
		f.Obstacles = append(f.Obstacles, fmt.Sprintf("%s overrides %s, which %s names by %s or %s. %s", d.dropIn, theirs.Value, theirs.File, argumentsKey, rke2Option, useMigrated))
		// It is in force after that run.
		if _, err := readExemptions(&reference{file: theirs.Value}, f); err != nil {
			return nil, err
		}
	}
	return &reference{file: file}, nil
}

// readExemptions adds a file's exemptions to the findings, and returns its default level.
func readExemptions(r *reference, f *wire.Findings) (level string, err error) {
	if r.file == "" {
		return "", nil
	}
	doc, err := load(r.file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	_, config, err := r.configuration(doc)
	if err != nil {
		return "", err
	}
	exempt := yamlnode.Child(config, "exemptions")
	f.Users = slices.Concat(f.Users, values(yamlnode.Child(exempt, "usernames")))
	f.RuntimeClasses = slices.Concat(f.RuntimeClasses, values(yamlnode.Child(exempt, "runtimeClasses")))
	f.Namespaces = slices.Concat(f.Namespaces, values(yamlnode.Child(exempt, "namespaces")))
	return text(yamlnode.Child(config, "defaults"), "enforce"), nil
}
