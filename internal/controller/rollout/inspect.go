package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

var errTwoClusters = errors.New("these are two clusters, and nothing was changed")

// inspect learns from the hosts which cluster they are, and what their files show.
// It fails if none of them can tell the former.
func (r *rollout) inspect(ctx context.Context, s *servers) error {
	answers, silent := roll.AskEach(ctx, s.Fleet, "inspect", s.hosts, func(m *roll.Member) wire.InspectAdmission { return wire.InspectAdmission{File: s.files[m.Name]} })
	r.findings, r.doubts = wire.Findings{}, nil
	id, _ := r.options["cluster_id"].(string)
	source := "pod_security_cluster_id"
	for _, name := range s.hosts.Names() {
		status := answers[name]
		if silent[name] != nil {
			r.doubts = append(r.doubts, fmt.Sprintf("host %s: its admission configuration was not checked: %v", name, silent[name]))
			continue
		}
		if status.Unread != "" {
			r.doubts = append(r.doubts, fmt.Sprintf("host %s: its admission configuration was not checked: %s", name, status.Unread))
		}
		r.merge(name, status.Findings)
		switch {
		case status.ClusterID == "":
			silent[name] = errors.New(status.Unasked)
		case id == "":
			id, source = status.ClusterID, "host "+name
			r.options["cluster_id"] = id
		case !strings.EqualFold(strings.TrimSpace(id), status.ClusterID):
			return fmt.Errorf("kube-system has the UID %s on host %s, and %.60s by %s: %w; correct the inventory", status.ClusterID, name, id, source, errTwoClusters)
		}
	}
	if id == "" && len(r.findings.ClientCAs) == 0 {
		return fmt.Errorf("no control-plane host could show its API server or its CA:\n%s", site.Explain(silent))
	}
	return nil
}

func (r *rollout) merge(host string, f wire.Findings) {
	union := func(into *[]string, prefix string, items []string) {
		for _, item := range items {
			*into = plan.Union(*into, prefix+item)
		}
	}
	all, on := &r.findings, "host "+host+", "
	union(&all.Users, "", f.Users)
	union(&all.RuntimeClasses, "", f.RuntimeClasses)
	union(&all.Namespaces, "", f.Namespaces)
	union(&all.ClientCAs, "", f.ClientCAs)
	union(&all.Obstacles, on, f.Obstacles)
	union(&all.BeforeUpgrade, on, f.BeforeUpgrade)
	union(&all.WithUpgrade, on, f.WithUpgrade)
	all.RancherFile = max(all.RancherFile, f.RancherFile)
}

// identified decides what follows if the hosts could not tell which cluster they are.
func (r *rollout) identified(why error, state string) error {
	if why == nil || errors.Is(why, errTwoClusters) {
		return why
	}
	if r.options["cluster_id"] != nil {
		r.doubts = append(r.doubts, fmt.Sprintf("the servers' admission configuration was not checked: %v", why))
		return nil
	}
	err := wire.Unidentified(why)
	if state != "" && state != wire.SecurityPlanned && !r.job.Check {
		return err
	}
	r.doubts = []string{err.Error()}
	return nil
}
