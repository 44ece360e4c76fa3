package kubeapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

type metadata struct {
	Name, Namespace, UID, ResourceVersion string
	Labels, Annotations                   map[string]string
}

// smallPage suits a host of the control plane, which has other uses for its memory.
const smallPage = 100

// A Filter narrows a list. PageSize is 500 unless set.
type Filter struct {
	Namespace, Labels, Fields string
	PageSize                  int
	// MetadataOnly spares the server and this machine the objects' content.
	MetadataOnly bool
}

// page returns some objects of a list, and the token for the next, which is "" after the last.
func page[T any](ctx context.Context, c *Client, r Resource, f Filter, token string) ([]*T, string, error) {
	var list struct {
		Metadata struct{ Continue string }
		Items    []*T
	}
	request := Request{Method: http.MethodGet, Path: r.Path(f.Namespace, ""), Query: url.Values{
		"limit": {strconv.Itoa(cmp.Or(f.PageSize, 500))}, "continue": {token}, "labelSelector": {f.Labels}, "fieldSelector": {f.Fields},
	}}
	if f.MetadataOnly {
		request.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
	}
	if err := c.Do(ctx, request, &list); err != nil {
		return nil, "", fmt.Errorf("cannot list %s: %w", r.Name, err)
	}
	return list.Items, list.Metadata.Continue, nil
}

// Each calls visit for every object of a resource, a page at a time.
func Each[T any](ctx context.Context, c *Client, r Resource, f Filter, visit func(*T)) error {
	for token := ""; ; {
		items, next, err := page[T](ctx, c, r, f, token)
		for _, item := range items {
			visit(item)
		}
		if token = next; token == "" {
			return err
		}
	}
}
