package service

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/sys/kubeapi"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/proc"
)

// courtesy bounds each attempt to hand leadership over. One that fails only leaves it to an election.
const courtesy = 5 * time.Second

// controllerPorts has the programs that elect a leader by a Lease of their own name, with the port that each serves.
var controllerPorts = map[string]string{layout.ServiceControllerManager: "10257", layout.ServiceScheduler: "10259"}

// handOverEtcd has another member lead, if this host's does. Writes would otherwise wait for an election.
func (m *machine) handOverEtcd(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, courtesy)
	defer cancel()
	for _, c := range listener.All(ctx, m.Want) {
		if c.Peers || c.SelfManaged {
			continue
		}
		if c.Shake(ctx); c.IsEtcd() {
			etcd := etcdOf(c)
			_, _ = etcd.HandOver(ctx)
			etcd.Close()
		}
	}
}

// stopControllers stops the controllers that are among the pods, and gives up their Leases so
// that another host's take over at once. One that leads is stopped with its API server too:
// it would otherwise end by itself, and leave the cluster without a leader for 15 s.
func (m *machine) stopControllers(ctx context.Context, pods map[string][]proc.Process) error {
	briefly := func(do func(context.Context, *kubeapi.Client)) {
		ctx, cancel := context.WithTimeout(ctx, courtesy)
		defer cancel()
		if client, err := m.api(ctx); err == nil {
			defer client.Close()
			do(ctx, client)
		}
	}
	name, _ := os.Hostname() // Without one, no Lease is taken for this host's.
	held := map[string]string{}
	briefly(func(ctx context.Context, client *kubeapi.Client) {
		for service := range controllerPorts {
			if holder, _ := client.Leader(ctx, service); strings.HasPrefix(holder, name+"_") && m.isPod(service) {
				held[service] = holder
			}
		}
	})
	var stopping []proc.Process
	_, apiGoes := pods[layout.ServiceAPIServer]
	for service := range controllerPorts {
		processes, due := pods[service]
		if !due && apiGoes && held[service] != "" {
			processes = files.Processes(m.Want, service)
			m.out.Restarted = layout.InOrder(m.out.Restarted, []string{service})
		}
		if stopping = append(stopping, processes...); len(processes) == 0 {
			delete(held, service)
		}
	}
	if err := stop(ctx, stopping); err != nil || len(held) == 0 {
		return err
	}
	briefly(func(ctx context.Context, client *kubeapi.Client) {
		for service, holder := range held {
			_ = client.Resign(ctx, service, holder)
		}
	})
	return nil
}
