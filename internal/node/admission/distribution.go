package admission

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/node/distro/rancher"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/proc"
)

const (
	dropIn        = "zz-certwright-pod-security.yaml"
	rancherDropIn = "50-rancher.yaml"
	argumentsKey  = "kube-apiserver-arg"
	rke2Option    = "pod-security-admission-config-file"
	// From 1.25, RKE2 writes rke2File anew at each start, unless rke2Option is set.
	rke2File = "rke2-pss.yaml"
)

type setting = rancher.Setting

// A distribution is the configuration of k3s or RKE2: config.yaml, the files of
// config.yaml.d by name, and last the command line.
type distribution struct {
	Server
	// settings are the user's, and ours those of the drop-in.
	settings, ours map[string][]setting
	dropIn         string
	// overrides is a file that is read after the drop-in and discards its arguments.
	overrides string
	rancher   bool
}

func readDistribution(s Server) (*distribution, error) {
	main := cmp.Or(s.start.File, filepath.Join(s.Dir, "config.yaml"))
	if _, err := os.Stat(filepath.Dir(main)); err != nil && s.start.UnitFile == "" {
		return nil, fmt.Errorf("%s does not seem to be installed (%w); check pki_layout, or set pki_config_root", s.Program, err)
	}
	d := &distribution{Server: s, settings: map[string][]setting{}, ours: map[string][]setting{}, dropIn: filepath.Join(main+".d", dropIn)}
	files, err := rancher.Files(main)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, path := range files {
		if err := d.read(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	for option, given := range s.start.Arguments {
		d.settings[option] = append(d.settings[option], given...)
	}
	return d, nil
}

// read lets a key replace an earlier one, unless it ends in "+".
func (d *distribution) read(path string) error {
	d.rancher = d.rancher || filepath.Base(path) == rancherDropIn
	doc, err := load(path)
	if err != nil {
		return err
	}
	into := d.settings
	if path == d.dropIn {
		into = d.ours
	}
	for pair := range slices.Chunk(doc.root.Content, 2) {
		key, adds := strings.CutSuffix(pair[0].Value, "+")
		if !adds {
			into[key] = nil
			if key == argumentsKey && filepath.Dir(path) == filepath.Dir(d.dropIn) && path > d.dropIn {
				d.overrides = path
			}
		}
		for _, value := range values(pair[1]) {
			into[key] = append(into[key], setting{Value: value, File: path})
		}
	}
	return nil
}

// named returns the admission files that the API server's flag and RKE2's option name.
// With both, the flag counts.
func (d *distribution) named(settings map[string][]setting) (flag, option setting) {
	for _, argument := range settings[argumentsKey] {
		if file := proc.Flag([]string{argument.Value}, flagName); file != "" {
			flag = setting{Value: file, File: argument.File}
		}
	}
	if rancher.OwnsAdmission(d.Program) {
		option = rancher.Last(settings[rke2Option])
	}
	return flag, option
}

// inForce returns the admission file of a start of 1.25, or "" if none is named.
func (d *distribution) inForce() string {
	flag, option := d.named(d.settings)
	ourFlag, ourOption := d.named(d.ours)
	if d.overrides != "" || flag.File == d.start.UnitFile && flag.Value != "" || filepath.Dir(flag.File) == filepath.Dir(d.dropIn) && flag.File > d.dropIn {
		ourFlag = setting{}
	}
	return cmp.Or(d.File, ourFlag.Value, flag.Value, ourOption.Value, option.Value)
}

// rewritten says whether RKE2 1.25 replaces a file when it starts.
func (d *distribution) rewritten(file string) bool {
	_, option := d.named(d.settings)
	return rancher.OwnsAdmission(d.Program) && option.Value == "" && install.SameFile(file, filepath.Join(d.Dir, rke2File))
}

// reference leaves the user's configuration as it is. Where that names no admission file
// that lasts, the drop-in does; where it does, the drop-in goes.
func (d *distribution) reference(minor int) (*reference, error) {
	flag, option := d.named(d.settings)
	stable := rancher.OwnsAdmission(d.Program) && minor >= firstStable
	own := filepath.Join(d.Dir, "certwright-admission.yaml")
	switch {
	case d.rewritten(cmp.Or(d.File, flag.Value)) && (d.File != "" || flag.File == d.start.UnitFile):
		return nil, fmt.Errorf("from 1.25, RKE2 writes %s anew at each start, which would erase the default; copy it to another name, and name the copy in %s",
			cmp.Or(d.File, flag.Value), cmp.Or(flag.File, "the API server's arguments and pod_security_admission_file"))
	case d.File != "":
		return &reference{file: d.File}, nil
	case d.rancher:
		return nil, ErrRancher
	case d.rewritten(flag.Value):
		if filepath.Dir(flag.File) == filepath.Dir(d.dropIn) {
			d.overrides = max(d.overrides, flag.File)
		}
		return d.name(&reference{file: own, seed: flag.Value}, false)
	case flag.Value != "":
		return d.leave(flag)
	case option.Value != "" && stable:
		return d.leave(option)
	case option.Value != "":
		// Before 1.25 the option is skipped, so the flag stands in for it.
		r, err := d.name(&reference{file: option.Value, theirs: option.File}, false)
		return r, errors.Join(err, absolute(option.Value))
	case stable:
		return d.name(&reference{file: own, seed: filepath.Join(d.Dir, rke2File)}, true)
	}
	return d.name(&reference{file: own}, false)
}

// leave takes the drop-in away, which would hide the file that the user names.
func (d *distribution) leave(named setting) (*reference, error) {
	r := &reference{file: named.Value, theirs: named.File}
	if disk.Exists(d.dropIn) {
		r.edits = []Edit{{Path: d.dropIn, Remove: true, Summary: "kube-apiserver reads " + r.file + ", as " + named.File + " says"}}
	}
	return r, absolute(r.file)
}

// name makes the drop-in name the reference's file, unless it does already.
func (d *distribution) name(r *reference, byOption bool) (*reference, error) {
	if d.overrides > d.dropIn && !byOption {
		return nil, fmt.Errorf("%s is read last and overrides %s; write %[2]s+ there, so that it adds to it, and leave %s out", d.overrides, argumentsKey, flagName)
	}
	if flag, option := d.named(d.ours); flag.Value == r.file && d.overrides < d.dropIn || byOption && option.Value == r.file {
		return r, nil
	}
	doc := newDocument(d.dropIn)
	doc.root.HeadComment = "Written by certwright: the cluster-wide default of Pod Security Admission.\n" +
		"It overrides an admission file that config.yaml names. To use one, name it and run the role pod_security again."
	if byOption {
		doc.set(doc.root, rke2Option, r.file)
	} else {
		doc.add(doc.collection(doc.root, argumentsKey+"+", yaml.SequenceNode), scalar(flagName+"="+r.file))
	}
	var err error
	r.edits, err = doc.edits("kube-apiserver reads " + r.file)
	return r, err
}

func absolute(file string) error {
	if !filepath.IsAbs(file) {
		return fmt.Errorf("the admission file is named by the relative path %s; give its full path in pod_security_admission_file", file)
	}
	return nil
}
