// Package access gives people rights in the cluster that can be taken back. Kubernetes checks
// no revocation list, so each certificate has a group of its own, and its rights are one
// binding of that group. The package touches no binding but those.
package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/core/wire"
)

// Operation is the playbook access, which does what pki_access says.
func Operation(ctx context.Context, job *site.Job) (*site.Result, error) {
	cluster, err := config.NewCluster(job.Inventory)
	if err != nil {
		return nil, err
	}
	v := cluster.Vars()
	switch action := v.String("pki_access"); {
	case v.Err != nil:
		return nil, v.Err
	case action == "grant":
		return Grant(ctx, job)
	case action == "revoke":
		return Revoke(ctx, job)
	case action != "list":
		return nil, fmt.Errorf("pki_access is %.40q; set it to grant, list or revoke", action)
	}
	grants, result, err := List(ctx, job)
	if err == nil {
		result.Report = append(result.Report, strings.Split(strings.TrimSuffix(Table(grants), "\n"), "\n")...)
	}
	return result, err
}

// A cluster is the API, as the hosts of the control plane reach it.
type cluster struct {
	*roll.Fleet
	result *site.Result
}

func open(job *site.Job) (*cluster, error) {
	run, err := site.Inspect(job)
	if err != nil {
		return nil, err
	}
	if !run.Cluster.Layout.Kubernetes || len(run.Cluster.With(layout.ControlPlane)) == 0 {
		return nil, fmt.Errorf("with the layout %s, this inventory has no API server; set pki_layout to the cluster's, and put its servers in control_plane", run.Cluster.Layout.Name)
	}
	fleet, err := roll.NewFleet(run, "access")
	return &cluster{Fleet: fleet, result: &site.Result{Place: "cluster"}}, err
}

func (c *cluster) say(format string, args ...any) {
	c.result.Report = append(c.result.Report, fmt.Sprintf(format, args...))
}

func (c *cluster) warn(format string, args ...any) {
	c.result.Warnings = append(c.result.Warnings, fmt.Sprintf(format, args...))
}

// tense picks the words for what was done or, in check mode, would be.
func (c *cluster) tense(done, would string) string {
	if c.Check {
		return would
	}
	return done
}

// read returns the grants, oldest end first. It first deletes the bindings of those that have ended.
func (c *cluster) read(ctx context.Context, q wire.Grants) (wire.Granted, error) {
	found, err := roll.AskAPI(ctx, c.Fleet, q)
	if err != nil {
		return found, fmt.Errorf("the API server cannot be asked (%w)", err)
	}
	slices.SortFunc(found.Grants, func(a, b wire.Grant) int { return cmp.Or(a.NotAfter.Compare(b.NotAfter), cmp.Compare(a.ID, b.ID)) })
	// A binding that somebody has added subjects to still serves those.
	over := func(g wire.Grant) bool { return !g.NotAfter.IsZero() && g.NotAfter.Before(found.Now) && !g.Shared }
	ended := slices.DeleteFunc(slices.Clone(found.Grants), func(g wire.Grant) bool { return !over(g) })
	found.Grants = slices.DeleteFunc(found.Grants, over)
	if err := c.unbind(ctx, ended, change.Expired); err != nil {
		c.warn("the bindings of grants that have ended give nobody anything, but could not be deleted: %v", err)
	}
	return found, nil
}

func (c *cluster) unbind(ctx context.Context, grants []wire.Grant, why change.Reason) error {
	if len(grants) == 0 {
		return nil
	}
	if _, err := roll.AskAPI(ctx, c.Fleet, wire.Unbind{Grants: grants}); err != nil {
		return err
	}
	for _, g := range grants {
		c.record(g, change.Remove, why)
	}
	return nil
}

func (c *cluster) record(g wire.Grant, action change.Action, why change.Reason) {
	c.result.Changes = append(c.result.Changes, change.Change{Path: object(g.Group(), g.Role), Action: action, Reason: why, Detail: g.User})
}

// object names a binding as kubectl does.
func object(name string, role wire.Role) string {
	if role.Namespace == "" {
		return "clusterrolebinding/" + name
	}
	return "rolebinding/" + name + " -n " + role.Namespace
}

func (c *cluster) warnOfOthers(user string, others []wire.Binding) {
	for _, b := range others {
		c.warn("%s also has %s by a binding that is no grant, and that revoke leaves alone; to end that: kubectl edit %s", user, b.Role, object(b.Name, b.Role))
	}
}

// List returns the grants that are in force.
func List(ctx context.Context, job *site.Job) ([]wire.Grant, *site.Result, error) {
	c, err := open(job)
	if err != nil {
		return nil, nil, err
	}
	found, err := c.read(ctx, wire.Grants{})
	if err != nil {
		return nil, nil, errors.Join(err, errors.New(`only the cluster knows which grants are in force; "certwright ledger list" shows those that were made`))
	}
	return append([]wire.Grant{}, found.Grants...), c.result, nil
}

// Table shows grants, a line each.
func Table(grants []wire.Grant) string {
	if len(grants) == 0 {
		return "No grant is in force.\n"
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "USER\tROLE\tNAMESPACE\tUNTIL\tGRANT")
	for _, g := range grants {
		// Whoever may make a binding in some namespace can choose these words.
		cell := func(s string) string { return strings.Join(strings.Fields(shown.Text(s)), " ") }
		fmt.Fprintf(w, "%s\t%s/%s\t%s\t%s\t%s\n", cell(g.User), g.Kind, cell(g.Name), cmp.Or(g.Namespace, "(all)"), until(g), g.ID)
	}
	_ = w.Flush() // A Builder takes everything.
	return text.String()
}

func until(g wire.Grant) string { return g.NotAfter.UTC().Format(time.RFC3339) }
