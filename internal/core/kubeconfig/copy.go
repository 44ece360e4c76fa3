package kubeconfig

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/yamlnode"
)

// Copy brings the context from of another kubeconfig, the file otherPath, into existing, with every
// field of its cluster and its user, under the names in to. Whatever else to has beats the other's own.
//
// The user's entry is named "user@cluster" if its own name belongs to another cluster's user.
// replaced is set if the credentials of a user that existing had are gone from the result.
func Copy(existing, other []byte, otherPath string, from, to Config) (data []byte, replaced bool, err error) {
	source, err := load(other)
	if err != nil {
		return nil, false, err
	}
	doc, err := load(existing)
	if err != nil {
		return nil, false, err
	}
	if source.find("cluster", from.Cluster) == nil || source.find("user", from.User) == nil {
		return nil, false, fmt.Errorf("the context %q names a cluster or a user that its file does not hold", from.Context)
	}
	if old := doc.body("context", to.Context); old != nil && text(old, "cluster") != to.Cluster {
		return nil, false, fmt.Errorf("its context %q is for another cluster than %q; choose another name for the context", to.Context, to.Cluster)
	}
	access := to
	access.Cluster, access.User = from.Cluster, from.User
	source.setAccess(access)
	user := source.body("user", from.User)
	// kubectl looks for these from the folder of the kubeconfig, and for a bare command in PATH.
	if file := text(user, "tokenFile"); file != "" {
		source.set(user, "tokenFile", Locate(otherPath, file))
	}
	if exec := yamlnode.Child(user, "exec"); strings.Contains(text(exec, "command"), "/") {
		source.set(exec, "command", Locate(otherPath, text(exec, "command")))
	}
	taken := func(name string) bool {
		return !same(doc.body("user", name), user) && slices.ContainsFunc(doc.entries("context"), func(entry *yaml.Node) bool {
			context := yamlnode.Child(entry, "context")
			return text(context, "user") == name && text(context, "cluster") != to.Cluster
		})
	}
	if taken(to.User) {
		if to.User += "@" + to.Cluster; taken(to.User) {
			return nil, false, fmt.Errorf("its user %q is taken; choose another name for the cluster", to.User)
		}
	}
	old := doc.body("user", to.User)
	replaced = !yamlnode.IsNull(old) && len(old.Content) > 0 && !same(old, user)
	doc.setHeader()
	doc.setBody("cluster", to.Cluster, source.body("cluster", from.Cluster))
	doc.setBody("user", to.User, user)
	doc.setContext(to)
	data, err = doc.bytes(existing)
	return data, replaced, err
}

// Remove takes a context out of a kubeconfig, and its user and its cluster unless another context names them.
func Remove(existing []byte, name string) ([]byte, error) {
	doc, err := load(existing)
	if err != nil {
		return nil, err
	}
	context := doc.body("context", name)
	doc.drop("context", name)
	for _, kind := range []string{"user", "cluster"} {
		if !slices.ContainsFunc(doc.entries("context"), func(entry *yaml.Node) bool {
			return text(yamlnode.Child(entry, "context"), kind) == text(context, kind)
		}) {
			doc.drop(kind, text(context, kind))
		}
	}
	if text(doc.root, "current-context") == name {
		doc.remove(doc.root, "current-context")
	}
	return doc.bytes(existing)
}

func (d *document) body(kind, name string) *yaml.Node {
	return yamlnode.Child(d.find(kind, name), kind)
}

func (d *document) setBody(kind, name string, body *yaml.Node) {
	if !same(d.ensure(kind, name), body) {
		d.put(d.find(kind, name), kind, body)
	}
}

func (d *document) drop(kind, name string) {
	if entry := d.find(kind, name); entry != nil {
		list := yamlnode.Child(d.root, kind+"s")
		list.Content, d.changed = slices.DeleteFunc(list.Content, func(n *yaml.Node) bool { return n == entry }), true
	}
}

// same compares two values whatever their style, order and comments.
func same(a, b *yaml.Node) bool {
	var x, y any
	return a != nil && b != nil && a.Decode(&x) == nil && b.Decode(&y) == nil && reflect.DeepEqual(x, y)
}
