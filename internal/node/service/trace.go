package service

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/proc"
)

// steady is how long a program without a health page must stay up.
const steady = time.Second

// traces are the marks by which the processes of some services are told from their successors.
type traces struct {
	// sockets are by address.
	sockets   map[string]string
	processes map[string][]proc.Process
}

func (t traces) mark(address string) {
	if socket := proc.Socket(address); socket != "" {
		t.sockets[address] = socket
	}
}

func (m *machine) trace(ctx context.Context, services ...string) traces {
	t := traces{map[string]string{}, map[string][]proc.Process{}}
	for _, c := range listener.All(ctx, m.Want) {
		if c.Service == "" {
			c.Shake(ctx)
		}
		if slices.Contains(services, c.Service) && files.ShowsRestart(c.Listener) {
			t.mark(c.Address)
		}
	}
	for _, service := range services {
		t.processes[service] = proc.Running(service, m.Want.FilesOf(service))
		// A controller opens its port once it has read its kubeconfig.
		if port := controllerPorts[service]; port != "" && len(t.processes[service]) > 0 {
			p := t.processes[service][0]
			address := net.JoinHostPort(cmp.Or(p.Flag("bind-address"), "127.0.0.1"), cmp.Or(p.Flag("secure-port"), port))
			if slices.ContainsFunc(proc.Holding(proc.Socket(address)), p.Same) {
				t.mark(address)
			}
		}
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
			if !layout.Vital(service) && m.now().Sub(p.Started()) < steady {
				return fmt.Errorf("%s does not stay up", service)
			}
		}
		if len(old) > 0 && len(now) == 0 {
			return fmt.Errorf("%s is not running", service)
		}
	}
	return nil
}
