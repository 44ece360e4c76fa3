package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/host"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/proc"
	"github.com/certwright/certwright/internal/shell"
)

const (
	// commandTimeout is long because systemd waits until etcd or k3s says that it is ready.
	commandTimeout = 10 * time.Minute
	pollPause      = 100 * time.Millisecond
	// steady is how long a program without a health page must stay up.
	steady = time.Second
	// unitNotFound is systemctl's exit status for a unit that is not installed.
	unitNotFound = 5
)

// A method is a way to restart services.
type method struct {
	description string
	run         func(context.Context) error
	// patience is how long they may then take to be healthy.
	patience time.Duration
}

// method returns the user's command, or else the layout's way for the first service.
func (m *machine) method(services ...string) method {
	service, patience := services[0], 3*time.Minute
	if slices.Equal(services, []string{layout.ServiceEtcd}) {
		patience = time.Minute
	}
	run := func(description string, argv ...string) method {
		return method{description, func(ctx context.Context) error { return shell.Run(ctx, argv, servicesVariable(services)) }, patience}
	}
	if m.RestartCommand != "" {
		return run("pki_restart_command", shell.Line(m.RestartCommand)...)
	}
	if manifest := m.Want.Manifest(service); disk.Exists(manifest) {
		return method{"its static pod", func(context.Context) error { return touchPod(manifest) }, 4 * time.Minute}
	}
	// OpenShift 3.10 and 3.11 run etcd as a static pod, and have a command for it.
	if path, err := exec.LookPath("master-restart"); err == nil && disk.Exists(m.Want.Outside("/etc/origin/node/pods/"+service+".yaml")) {
		return run("master-restart "+service, path, service)
	}
	path, err := exec.LookPath("systemctl")
	if err != nil {
		return method{}
	}
	unit := service
	if program := m.Want.Layout.Program; program != "" {
		unit = strings.TrimSuffix(program+"-"+service, "-server")
		if m.Want.Layout.Name == "rke2" {
			unit = program + "-" + service
		}
	}
	return run("systemctl restart "+unit, path, "restart", unit)
}

// traces are the marks by which the processes of some services are told from their successors.
type traces struct {
	sockets   map[string]string
	processes map[string][]proc.Process
}

func (m *machine) trace(ctx context.Context, services []string) traces {
	t := traces{map[string]string{}, map[string][]proc.Process{}}
	for _, c := range m.listeners(ctx) {
		if c.Service == "" {
			c.shake(ctx)
		}
		if slices.Contains(services, c.Service) && host.ShowsRestart(c.Listener) {
			if socket := proc.Socket(c.Address); socket != "" {
				t.sockets[c.Address] = socket
			}
		}
	}
	for _, service := range services {
		t.processes[service] = proc.Running(service, m.Want.FilesOf(service))
	}
	return t
}

// replaced returns nil once all that ran before has a successor. A handshake cannot show
// this: etcd and the API server serve a new leaf without a restart.
func (m *machine) replaced(before traces) error {
	for address, socket := range before.sockets {
		switch proc.Socket(address) {
		case socket:
			return fmt.Errorf("the old process still listens on %s", address)
		case "":
			return fmt.Errorf("nothing listens on %s", address)
		}
	}
	for service, old := range before.processes {
		now := proc.Running(service, m.Want.FilesOf(service))
		for _, p := range now {
			if slices.ContainsFunc(old, p.Same) {
				return fmt.Errorf("the old %s (process %d) still runs; a restart command must restart all that $PKI_SERVICES names", service, p.PID)
			}
			if !layout.Vital(service) && time.Since(p.Started()) < steady {
				return fmt.Errorf("%s does not stay up", service)
			}
		}
		if len(old) > 0 && len(now) == 0 {
			return fmt.Errorf("%s is not running", service)
		}
	}
	return nil
}

func (m *machine) restart(ctx context.Context) error {
	todo := slices.DeleteFunc(layout.InOrder(m.Services), func(s string) bool { return slices.Contains(m.Started, s) })
	// An interruption from here on leaves the restart on record.
	if err := m.NeedRestart(slices.DeleteFunc(slices.Clone(todo), func(s string) bool { return slices.Contains(m.Pending(), s) })...); err != nil {
		return err
	}
	if err := errors.Join(m.handOverKubelet(todo), m.repinTokens()); err != nil {
		return err
	}
	groups := slices.Collect(slices.Chunk(todo, 1))
	if m.RestartCommand != "" && len(todo) > 0 {
		groups = [][]string{todo}
	}
	if m.StartOnly && len(groups) > 0 {
		return m.start(ctx, groups[0])
	}
	if len(m.Started) > 0 {
		if err := m.await(ctx, m.Started, traces{}, m.method(m.Started...).patience, len(groups) == 0); err != nil {
			return err
		}
	}
	for i, group := range groups {
		if err := m.cycle(ctx, group, i == len(groups)-1); err != nil {
			return err
		}
	}
	return nil
}

