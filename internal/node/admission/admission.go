// Package admission works out which files give a server's kube-apiserver a cluster-wide
// default for Pod Security Admission. It edits what is there and keeps all else in it,
// comments included. It never lowers a level, never takes an exemption away, and writes
// only through a Journal, which keeps the old files.
package admission

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/yamlnode"
	"github.com/certwright/certwright/internal/node/distro/rancher"
)

const (
	flagName    = "admission-control-config-file"
	pluginName  = "PodSecurity"
	fileVersion = "apiserver.config.k8s.io/v1"
	fileKind    = "AdmissionConfiguration"
	configGroup = "pod-security.admission.config.k8s.io/"
	// Before 1.23, the levels lack checks that they have had since.
	firstComplete = 23
	firstStable   = wire.FirstStableAdmission
)

// A Server says where a control-plane host keeps its configuration.
type Server struct {
	// Program is "k3s" or "rke2", and empty for a static pod as kubeadm makes it.
	Program string
	// Dir is the folder of its configuration, and Manifest the file of its static pod.
	Dir, Manifest string
	// File is the admission file that the API server is known to read. Then nothing else is changed.
	File string
	// start is how k3s or RKE2 is started.
	start rancher.Config
}

// ServerOf returns a host's server.
func ServerOf(w *layout.Want, file string) Server {
	s := Server{Program: w.Layout.Program, Dir: cmp.Or(w.Host.Config, w.Layout.Config, w.Host.Root), Manifest: w.Manifest(layout.ServiceAPIServer), File: file}
	if s.Program != "" {
		s.start = *rancher.Read(w)
	}
	return s
}

// An Edit is the new content of one file.
type Edit struct {
	Path   string
	Data   []byte
	Remove bool
	// Summary says what is new. The content may hold a webhook's credentials.
	Summary string
}

// ErrRancher means that Rancher writes this server's configuration, and would undo an edit.
var ErrRancher = errors.New("the configuration of this server belongs to Rancher")

// Plan returns the edits that put the default in force at the next start, in an order in
// which a file exists before another names it.
func Plan(s Server, d wire.AdmissionDefault) ([]Edit, error) {
	var wiring *reference
	var err error
	switch {
	case s.Program != "":
		var config *distribution
		if config, err = readDistribution(s); err == nil {
			wiring, err = config.reference(d.Minor)
		} else if s.File != "" {
			wiring, err = &reference{file: s.File}, nil
		}
	case s.File != "":
		wiring = &reference{file: s.File}
	default:
		wiring, err = staticPodReference(s)
	}
	if err != nil {
		return nil, err
	}
	edits, err := configure(wiring, d)
	return append(edits, wiring.edits...), err
}

// A reference is how the API server comes to read an admission file.
type reference struct {
	// file is its path on the host, and seed a file to start from if it does not exist.
	file, seed string
	// theirs is the user's file that names it, if one does.
	theirs string
	// onHost translates an absolute path that the API server sees. Nil means no change.
	onHost func(string) (string, error)
	// edits make the API server read the file. With none, it is said to do so already.
	edits []Edit
}

func configure(r *reference, d wire.AdmissionDefault) ([]Edit, error) {
	doc, err := load(r.file)
	if errors.Is(err, fs.ErrNotExist) {
		if len(r.edits) == 0 || r.theirs != "" {
			return nil, fmt.Errorf("the API server is said to read %s, which does not exist; restore it, or correct %s", r.file, cmp.Or(r.theirs, "pod_security_admission_file"))
		}
		if doc, err = load(r.seed); errors.Is(err, fs.ErrNotExist) {
			doc, err = newDocument(r.file), nil
		}
		if err == nil {
			doc.path, doc.changed = r.file, true
		}
	}
	if err != nil {
		return nil, err
	}
	holder, config, err := r.configuration(doc)
	if err != nil {
		return nil, err
	}
	if text(config, "apiVersion") == configGroup+"v1" && d.Minor < firstStable {
		return nil, fmt.Errorf("%s, which is to be read now and under RKE2's %s, has a version that only 1.25 knows; write %sv1beta1 there, which both read", holder.path, rke2Option, configGroup)
	}
	holder.raise(config, d)
	edits, err := holder.edits(fmt.Sprintf("PodSecurity enforces at least %s by default, and exempts %v", d.Level, d.Exempt))
	if holder == doc {
		return edits, err
	}
	outer, outerErr := doc.edits("reads " + holder.path)
	return append(edits, outer...), errors.Join(err, outerErr)
}

// configuration returns the settings of PodSecurity, and the document that holds them.
func (r *reference) configuration(doc *document) (holder *document, config *yaml.Node, err error) {
	plugin := doc.plugin()
	// An inline configuration wins over a path.
	path := text(plugin, "path")
	if path == "" || !yamlnode.IsNull(yamlnode.Child(plugin, "configuration")) || doc.err != nil {
		return doc, doc.collection(plugin, "configuration", yaml.MappingNode), nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(r.file), path)
	} else if r.onHost != nil {
		if path, err = r.onHost(path); err != nil {
			return nil, nil, err
		}
	}
	if holder, err = load(path); err != nil {
		return nil, nil, err
	}
	return holder, holder.root, nil
}

// plugin returns the entry for PodSecurity, which it adds if need be.
func (doc *document) plugin() *yaml.Node {
	doc.modernize()
	doc.expect(doc.root, fileVersion, fileKind)
	plugins := doc.collection(doc.root, "plugins", yaml.SequenceNode)
	if plugin := named(plugins.Content, pluginName); plugin != nil {
		return plugin
	}
	return doc.add(plugins, mapping("name", pluginName))
}

func (doc *document) expect(object *yaml.Node, apiVersion, kind string) {
	switch found := text(object, "kind"); found {
	case "":
		if len(object.Content) > 0 {
			doc.fail("there is no kind where %s is expected", kind)
		}
		doc.set(object, "apiVersion", apiVersion)
		doc.set(object, "kind", kind)
	case kind:
	default:
		doc.fail("it has kind %.60s where %s is expected", found, kind)
	}
}

// raise makes a PodSecurityConfiguration at least as strict as the default.
func (doc *document) raise(config *yaml.Node, d wire.AdmissionDefault) {
	doc.expect(config, d.ConfigVersion(), "PodSecurityConfiguration")
	levels := []string{"privileged", "baseline", "restricted"}
	defaults := doc.collection(config, "defaults", yaml.MappingNode)
	pinned, err := strconv.Atoi(strings.TrimPrefix(text(defaults, "enforce-version"), "v1."))
	if err == nil && pinned < firstComplete && d.Minor < firstStable {
		doc.set(defaults, "enforce-version", fmt.Sprintf("v1.%d", d.Minor))
	}
	if slices.Index(levels, text(defaults, "enforce")) >= slices.Index(levels, d.Level) {
		return
	}
	doc.set(defaults, "enforce", d.Level)
	for _, setting := range [][2]string{{"enforce-version", fmt.Sprintf("v1.%d", d.Minor)}, {"warn", d.Level}, {"audit", d.Level}} {
		if text(defaults, setting[0]) == "" {
			doc.set(defaults, setting[0], setting[1])
		}
	}
	for _, name := range d.Exempt {
		exempt := doc.collection(doc.collection(config, "exemptions", yaml.MappingNode), "namespaces", yaml.SequenceNode)
		if !slices.Contains(values(exempt), name) {
			doc.add(exempt, scalar(name))
		}
	}
}
