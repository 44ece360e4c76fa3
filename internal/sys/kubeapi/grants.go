package kubeapi

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
)

// A grant's binding has its ID in a label, and in annotations what else is known of the certificate.
const (
	grantLabel  = "certwright.kube/grant"
	grantUser   = "certwright.kube/user"
	grantSerial = "certwright.kube/serial"
	grantEnd    = "certwright.kube/not-after"
)

// A reference names a binding's role, or one of its subjects.
type reference struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

type binding struct {
	Metadata metadata
	RoleRef  reference
	Subjects []reference
}

func (b *binding) role() wire.Role {
	return wire.Role{Kind: b.RoleRef.Kind, Name: b.RoleRef.Name, Namespace: b.Metadata.Namespace}
}

// grant reads a binding as one. A copy under another name is somebody else's binding, whatever its labels.
func (b *binding) grant() (g wire.Grant, ok bool) {
	notes := b.Metadata.Annotations
	g = wire.Grant{ID: b.Metadata.Labels[grantLabel], User: notes[grantUser], Role: b.role(), Serial: notes[grantSerial]}
	g.NotAfter, _ = time.Parse(time.RFC3339, notes[grantEnd]) // Without an end, it is never taken to have ended.
	g.Shared = slices.ContainsFunc(b.Subjects, func(s reference) bool { return s != reference{"Group", g.Group()} })
	return g, g.ID != "" && b.Metadata.Name == g.Group()
}

func bindingsOf(r wire.Role) Resource {
	if r.Namespace == "" {
		return ClusterRoleBindings
	}
	return RoleBindings
}

// Grants lists all grants, and the other bindings from which the certificates of a user have rights.
func (c *Client) Grants(ctx context.Context, user string) (grants []wire.Grant, others []wire.Binding, err error) {
	var naming []*binding
	theirs := []reference{{"User", user}}
	for _, r := range []Resource{ClusterRoleBindings, RoleBindings} {
		err := Each(ctx, c, r, Filter{}, func(b *binding) {
			g, ok := b.grant()
			if ok {
				grants = append(grants, g)
			}
			if ok && g.User == user {
				theirs = append(theirs, reference{"Group", g.Group()})
			} else if slices.ContainsFunc(b.Subjects, func(s reference) bool { return s.Name == user || strings.HasPrefix(s.Name, wire.GrantPrefix) }) {
				naming = append(naming, b)
			}
		})
		if err != nil {
			return nil, nil, err
		}
	}
	for _, b := range naming {
		if slices.ContainsFunc(b.Subjects, func(s reference) bool { return slices.Contains(theirs, s) }) {
			others = append(others, wire.Binding{Name: b.Metadata.Name, Role: b.role()})
		}
	}
	return grants, others, nil
}

// Missing names a role's namespace or the role itself if that does not exist, and is otherwise empty.
func (c *Client) Missing(ctx context.Context, r wire.Role) (string, error) {
	wanted := [][2]string{{"ClusterRole " + r.Name, ClusterRoles.Path("", r.Name)}}
	if r.Kind == "Role" {
		wanted[0] = [2]string{r.String(), Roles.Path(r.Namespace, r.Name)}
	}
	if r.Namespace != "" {
		wanted = slices.Insert(wanted, 0, [2]string{"namespace " + r.Namespace, Namespaces.Path("", r.Namespace)})
	}
	for _, w := range wanted {
		if err := c.Get(ctx, w[1], nil); Status(err) == http.StatusNotFound {
			return w[0], nil
		} else if err != nil {
			return "", err
		}
	}
	return "", nil
}

// Bind makes a grant's binding. Its name is random, so one that exists is from an earlier try.
func (c *Client) Bind(ctx context.Context, g wire.Grant) error {
	err := c.Do(ctx, Request{Method: http.MethodPost, Path: bindingsOf(g.Role).Path(g.Namespace, ""), Body: map[string]any{
		"metadata": map[string]any{
			"name": g.Group(), "labels": map[string]string{grantLabel: g.ID},
			"annotations": map[string]string{grantUser: g.User, grantSerial: g.Serial, grantEnd: g.NotAfter.UTC().Format(time.RFC3339)},
		},
		"roleRef": reference{g.Kind, g.Name}, "subjects": []reference{{"Group", g.Group()}},
	}}, nil)
	if Status(err) == http.StatusConflict {
		return nil
	}
	return err
}

// Unbind deletes a grant's binding.
func (c *Client) Unbind(ctx context.Context, g wire.Grant) error {
	return c.Delete(ctx, bindingsOf(g.Role).Path(g.Namespace, g.Group()))
}
