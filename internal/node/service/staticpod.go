package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/proc"
)

const (
	podPatience = 4 * time.Minute
	// grace is how long a program may take to stop by itself, or an API server to close its port.
	grace = 10 * time.Second
	// drain is how long an API server's last requests may take. It would wait a minute for its watches, which never end.
	drain = 2 * time.Second
	// A kubelet starts a container again at once the first time, and then after 10 s, 20 s and so on.
	// It forgets that after backOffMemory, and when it restarts. overdue is more than the first wait.
	backOffMemory = 10 * time.Minute
	overdue       = 20 * time.Second
)

// isPod reports whether certwright restarts the service as a static pod.
func (m *machine) isPod(service string) bool {
	return m.RestartCommand == "" && disk.Exists(m.Want.Manifest(service))
}

// leansOnLocalEtcd reports whether the API server has no etcd member but the static pod beside it.
func (m *machine) leansOnLocalEtcd() bool {
	if !m.isPod(layout.ServiceEtcd) || !m.isPod(layout.ServiceAPIServer) {
		return false
	}
	return slices.ContainsFunc(files.Processes(m.Want, layout.ServiceAPIServer), func(p proc.Process) bool {
		return !slices.ContainsFunc(strings.Split(p.Flag("etcd-servers"), ","), func(server string) bool {
			u, err := url.Parse(server)
			return err != nil || (!net.ParseIP(u.Hostname()).IsLoopback() && u.Hostname() != "localhost" && !slices.Contains(m.Want.Host.Addresses, u.Hostname()))
		})
	})
}

// restartPods ends the processes of static pods, and returns once the kubelet has started
// others. A changed manifest would restart a pod too, but the kubelet then first deletes the
// old one through an API server that may have just lost its etcd, and hangs for half a minute.
func (m *machine) restartPods(ctx context.Context, services []string) error {
	old := map[string][]proc.Process{}
	for _, service := range services {
		if old[service] = files.Processes(m.Want, service); len(old[service]) == 0 && len(m.trace(ctx, service).sockets) > 0 {
			return fmt.Errorf("%s listens, but its process cannot be found; connect as root (ansible_become: true), or set pki_restart_command", service)
		}
	}
	if err := m.readyKubelet(ctx, old); err != nil {
		return err
	}
	if err := m.stopControllers(ctx, old); err != nil {
		return err
	}
	// The API server goes before its etcd, which would otherwise wait seconds for its watches.
	// Its successor serves nothing until it has reached an etcd.
	if err := m.stopAPI(ctx, old[layout.ServiceAPIServer]); err != nil {
		return err
	}
	if err := stop(ctx, old[layout.ServiceEtcd]); err != nil {
		return err
	}
	return m.awaitPods(ctx, old, services...)
}

// readyKubelet sees to it that a kubelet runs, and that it will start the pods again without delay.
func (m *machine) readyKubelet(ctx context.Context, pods map[string][]proc.Process) error {
	kubelets := proc.Named(layout.ServiceKubelet)
	if len(kubelets) == 0 {
		if err := m.restartKubelet(ctx); err != nil {
			return fmt.Errorf("nothing is stopped, since no kubelet runs that would start it again: %w", err)
		}
		return nil
	}
	for service, processes := range pods {
		// A controller's first wait hurts nobody, since another host's takes over.
		backedOff := func(p proc.Process) bool {
			return layout.Vital(service) && p.Age > kubelets[0].Age && m.now().Sub(p.Started()) < backOffMemory
		}
		if (len(processes) == 0 || slices.ContainsFunc(processes, backedOff)) && m.method(layout.ServiceKubelet).run != nil {
			return m.restartKubelet(ctx)
		}
	}
	return nil
}

func (m *machine) restartKubelet(ctx context.Context) error {
	before := m.trace(ctx, layout.ServiceKubelet)
	if err := m.method(layout.ServiceKubelet).launch(ctx, layout.ServiceKubelet); err != nil {
		return err
	}
	m.out.Restarted = layout.InOrder(m.out.Restarted, []string{layout.ServiceKubelet})
	return m.poll(ctx, podPatience, func(context.Context) error {
		if !slices.ContainsFunc(proc.Named(layout.ServiceKubelet), func(p proc.Process) bool { return m.now().Sub(p.Started()) >= steady }) {
			return errors.New("the kubelet does not stay up")
		}
		return m.replaced(before)
	})
}

// stopAPI has an API server leave its Service, close its port and finish its requests, and then ends it.
func (m *machine) stopAPI(ctx context.Context, api []proc.Process) error {
	if len(api) == 0 {
		return nil
	}
	open := m.trace(ctx, layout.ServiceAPIServer).sockets
	if err := signal(api, syscall.SIGTERM); err != nil {
		return err
	}
	delay, _ := time.ParseDuration(api[0].Flag("shutdown-delay-duration")) // Without the flag there is none.
	within(ctx, grace+delay, func() bool {
		for address, socket := range open {
			if proc.Socket(address) == socket {
				return false
			}
		}
		return true
	})
	within(ctx, drain, func() bool { return ended(api) })
	return signal(api, syscall.SIGKILL)
}

// awaitPods returns once each of the services has a process other than its old ones.
func (m *machine) awaitPods(ctx context.Context, old map[string][]proc.Process, services ...string) error {
	lacking := func(context.Context) error {
		for _, service := range services {
			if !slices.ContainsFunc(files.Processes(m.Want, service), func(p proc.Process) bool { return !slices.ContainsFunc(old[service], p.Same) }) {
				return fmt.Errorf("the kubelet has not started %s", service)
			}
		}
		return nil
	}
	if within(ctx, overdue, func() bool { return lacking(ctx) == nil }) {
		return nil
	}
	if m.method(layout.ServiceKubelet).run != nil {
		if err := m.restartKubelet(ctx); err != nil {
			return err
		}
	}
	return m.poll(ctx, podPatience, lacking)
}

// stop ends processes, by force if they take too long.
func stop(ctx context.Context, processes []proc.Process) error {
	if err := signal(processes, syscall.SIGTERM); err != nil || within(ctx, grace, func() bool { return ended(processes) }) {
		return err
	}
	return signal(processes, syscall.SIGKILL)
}

func signal(processes []proc.Process, s syscall.Signal) error {
	for _, p := range processes {
		if err := p.Signal(s); err != nil {
			return fmt.Errorf("cannot stop process %d: %w; connect as root (ansible_become: true), or set pki_restart_command", p.PID, err)
		}
	}
	return nil
}

func ended(processes []proc.Process) bool { return !slices.ContainsFunc(processes, proc.Process.Alive) }
