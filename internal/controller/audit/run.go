package audit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
)

// Examine audits the selected hosts, in one call each, and changes nothing. It fails only
// for a fault in the inventory: whatever goes wrong on a host is a finding.
func Examine(ctx context.Context, job *site.Job, caller Caller) (*finding.Report, error) {
	c, err := newCluster(job, caller)
	if err != nil {
		return nil, err
	}
	return c.examine(ctx, job)
}

func (c *Cluster) examine(ctx context.Context, job *site.Job) (*finding.Report, error) {
	var names []string
	for _, r := range c.runs {
		if len(r.Targets) > len(names) {
			names = r.Targets
		}
	}
	if c.CAHost != "" {
		transport.Expect(job.Transport, names)
		c.look(ctx)
	}
	members, err := c.ask(ctx, names)
	if err != nil {
		return nil, err
	}

	// A worker's few files fit several layouts, so the hosts with the most decide.
	votes := map[string]int{}
	for _, m := range members {
		if m.Err == nil {
			votes[m.Answer.Layout] = max(votes[m.Answer.Layout], len(m.Answer.Have.Files))
		}
	}
	r := slices.MaxFunc(c.runs, func(x, y *site.Run) int { return votes[x.Cluster.Layout.Name] - votes[y.Cluster.Layout.Name] })
	c.runs, c.Cluster = []*site.Run{r}, r.Cluster
	again, err := c.ask(ctx, slices.DeleteFunc(slices.Clone(r.Targets), func(name string) bool {
		m := members[name]
		return m != nil && (m.Err != nil || m.Answer.Layout == r.Cluster.Layout.Name)
	}))
	if err != nil {
		return nil, err
	}
	maps.Copy(members, again)
	for _, name := range r.Targets {
		m := members[name]
		m.Host, _ = r.Cluster.Host(name) // Inspect has read it.
		if m.Err == nil {
			m.Host.Found = m.Answer.Have.Discovered
		}
		c.Members = append(c.Members, m)
	}
	c.Strangers = c.strangers(ctx)
	c.Now, c.Warnings = clock.Now(ctx), r.Result.Warnings
	if r.Cluster.Unsafe != nil {
		c.Warnings = append(c.Warnings, r.Cluster.Unsafe.Error())
	}
	return Judge(c), nil
}

func newCluster(job *site.Job, caller Caller) (*Cluster, error) {
	first, err := config.NewCluster(withLayout(job.Inventory, ""))
	if err != nil {
		return nil, err
	}
	v := first.Vars()
	c := &Cluster{Cluster: first, Detected: v.String("pki_layout") == "", Caller: caller}
	c.Stated.Warning, c.Stated.Critical = v.Duration("pki_audit_warning"), v.Duration("pki_audit_critical")
	warning, _ := v.Raw("pki_audit_warning")
	critical, _ := v.Raw("pki_audit_critical")
	if c.Limits, err = judge.ParseLimits(warning, critical); cmp.Or(v.Err, err) != nil {
		return nil, cmp.Or(v.Err, err)
	}
	candidates := []string{first.Layout.Name}
	if c.Detected {
		candidates = layout.Names()
	}
	var firstErr error
	for _, name := range candidates {
		readOnly := *job
		readOnly.Inventory, readOnly.Check = withLayout(job.Inventory, name), true
		r, err := site.Inspect(&readOnly)
		if firstErr = cmp.Or(firstErr, err); err == nil && len(r.Targets) > 0 {
			c.runs = append(c.runs, r)
		}
	}
	if len(c.runs) == 0 {
		return nil, cmp.Or(firstErr, errors.New("none of the chosen hosts has files to audit; widen --limit, or put them in the groups of the layout"))
	}
	c.salt = c.runs[0].Settings.RunKey.Salt()
	return c, nil
}

// withLayout returns a copy of the inventory with this layout, unless that is empty. It leaves
// out the secrets: an audit needs none, so one that is in a vault must not stop it.
func withLayout(inv *inventory.Inventory, name string) *inventory.Inventory {
	hosts := make(map[string]*inventory.Host, len(inv.Hosts))
	for id, h := range inv.Hosts {
		clone := &inventory.Host{Name: h.Name, Vars: map[string]any{}, Unresolved: maps.Clone(h.Unresolved), Unknown: h.Unknown}
		maps.Copy(clone.Vars, h.Vars)
		for _, variable := range config.SecretVariables {
			delete(clone.Vars, variable)
			delete(clone.Unresolved, variable)
		}
		if hosts[id] = clone; name != "" {
			clone.Vars["pki_layout"] = name
		}
	}
	return &inventory.Inventory{Hosts: hosts, Groups: inv.Groups}
}

// look reads the CA directory's public side. One that holds a CA settles the layout.
func (c *Cluster) look(ctx context.Context) {
	r := c.runs[0]
	if c.Detected {
		r.Settings.Layout = nil
	}
	if c.DirectoryErr = r.LookPublicly(ctx); c.DirectoryErr != nil {
		return
	}
	c.Directory = r.CA
	i := slices.IndexFunc(c.runs, func(other *site.Run) bool { return other.Cluster.Layout.Name == r.CA.State.Layout })
	if len(r.CA.View.CAs) > 0 && i >= 0 {
		c.runs = c.runs[i : i+1]
	}
}

func (c *Cluster) ask(ctx context.Context, names []string) (map[string]*Member, error) {
	requests := map[string]*wire.Audit{}
	for _, name := range names {
		var err error
		if requests[name], err = c.request(name); err != nil {
			return nil, err
		}
	}
	r := c.runs[0]
	members, _ := site.Gather(r, "audit", names, func(name string) (*Member, error) {
		answer, err := site.Ask(ctx, r.Job, name, requests[name])
		if err == nil && (answer.Have == nil || slices.Contains(slices.Collect(maps.Values(answer.Have.Files)), nil)) {
			err = errors.New("its survey is damaged")
		}
		return &Member{Answer: answer, Received: clock.Now(ctx), Err: err}, nil
	})
	return members, ctx.Err()
}

func (c *Cluster) request(name string) (*wire.Audit, error) {
	v := config.HostVars(c.runs[0].Inventory.Hosts[name])
	e := &wire.Audit{Salt: c.salt, Timeout: v.Timeout("pki_audit_timeout", 5*time.Minute)}
	if d := c.Directory; d != nil {
		e.AgentToken, e.Lists, e.Kept = d.View.AgentToken, len(d.Revoked) > 0, cmp.Or(d.Hosts[name], &cadir.Host{}).Kept
	}
	for _, r := range c.runs {
		h, err := r.Cluster.Host(name)
		if err != nil {
			return nil, err
		}
		e.Hosts = append(e.Hosts, h)
	}
	return e, v.Err
}

// strangers asks one API server that the audit has met for the Nodes that the inventory lacks.
// Where none can be asked, the findings about its listener and its host's pairs say why.
func (c *Cluster) strangers(ctx context.Context) (names []string) {
	const patience = 15 * time.Second
	r := c.runs[0]
	i := slices.IndexFunc(c.Members, func(m *Member) bool {
		return m.Err == nil && slices.ContainsFunc(m.Answer.Served, func(s wire.Served) bool { return wire.IsAPI(s.Chain) })
	})
	if i < 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, _ := site.AskServices(ctx, r.Job, wire.Context{Host: c.Members[i].Host, View: &plan.View{}}, wire.FindDependents{})
	for _, n := range r.Strangers(reply.Answer.Nodes) {
		names = append(names, n.Name)
	}
	return names
}
