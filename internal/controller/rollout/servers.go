package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// servers are all control-plane hosts of the inventory, whatever --limit says.
type servers struct {
	*roll.Roller
	hosts roll.Members
	// files are the admission files that the user has named, by host.
	files  map[string]string
	wanted wire.AdmissionDefault
	plans  map[string]wire.AdmissionPlan
}

func findServers(job *site.Job) (*servers, error) {
	cluster, err := config.NewCluster(job.Inventory)
	if err != nil {
		return nil, err
	}
	if !cluster.Layout.Kubernetes {
		return nil, errors.New("pki_layout must say where the API servers keep their configuration: rke2, k3s, kubeadm or kubespray")
	}
	run, err := site.Start(job)
	if err != nil {
		return nil, err
	}
	fleet, err := roll.NewFleet(run, "pod_security")
	if err != nil {
		return nil, err
	}
	s := &servers{Roller: fleet.Roller(wire.Expect{OnlyAPI: true}), files: map[string]string{}}
	s.hosts = s.Where(func(m *roll.Member) bool { return m.Want.Host.Is(layout.ControlPlane) })
	for _, m := range s.hosts {
		vars := config.HostVars(job.Inventory.Hosts[m.Name])
		s.files[m.Name], m.Settings.Timeout = vars.String("pod_security_admission_file"), cmp.Or(vars.Timeout("pod_security_timeout", time.Hour), 5*time.Minute)
		if vars.Err != nil {
			return nil, vars.Err
		}
	}
	return s, nil
}

func (s *servers) urls() (urls []string) {
	for _, m := range s.hosts {
		urls = append(urls, layout.URL(m.Want.Host.Address(), m.Want.Host.APIPort()))
	}
	return urls
}

// service returns the one that a host's API server is part of.
func service(m *roll.Member) string {
	if slices.Contains(m.Services, layout.ServiceServer) {
		return layout.ServiceServer
	}
	return layout.ServiceAPIServer
}

func (s *servers) wish(m *roll.Member) wire.AdmissionWish {
	return wire.AdmissionWish{Service: service(m), File: s.files[m.Name], Default: s.wanted}
}

// survey must hear from every server: one without the default would be a way in.
func (s *servers) survey(ctx context.Context) error {
	var failures map[string]error
	s.plans, failures = roll.AskEach(ctx, s.Fleet, "survey", s.hosts, func(m *roll.Member) wire.PlanAdmission { return wire.PlanAdmission{AdmissionWish: s.wish(m)} })
	if len(failures) > 0 {
		return fmt.Errorf("every API server needs the cluster-wide default, and these cannot take it:\n%s", site.Explain(failures))
	}
	return nil
}

func (s *servers) rancher() bool {
	return slices.ContainsFunc(s.hosts, func(m *roll.Member) bool { return s.plans[m.Name].Rancher })
}

// outdated returns the servers to update, those that are unwell first, and those that this run may not touch.
func (s *servers) outdated(ctx context.Context) (todo, waiting roll.Members) {
	outdated := s.hosts.Where(func(m *roll.Member) bool { return len(s.plans[m.Name].Changes) > 0 })
	if len(outdated) > 0 {
		s.Calm(ctx)
	}
	for _, m := range outdated {
		switch {
		case !m.Selected:
			waiting = append(waiting, m)
		case m.Condition(service(m)).State != wire.Healthy:
			todo = slices.Insert(todo, 0, m)
		default:
			todo = append(todo, m)
		}
	}
	return todo, waiting
}

// spare returns nil if the cluster can do without a server for a while.
func (s *servers) spare(m *roll.Member) error {
	_, err := s.Spare(m, []string{service(m)})
	return err
}

// update looks at all servers again, since the last restart may have upset another.
func (s *servers) update(ctx context.Context, m *roll.Member) ([]change.Change, error) {
	if err := s.survey(ctx); err != nil {
		return nil, err
	}
	s.Calm(ctx)
	if err := cmp.Or(ctx.Err(), s.spare(m)); err != nil {
		return nil, err
	}
	reply, err := roll.Ask(ctx, s.Fleet, m, wire.SetAdmission{AdmissionWish: s.wish(m), Blind: m.Condition(service(m)).Untold})
	return reply.Changes, err
}
