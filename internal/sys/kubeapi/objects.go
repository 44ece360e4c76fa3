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
)

// Nodes lists the cluster's Nodes.
func (c *Client) Nodes(ctx context.Context) (nodes []wire.Node, err error) {
	type node struct {
		Metadata metadata
		Status   struct{ Addresses []struct{ Address string } }
	}
	err = each(ctx, c, "/api/v1/nodes", "", "", func(n node) {
		found := wire.Node{Name: n.Metadata.Name}
		_, found.ControlPlane = n.Metadata.Labels["node-role.kubernetes.io/control-plane"]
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
	err = each(ctx, c, "/api/v1/secrets", "type=kubernetes.io/service-account-token", "", func(s secret) {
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
	err = c.do(ctx, http.MethodGet, "/openid/v1/jwks", "*/*", nil, &set)
	for _, k := range set.Keys {
		keys = append(keys, keyID(k.Kid))
	}
	return keys, err
}

// Metric returns one of the server's counters that has no labels, or zero if it has none of that name.
func (c *Client) Metric(ctx context.Context, name string) (float64, error) {
	page, err := c.Text(ctx, "/metrics")
	for line := range strings.Lines(page) {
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
	base, err := c.base(ctx, name, group)
	if base == "" {
		return 0, "", err
	}
	for end := time.Now().Add(limit); ; {
		items, next, err := page[struct{ Metadata metadata }](ctx, c, base+"/"+name, "", metadataOnly, token)
		if Status(err) == http.StatusGone && token != "" {
			token = "" // etcd has compacted the list away, so it starts over.
			continue
		}
		if err != nil {
			return count, "", err
		}
		for _, item := range items {
			path := base
			if ns := item.Metadata.Namespace; ns != "" {
				path += "/namespaces/" + ns
			}
			// An empty patch cannot undo another writer's change. The server writes only what is under an old key.
			path += "/" + name + "/" + item.Metadata.Name
			if err := c.patch(ctx, path, struct{}{}); err != nil && Status(err) != http.StatusNotFound {
				return count, "", fmt.Errorf("cannot rewrite %s: %w", path, err)
			}
			count++
		}
		if token = next; token == "" || time.Now().After(end) {
			return count, token, nil
		}
	}
}

// base returns the path of an API version that serves a resource, or "" if none does.
func (c *Client) base(ctx context.Context, name, group string) (string, error) {
	bases := []string{"/api/v1"}
	if group != "" {
		var found struct {
			Versions []struct{ GroupVersion string }
		}
		if err := c.Get(ctx, "/apis/"+group, &found); err != nil && Status(err) != http.StatusNotFound {
			return "", err
		}
		bases = nil
		for _, v := range found.Versions {
			bases = append(bases, "/apis/"+v.GroupVersion)
		}
	}
	for _, base := range bases {
		var found struct{ Resources []struct{ Name string } }
		if err := c.Get(ctx, base, &found); err != nil {
			return "", err
		}
		if slices.Contains(found.Resources, struct{ Name string }{name}) {
			return base, nil
		}
	}
	return "", nil
}
