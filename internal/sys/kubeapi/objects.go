package kubeapi

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
)

// Nodes lists the cluster's Nodes.
func (c *Client) Nodes(ctx context.Context) (nodes []wire.Node, err error) {
	type node struct {
		Metadata metadata
		Status   struct{ Addresses []struct{ Address string } }
	}
	err = Each(ctx, c, Nodes, Filter{PageSize: smallPage}, func(n *node) {
		_, controlPlane := n.Metadata.Labels["node-role.kubernetes.io/control-plane"]
		_, master := n.Metadata.Labels["node-role.kubernetes.io/master"] // The only one before 1.20.
		found := wire.Node{Name: n.Metadata.Name, ControlPlane: controlPlane || master}
		for _, a := range n.Status.Addresses {
			found.Addresses = append(found.Addresses, a.Address)
		}
		nodes = append(nodes, found)
	})
	return nodes, err
}

// TokensWithout lists, as namespace/name, the Secrets that hold a lasting service-account
// token which none of the keys signed. Keys are named as by pki.KeyID.
func (c *Client) TokensWithout(ctx context.Context, keys []string) (names []string, err error) {
	type secret struct {
		Metadata metadata
		Data     struct{ Token []byte }
	}
	err = Each(ctx, c, Secrets, Filter{PageSize: smallPage, Fields: "type=kubernetes.io/service-account-token"}, func(s *secret) {
		if len(s.Data.Token) > 0 && !slices.Contains(keys, SignerOf(string(s.Data.Token))) {
			names = append(names, s.Metadata.Namespace+"/"+s.Metadata.Name)
		}
	})
	return names, err
}

// SignerOf reads a token's key ID, which is the same hash as ours in another encoding.
func SignerOf(token string) string {
	encoded, _, _ := strings.Cut(token, ".")
	data, _ := base64.RawURLEncoding.DecodeString(encoded) // What cannot be read names no key.
	var header struct{ Kid string }
	_ = json.Unmarshal(data, &header)
	return keyID(header.Kid)
}

func keyID(kid string) string {
	id, _ := base64.RawURLEncoding.DecodeString(kid)
	return hex.EncodeToString(id)
}

// TokenKeys returns the keys with which this server verifies service-account tokens.
func (c *Client) TokenKeys(ctx context.Context) (keys []string, err error) {
	var set struct{ Keys []struct{ Kid string } }
	err = c.Do(ctx, Request{Method: http.MethodGet, Path: "/openid/v1/jwks", accept: "*/*"}, &set)
	for _, k := range set.Keys {
		keys = append(keys, keyID(k.Kid))
	}
	return keys, err
}

// Metric returns one of the server's counters that has no labels, or zero if it has none of that name.
func (c *Client) Metric(ctx context.Context, name string) (float64, error) {
	var page plainText
	err := c.Do(ctx, Request{Method: http.MethodGet, Path: "/metrics", accept: "text/plain, */*"}, &page)
	for line := range strings.Lines(string(page)) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, err
}

// Rewrite has the server store a resource's objects again, and so under the key that now
// writes. It stops after about the given time, and returns the token to go on with.
func (c *Client) Rewrite(ctx context.Context, resource, token string, limit time.Duration) (count int, next string, err error) {
	name, group, _ := strings.Cut(resource, ".")
	r, err := c.served(ctx, name, group)
	if r.Version == "" {
		return 0, "", err
	}
	for end := clock.Now(ctx).Add(limit); ; {
		items, next, err := page[struct{ Metadata metadata }](ctx, c, r, Filter{PageSize: smallPage, MetadataOnly: true}, token)
		if Status(err) == http.StatusGone && token != "" {
			token = "" // etcd has compacted the list away, so it starts over.
			continue
		}
		if err != nil {
			return count, "", err
		}
		for _, item := range items {
			// An empty patch cannot undo another writer's change. The server writes only what is under an old key.
			path := r.Path(item.Metadata.Namespace, item.Metadata.Name)
			if err := c.Patch(ctx, path, struct{}{}); err != nil && Status(err) != http.StatusNotFound {
				return count, "", fmt.Errorf("cannot rewrite %s: %w", path, err)
			}
			count++
		}
		if token = next; token == "" || clock.Now(ctx).After(end) {
			return count, token, nil
		}
	}
}

// served returns a resource in an API version that serves it, and without a Version if none does.
func (c *Client) served(ctx context.Context, name, group string) (Resource, error) {
	versions := []struct{ Version string }{{"v1"}}
	if group != "" {
		var found struct{ Versions []struct{ Version string } }
		if err := c.Get(ctx, "/apis/"+group, &found); err != nil && Status(err) != http.StatusNotFound {
			return Resource{}, err
		}
		versions = found.Versions
	}
	for _, v := range versions {
		var found struct{ Resources []struct{ Name string } }
		if err := c.Get(ctx, Resource{Group: group, Version: v.Version}.Path("", ""), &found); err != nil {
			return Resource{}, err
		}
		if slices.Contains(found.Resources, struct{ Name string }{name}) {
			return Resource{Group: group, Version: v.Version, Name: name}, nil
		}
	}
	return Resource{}, nil
}
