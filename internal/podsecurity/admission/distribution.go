package admission

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const (
	// k3s and RKE2 read config.yaml, then the files of config.yaml.d by name. A later key
	// replaces an earlier one, unless it ends in "+".
	dropIn        = "zz-certwright-pod-security.yaml"
	rancherDropIn = "50-rancher.yaml"
	argumentsKey  = "kube-apiserver-arg"
	rke2Option    = "pod-security-admission-config-file"
)

// distributionReference leaves the user's configuration as it is: where that names no
// admission file, a file of our own beside it does.
func distributionReference(s Server, minor int) (*reference, error) {
	files, err := configFiles(s)
	if err != nil {
		return nil, err
	}
	var arguments []string
	var option, lastSetter string
	for _, path := range files {
		if filepath.Base(path) == rancherDropIn {
			return nil, ErrRancher
		}
		doc, err := load(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if list := child(doc.root, argumentsKey); list != nil {
			arguments, lastSetter = values(list), path
		}
		arguments = append(arguments, values(child(doc.root, argumentsKey+"+"))...)
		if named := text(doc.root, rke2Option); named != "" {
			option = named
		}
	}
	hasOption := s.Program == "rke2" && minor >= firstStable
	if file := flagValue(arguments); file != "" {
		return &reference{file: file}, absolute(file)
	}
	if hasOption && option != "" {
		return &reference{file: option}, absolute(option)
	}

	r := &reference{file: filepath.Join(s.Dir, "certwright-admission.yaml")}
	doc := newDocument()
	doc.path = filepath.Join(s.Dir, "config.yaml.d", dropIn)
	if filepath.Dir(lastSetter) == filepath.Dir(doc.path) && lastSetter > doc.path {
		return nil, fmt.Errorf("%s is read last and replaces %s; write %[2]s+ there, so that it adds to it", lastSetter, argumentsKey)
	}
	doc.root.HeadComment = "Written by certwright: the cluster-wide default of Pod Security Admission."
	switch {
	case hasOption:
		// RKE2 rewrites its own file at each start, so that one can only be a starting point.
		r.seed = filepath.Join(s.Dir, "rke2-pss.yaml")
		doc.set(doc.root, rke2Option, r.file)
	default:
		doc.add(doc.collection(doc.root, argumentsKey+"+", yaml.SequenceNode), scalar(flagName+"="+r.file))
	}
	r.edits, err = doc.edits("kube-apiserver reads " + r.file)
	return r, err
}

func configFiles(s Server) ([]string, error) {
	if _, err := os.Stat(s.Dir); err != nil {
		return nil, fmt.Errorf("%s does not seem to be installed (%w); check pki_layout, or set pki_config_root", s.Program, err)
	}
	files := []string{filepath.Join(s.Dir, "config.yaml")}
	entries, err := os.ReadDir(files[0] + ".d")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if extension := strings.ToLower(filepath.Ext(entry.Name())); !entry.IsDir() && (extension == ".yaml" || extension == ".yml") {
			files = append(files, filepath.Join(files[0]+".d", entry.Name()))
		}
	}
	return files, nil
}

// flagValue returns the admission file that a list of arguments names last, with or without dashes.
func flagValue(arguments []string) string {
	for i, argument := range slices.Backward(arguments) {
		name, value, joined := strings.Cut(strings.TrimLeft(argument, "-"), "=")
		switch {
		case name != flagName:
		case joined:
			return value
		case i+1 < len(arguments):
			return arguments[i+1]
		}
	}
	return ""
}

func absolute(file string) error {
	if !filepath.IsAbs(file) {
		return fmt.Errorf("the admission file is named by the relative path %s; give its full path in pod_security_admission_file", file)
	}
	return nil
}
