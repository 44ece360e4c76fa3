package kubeconfig

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/yamlnode"
)

// Place finds where c can go in a kubeconfig without taking another's entry, and
// returns what the file holds there now. Of c it reads only the three names.
//
// The user's entry is renamed to "user@cluster" if its own name belongs to someone who
// logs in another way or to another cluster. Whether a cluster of the same name is the
// same cluster is for the caller to judge, from the server and the CA.
func Place(existing []byte, c Config) (Config, error) {
	doc, err := load(existing)
	if err != nil {
		return Config{}, err
	}
	candidates := []string{c.User, c.User + "@" + c.Cluster}
	if context := doc.body("context", c.Context); context != nil {
		if text(context, "cluster") != c.Cluster {
			return Config{}, fmt.Errorf("its context %q is for another cluster than %q; choose another name for the context", c.Context, c.Cluster)
		}
		if text(context, "user") == candidates[1] {
			slices.Reverse(candidates)
		}
	}
	free := slices.IndexFunc(candidates, func(user string) bool { return doc.userIsFree(user, c.Cluster) })
	if free < 0 {
		return Config{}, fmt.Errorf("its users %q and %q are taken; choose another name for the cluster", candidates[0], candidates[1])
	}
	found := Config{Cluster: c.Cluster, Context: c.Context, User: candidates[free]}
	err = doc.fill(&found)
	return found, err
}

func (d *document) userIsFree(name, cluster string) bool {
	used := false
	for _, entry := range d.entries("context") {
		if context := yamlnode.Child(entry, "context"); text(context, "user") == name {
			if used = true; text(context, "cluster") != cluster {
				return false
			}
		}
	}
	user := d.body("user", name)
	otherLogin := cmp.Or(yamlnode.Child(user, "exec"), yamlnode.Child(user, "auth-provider"), yamlnode.Child(user, "token"), yamlnode.Child(user, "tokenFile"), yamlnode.Child(user, "username"))
	return yamlnode.IsNull(user) || len(user.Content) == 0 || used && otherLogin == nil
}