// cycle restarts services and waits for them. The health command is for the host as a whole, so it is asked last.
func (m *machine) cycle(ctx context.Context, services []string, last bool) error {
	how, before := m.method(services...), m.trace(ctx, services)
	// Not every host runs all that its layout has files for.
	mayLack := m.RestartCommand == "" && !layout.Vital(services[0]) && len(before.sockets)+len(before.processes[services[0]]) == 0
	err := launch(ctx, how, services)
	if exit, ok := errors.AsType[*exec.ExitError](err); mayLack && (how.run == nil || (ok && exit.ExitCode() == unitNotFound)) {
		m.warn("%s is not restarted, because it has no process, static pod or systemd unit here", services[0])
		return m.Restarted(services...)
	}
	if err != nil {
		return err
	}
	m.out.Restarted = append(m.out.Restarted, services...)
	return m.await(ctx, services, before, how.patience, last)
}

func launch(ctx context.Context, how method, services []string) error {
	if how.run == nil {
		return fmt.Errorf("%s has no static pod here, and there is no systemctl; set pki_restart_command", services[0])
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if err := how.run(ctx); err != nil {
		return fmt.Errorf("cannot restart %s by %s: %w", strings.Join(services, ", "), how.description, err)
	}
	return nil
}

// start returns once a member listens again. The command is left to itself, since systemd
// waits for a quorum that only the next member's restart will bring.
func (m *machine) start(ctx context.Context, services []string) error {
	how, before := m.method(services...), m.trace(ctx, services[:1])
	failed := make(chan error, 1)
	go func() { failed <- launch(context.WithoutCancel(ctx), how, services) }()
	var failure error
	ended := false
	err := poll(ctx, cmp.Or(m.Timeout, how.patience), func(ctx context.Context) error {
		select {
		case failure = <-failed:
			ended = true
		default:
		}
		if failure != nil {
			return nil
		}
		if err := m.replaced(before); err != nil {
			return err
		}
		listens := func(c *contact) bool {
			return (c.Service == "" || c.Service == services[0]) && proc.Socket(c.Address) != ""
		}
		// With nothing to tell the new process by, only the command's end shows that it has acted.
		if contacts := m.listeners(ctx); slices.ContainsFunc(contacts, listens) || (ended && len(contacts) == 0) {
			return nil
		}
		return errors.New("none of its listeners is open; if it has other ports than the usual ones, name them in pki_endpoints")
	})
	if err != nil {
		return fmt.Errorf("%s has not started: %w", services[0], err)
	}
	if failure == nil {
		m.out.Restarted = services
	}
	return failure
}

// await waits until new processes are healthy and use their files, and records that.
func (m *machine) await(ctx context.Context, services []string, before traces, patience time.Duration, ask bool) error {
	var status *Status
	sound := func(ctx context.Context, ask bool) error {
		status, _ = m.examine(ctx, services, ask)
		for _, service := range services {
			if cond := status.Services[service]; cond.State != Healthy || cond.Stale != "" {
				return errors.New(cmp.Or(cond.Why, cond.Stale))
			}
		}
		return nil
	}
	err := poll(ctx, cmp.Or(m.Timeout, patience), func(ctx context.Context) error {
		if err := m.replaced(before); err != nil {
			return err
		}
		return sound(ctx, ask)
	})
	if err != nil {
		return fmt.Errorf("%s did not come back: %w", strings.Join(services, ", "), err)
	}
	for _, service := range services {
		if layout.Vital(service) && !status.Services[service].Seen && m.Endpoints == nil {
			m.warn("%s does not listen on its usual port, so no handshake confirmed its certificates; name its listeners in pki_endpoints", service)
		}
	}
	return m.Restarted(services...)
}

// poll tries until there is no error, and otherwise returns the last that the time limit did not cause.
func poll(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for begun := time.Now(); ; {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("after %s (pki_restart_timeout): %w", limit, cmp.Or(last, err))
		}
		last = err
		select {
		case <-ctx.Done():
		case <-time.After(pollPause + time.Since(begun)/20):
		}
	}
}
