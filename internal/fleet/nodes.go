package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/audit"
	"github.com/certwright/certwright/internal/host"
	"github.com/certwright/certwright/internal/kubeapi"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/service"
)

// Strangers returns the Nodes that are neither members nor retired.
func (r *Run) Strangers(nodes []kubeapi.Node) []kubeapi.Node {
	known := map[string]bool{}
	for _, name := range r.Cluster.Members {
		h, _ := r.Host(name) // One whose settings are wrong is still known by its name.
		for _, name := range append([]string{strings.ToLower(name), h.NodeName()}, h.Addresses...) {
			known[name] = true
		}
	}
	for _, name := range r.Cluster.Settings.Retired {
		known[strings.ToLower(name)] = true
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n kubeapi.Node) bool {
		return known[n.Name] || slices.ContainsFunc(n.Addresses, func(a string) bool { return known[a] })
	})
}

// strangers asks one API server that the audit has met for the Nodes that the inventory lacks.
// Where none can be asked, the findings about its listener and its host's pairs say why.
func (a *auditor) strangers(ctx context.Context) (names []string) {
	const patience = 15 * time.Second
	r := a.runs[0]
	i := slices.IndexFunc(a.cluster.Members, func(m *audit.Member) bool {
		return m.Err == nil && slices.ContainsFunc(m.Answer.Served, func(s host.Served) bool {
			return len(s.Chain) > 0 && s.Chain[0].Subject.CommonName == "kube-apiserver"
		})
	})
	if i < 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, _ := Ask(ctx, r.Job, service.Context{Host: a.cluster.Members[i].Host, View: &plan.View{}}, service.Inquire{})
	for _, n := range r.Strangers(reply.Answer.Nodes) {
		names = append(names, n.Name)
	}
	return names
}

// Ask sends a message to a host's services. The reply is never nil.
func Ask[A any](ctx context.Context, job *Job, c service.Context, message service.Message[A]) (*service.Reply[A], error) {
	envelope, err := service.Wrap(message, c)
	if err != nil {
		return &service.Reply[A]{}, err
	}
	got, err := Call[struct{ Reply *service.Reply[A] }](ctx, job, c.Host.ID, "cert_service", map[string]any{"request": envelope})
	if got == nil || got.Reply == nil {
		return &service.Reply[A]{}, cmp.Or(err, errors.New("its answer is empty"))
	}
	return got.Reply, err
}
