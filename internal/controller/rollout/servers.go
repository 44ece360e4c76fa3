package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/node/admission/server"
	"github.com/certwright/certwright/internal/podsecurity"
)

// servers are all control-plane hosts of the inventory, whatever --limit says.
type servers struct {
	run    *site.Run
	names  []string
	hosts  map[string]*layout.Want
	wanted podsecurity.Default
	status map[string]*server.Status
}

func findServers(job *site.Job) (*servers, error) {
	cluster, err := config.NewCluster(job.Inventory)
	if err != nil {
		return nil, err
	}
	if !cluster.Layout.Kubernetes {
		return nil, errors.New("pki_layout must say where the API servers keep their configuration: rke2, k3s, kubeadm or kubespray")
	}
	s := &servers{hosts: map[string]*layout.Want{}, status: map[string]*server.Status{}}
	if s.run, err = site.Start(job); err != nil {
		return nil, err
	}
	for _, name := range cluster.Members {
		h, err := s.run.Host(name)
		if err == nil && h.Is(layout.ControlPlane) {
			s.names = append(s.names, name)
			s.hosts[name] = layout.For(h)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *servers) url(name string) string {
	h := &s.hosts[name].Host
	return layout.URL(h.Address(), h.APIPort())
}

func (s *servers) urls() []string {
	var urls []string
	for _, name := range s.names {
		urls = append(urls, s.url(name))
	}
	return urls
}

func (s *servers) call(ctx context.Context, name string, check bool, more map[string]any) (*server.Status, error) {
	w, vars := s.hosts[name], config.HostVars(s.run.Inventory.Hosts[name])
	dir := cmp.Or(w.Host.Config, w.Layout.Config, w.Host.Root)
	ca, client := path.Join(dir, "pki/ca"), path.Join(dir, "pki/apiserver-kubelet-client")
	clientCA := ca
	if w.Layout.Datastore {
		ca, client, clientCA = w.Abs("tls/server-ca"), w.Abs("tls/client-admin"), w.Abs("tls/client-ca")
	}
	options := map[string]any{
		"program": w.Layout.Program, "dir": dir, "file": vars.String("pod_security_admission_file"),
		"default": s.wanted, "state_dir": w.Host.StateDir, "timeout": cmp.Or(vars.String("pod_security_timeout"), "5m"),
		"restart_command": vars.String("pki_restart_command"), "health_command": vars.String("pki_health_command"),
		"api":       server.API{Address: strings.TrimPrefix(s.url(name), "https://"), CA: ca + ".crt", Cert: client + ".crt", Key: client + ".key"},
		"client_ca": clientCA + ".crt",
	}
	maps.Copy(options, more)
	if vars.Err != nil {
		return nil, vars.Err
	}
	return site.Call[server.Status](ctx, &site.Job{Transport: s.run.Transport, Check: check, Diff: s.run.Diff}, name, "pod_security_config", options)
}

// survey must hear from every server: one without the default would be a way in.
func (s *servers) survey(ctx context.Context) error {
	var mu sync.Mutex
	failures := s.run.Each("survey", s.names, func(name string) error {
		status, err := s.call(ctx, name, true, nil)
		mu.Lock()
		defer mu.Unlock()
		s.status[name] = status
		return err
	})
	if len(failures) > 0 {
		return fmt.Errorf("every API server needs the cluster-wide default, and these cannot take it:\n%s", strings.TrimSuffix(site.Explain(failures), "\n"))
	}
	return nil
}

func (s *servers) rancher() bool {
	return slices.ContainsFunc(s.names, func(name string) bool { return s.status[name].Rancher })
}

// outdated returns the servers to update, those that are down first, and those that this run may not touch.
func (s *servers) outdated() (todo, waiting []string) {
	for _, name := range s.names {
		switch status := s.status[name]; {
		case len(status.Changes) == 0:
		case !slices.Contains(s.run.Selected, name):
			waiting = append(waiting, name)
		case status.Unhealthy != "":
			todo = slices.Insert(todo, 0, name)
		default:
			todo = append(todo, name)
		}
	}
	return todo, waiting
}

// member says whether restarting the server restarts a member of etcd, as with k3s and RKE2.
func (s *servers) member(name string) bool {
	w := s.hosts[name]
	return w.Layout.Datastore && !w.Host.Cluster.ExternalEtcd && (w.Host.Is(layout.Etcd) || w.Host.Cluster.NoEtcdGroup)
}

// spare returns nil if the cluster can do without a server for a while.
func (s *servers) spare(name string) error {
	vars := s.run.Cluster.Vars()
	if vars.Bool("pki_accept_downtime") || s.status[name].Unhealthy != "" || vars.Err != nil {
		return vars.Err
	}
	members := cmp.Or(len(s.run.Inventory.Groups["etcd"]), len(s.names))
	serving, voting := len(s.names)-1, members-1
	down := map[string]error{}
	for _, other := range s.names {
		if why := s.status[other].Unhealthy; why != "" {
			if down[other], serving = errors.New(why), serving-1; s.member(other) {
				voting--
			}
		}
	}
	var loss string
	switch {
	case serving < 1:
		loss = "leave no API server"
	case s.member(name) && voting <= members/2:
		loss = "cost etcd its quorum"
	default:
		return nil
	}
	if len(down) > 0 {
		return fmt.Errorf("restarting %s would %s while these are down:\n%sBring them back, or set pki_accept_downtime: true", name, loss, site.Explain(down))
	}
	return fmt.Errorf("restarting %s would %s for a while; set pki_accept_downtime: true to go ahead", name, loss)
}

// update looks at all servers again, since the last restart may have upset another.
func (s *servers) update(ctx context.Context, name string) ([]change.Change, error) {
	if err := s.survey(ctx); err != nil {
		return nil, err
	}
	if err := s.spare(name); err != nil {
		return nil, err
	}
	status, err := s.call(ctx, name, false, nil)
	if err != nil {
		return nil, err
	}
	return status.Changes, nil
}
