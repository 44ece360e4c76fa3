// Package kubeconfig reads, writes and edits the files that kubectl and the
// Kubernetes components use to reach an API server.
//
// Edits work on the YAML tree, so that other clusters, exec users, extensions
// and comments survive. The package never touches a file, never runs an exec
// plugin, and never quotes a file's content in an error, since that holds keys.
package kubeconfig

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/yamlnode"
)

// Source is a certificate or key: embedded, or the path of a file. A relative
// path starts at the kubeconfig's folder. As for kubectl, Data wins.
type Source struct {
	Data []byte
	Path string
}

// Locate returns the file that a path in the kubeconfig at config stands for.
func Locate(config, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(config), path)
}

// Config is one context with its cluster and its user.
type Config struct {
	Cluster, Context, User string // the names of the three entries
	Namespace, Server      string
	CA, Cert, Key          Source
}

// The keys of a Source's path; that of its data ends in dataSuffix.
const (
	keyCA      = "certificate-authority"
	keyCert    = "client-certificate"
	keyKey     = "client-key"
	dataSuffix = "-data"
)

// Parse reads the current context, or the only one.
func Parse(data []byte) (Config, error) {
	doc, err := load(data)
	if err != nil {
		return Config{}, err
	}
	context, err := doc.current()
	if err != nil {
		return Config{}, err
	}
	c, err := doc.config(context)
	if err == nil && (doc.find("cluster", c.Cluster) == nil || doc.find("user", c.User) == nil) {
		return Config{}, errors.New("its current context names a cluster or a user that it does not hold")
	}
	return c, err
}

// ParseAll reads every context, in the file's order. What a context names but
// the file lacks stays empty, since kubectl may find it in another file.
func ParseAll(data []byte) ([]Config, error) {
	doc, err := load(data)
	if err != nil {
		return nil, err
	}
	var all []Config
	for _, context := range doc.entries("context") {
		c, err := doc.config(context)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

// ParseEntries reads every cluster and then every user by itself, whether or not a context names it.
func ParseEntries(data []byte) ([]Config, error) {
	doc, err := load(data)
	if err != nil {
		return nil, err
	}
	var all []Config
	for _, cluster := range doc.entries("cluster") {
		all = append(all, Config{Cluster: text(cluster, "name")})
	}
	for _, user := range doc.entries("user") {
		all = append(all, Config{User: text(user, "name")})
	}
	for i := range all {
		if err := doc.fill(&all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (d *document) current() (*yaml.Node, error) {
	contexts := d.entries("context")
	name := text(d.root, "current-context")
	switch {
	case len(contexts) == 0:
		return nil, errors.New("it holds no context")
	case name == "" && len(contexts) == 1:
		return contexts[0], nil
	case name == "":
		return nil, errors.New("it holds several contexts and no current-context")
	}
	if context := d.find("context", name); context != nil {
		return context, nil
	}
	return nil, errors.New("its current-context names a context that it does not hold")
}

func (d *document) config(entry *yaml.Node) (Config, error) {
	context := yamlnode.Child(entry, "context")
	c := Config{
		Context:   text(entry, "name"),
		Cluster:   text(context, "cluster"),
		User:      text(context, "user"),
		Namespace: text(context, "namespace"),
	}
	err := d.fill(&c)
	return c, err
}

// fill reads the cluster and the user that c names.
func (d *document) fill(c *Config) error {
	cluster, user := d.body("cluster", c.Cluster), d.body("user", c.User)
	c.Server = text(cluster, "server")
	var errCA, errCert, errKey error
	c.CA, errCA = d.source(cluster, keyCA)
	c.Cert, errCert = d.source(user, keyCert)
	c.Key, errKey = d.source(user, keyKey)
	return cmp.Or(errCA, errCert, errKey)
}

func (d *document) source(parent *yaml.Node, key string) (Source, error) {
	s := Source{Path: text(parent, key)}
	if text(parent, key+dataSuffix) == "" {
		return s, nil
	}
	// Many contexts may share one entry; decoding it once bounds the memory.
	node := yamlnode.Child(parent, key+dataSuffix)
	if s.Data = d.decoded[node]; s.Data != nil {
		return s, nil
	}
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(node.Value), ""))
	if err != nil {
		return Source{}, fmt.Errorf("its %s%s in line %d is not base64", key, dataSuffix, node.Line)
	}
	s.Data, d.decoded[node] = data, data
	return s, nil
}
