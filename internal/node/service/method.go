package service

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/node/distro/rancher"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/shell"
)

const (
	// commandTimeout is long because systemd waits until etcd or k3s says that it is ready.
	commandTimeout = 10 * time.Minute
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

// method returns the service's or the host's command, or else the layout's way for the first service.
func (m *machine) method(services ...string) method {
	service, patience := services[0], 3*time.Minute
	if slices.Equal(services, []string{layout.ServiceEtcd}) {
		patience = time.Minute
	}
	run := func(description string, argv ...string) method {
		return method{description, func(ctx context.Context) error { return shell.Run(ctx, argv, servicesVariable(services)) }, patience}
	}
	if command := m.Want.Service(service).Command; command != "" {
		return run("its reload command", shell.Line(command)...)
	}
	if m.RestartCommand != "" {
		return run("pki_restart_command", shell.Line(m.RestartCommand)...)
	}
	if m.isPod(service) {
		return method{"a signal to its static pod", func(ctx context.Context) error { return m.restartPods(ctx, services) }, podPatience}
	}
	// OpenShift 3.10 and 3.11 run etcd as a static pod, and have a command for it.
	if path, err := exec.LookPath("master-restart"); err == nil && disk.Exists(m.Want.Outside("/etc/origin/node/pods/"+service+".yaml")) {
		return run("master-restart "+service, path, service)
	}
	path, err := exec.LookPath("systemctl")
	if err != nil {
		return method{}
	}
	unit := m.Want.Service(service).Unit
	if m.Want.Layout.Datastore {
		unit = rancher.Read(m.Want).Unit
	}
	return run("systemctl restart "+unit, path, "restart", unit)
}

func servicesVariable(services []string) string { return "PKI_SERVICES=" + strings.Join(services, " ") }

func (how method) usable(service string) error {
	if how.run == nil {
		return fmt.Errorf("%s has no static pod here, and there is no systemctl; set pki_restart_command", service)
	}
	return nil
}

func (how method) launch(ctx context.Context, services ...string) error {
	if err := how.usable(services[0]); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if err := how.run(ctx); err != nil {
		return fmt.Errorf("cannot restart %s by %s: %w", strings.Join(services, ", "), how.description, err)
	}
	return nil
}
