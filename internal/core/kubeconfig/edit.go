package kubeconfig

import (
	"cmp"
	"encoding/base64"
	"errors"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/yamlnode"
)

// Render writes a kubeconfig that holds c alone. Empty names become "default",
// and the context's "user@cluster".
func Render(c Config) []byte {
	// An empty document always loads, and strings always encode.
	out, _ := Merge(nil, c)
	return out
}

// Merge adds c to a kubeconfig, or updates the entries that have its names.
// All else stays, and so does the current context if there is one. When
// nothing differs, the result is existing itself.
func Merge(existing []byte, c Config) ([]byte, error) {
	doc, err := load(existing)
	if err != nil {
		return nil, err
	}
	c.Cluster, c.User = cmp.Or(c.Cluster, "default"), cmp.Or(c.User, "default")
	c.Context = cmp.Or(c.Context, c.User+"@"+c.Cluster)
	doc.setHeader()
	doc.setAccess(c)
	doc.setContext(c)
	return doc.bytes(existing)
}

func (d *document) setHeader() {
	d.setDefault(d.root, "apiVersion", "v1")
	d.setDefault(d.root, "kind", "Config")
}

func (d *document) setContext(c Config) {
	context := d.ensure("context", c.Context)
	d.set(context, "cluster", c.Cluster)
	d.set(context, "user", c.User)
	if c.Namespace != "" {
		d.set(context, "namespace", c.Namespace)
	}
	d.setDefault(d.root, "current-context", c.Context)
}

func (d *document) setAccess(c Config) {
	cluster := d.ensure("cluster", c.Cluster)
	if c.Server != "" {
		d.set(cluster, "server", c.Server)
	}
	if d.setSource(cluster, keyCA, c.CA) && text(cluster, "insecure-skip-tls-verify") != "false" {
		// kubectl refuses an entry that has both.
		d.remove(cluster, "insecure-skip-tls-verify")
	}
	user := d.ensure("user", c.User)
	d.setSource(user, keyCert, c.Cert)
	d.setSource(user, keyKey, c.Key)
}

// setSource reports whether s holds anything.
func (d *document) setSource(parent *yaml.Node, key string, s Source) bool {
	switch {
	case len(s.Data) > 0:
		d.set(parent, key+dataSuffix, base64.StdEncoding.EncodeToString(s.Data))
		d.remove(parent, key)
	case s.Path != "":
		d.set(parent, key, s.Path)
		d.remove(parent, key+dataSuffix)
	default:
		return false
	}
	return true
}

func (d *document) bytes(unchanged []byte) ([]byte, error) {
	if !d.changed {
		return unchanged, nil
	}
	out, err := yamlnode.Encode(d.top)
	if err != nil {
		return nil, errors.New("it cannot be written back as YAML")
	}
	return append(d.preamble, out...), nil
}
