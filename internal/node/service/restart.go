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

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/proc"
)

const pollPause = 100 * time.Millisecond

func restartServices(ctx context.Context, r wire.Restart, m *machine) error {
	if len(r.Services) == 0 {
		return errors.New("the message names no service")
	}
	if r.AwaitOnly {
		return m.await(ctx, r, traces{})
	}
	all := layout.InOrder(r.Services, r.Later)
	// An interruption from here on leaves the restart on record.
	if err := m.NeedRestart(m.now(), plan.Without(all, m.Pending())...); err != nil {
		return err
	}
	if err := errors.Join(m.handOverKubelet(all), m.repinTokens(), m.triggerDynamic(ctx, all)); err != nil {
		return err
	}
	if slices.ContainsFunc(r.Services, func(s string) bool { return s == layout.ServiceEtcd || s == layout.ServiceServer }) {
		m.handOverEtcd(ctx)
	}
	if r.StartOnly {
		err := m.start(ctx, r.Services)
		if err == nil && r.Linger {
			m.linger(ctx, r.Services)
		}
		return cmp.Or(err, ctx.Err())
	}
	return m.cycle(ctx, r)
}

func reloadServices(ctx context.Context, r wire.Reload, m *machine) error {
	if len(r.Services) == 0 || m.Want.Service(r.Services[0]).Command == "" {
		return errors.New("the message names no service that has a command")
	}
	if err := m.NeedRestart(m.now(), plan.Without(r.Services, m.Pending())...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(m.Timeout, commandTimeout))
	defer cancel()
	if err := m.method(r.Services...).run(ctx); err != nil {
		return fmt.Errorf("its command fails: %w; correct the entry's reload, or what that needs, and run again", err)
	}
	return m.Restarted(r.Services...)
}

func (m *machine) cycle(ctx context.Context, r wire.Restart) error {
	services := r.Services
	how, before := m.method(services...), m.trace(ctx, services...)
	// Not every host runs all that its layout has files for.
	mayLack := m.RestartCommand == "" && !layout.Vital(services[0]) && len(before.sockets)+len(before.processes[services[0]]) == 0
	err := how.launch(ctx, services...)
	if exit, ok := errors.AsType[*exec.ExitError](err); mayLack && (how.run == nil || (ok && exit.ExitCode() == unitNotFound)) {
		m.warn("%s is not restarted, because it has no process, static pod or systemd unit here", services[0])
		return m.Restarted(services...)
	}
	if err != nil {
		return err
	}
	m.out.Restarted = layout.InOrder(m.out.Restarted, services)
	if r.Blind {
		m.linger(ctx, services)
	}
	return m.await(ctx, r, before)
}

// start returns once a member listens again. A command is left to itself, since systemd
// waits for a quorum that only the next member's restart will bring.
func (m *machine) start(ctx context.Context, services []string) error {
	how, before := m.method(services...), m.trace(ctx, services[0])
	failed := make(chan error, 1)
	if m.isPod(services[0]) {
		failed <- how.launch(ctx, services...)
	} else {
		go func() { failed <- how.launch(context.WithoutCancel(ctx), services...) }()
	}
	var failure error
	ended := false
	err := m.poll(ctx, how.patience, func(ctx context.Context) error {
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
		listens := func(c *listener.Contact) bool {
			return (c.Service == "" || c.Service == services[0]) && proc.Socket(c.Address) != ""
		}
		// With nothing to tell the new process by, only the command's end shows that it has acted.
		if contacts := listener.All(ctx, m.Want); slices.ContainsFunc(contacts, listens) || (ended && len(contacts) == 0) {
			return nil
		}
		return errors.New("none of its listeners is open; if it has other ports than the usual ones, name them in pki_endpoints")
	})
	if err != nil {
		return fmt.Errorf("%s has not started: %w", services[0], err)
	}
	if failure == nil {
		m.out.Restarted = layout.InOrder(m.out.Restarted, services)
	}
	return failure
}

// await waits until the services are back, and records that.
func (m *machine) await(ctx context.Context, r wire.Restart, before traces) error {
	services := r.Services
	status, err := m.back(ctx, r, before)
	if err != nil {
		return fmt.Errorf("%s did not come back: %w", strings.Join(services, ", "), err)
	}
	for _, service := range services {
		if layout.Vital(service) && !status.Services[service].Seen && m.Host.Endpoints == nil {
			m.warn("%s does not listen on its usual port, so no handshake confirmed its certificates; name its listeners in pki_endpoints", service)
		}
	}
	return m.Restarted(services...)
}

// back waits until the services have new processes that are healthy and use their files.
func (m *machine) back(ctx context.Context, r wire.Restart, before traces) (status *wire.Status, err error) {
	err = m.poll(ctx, m.method(r.Services...).patience, func(ctx context.Context) error {
		if err := m.replaced(before); err != nil {
			return err
		}
		status = m.examine(ctx, r.Services, len(r.Later) == 0)
		return fault(status, r.Blind)
	})
	return status, err
}

// poll tries until there is no error, for the user's time limit or else the usual one.
// It then returns the last error that the limit did not cause.
func (m *machine) poll(ctx context.Context, usual time.Duration, try func(context.Context) error) error {
	limit := cmp.Or(m.Timeout, usual)
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	if within(ctx, limit, func() bool {
		err := try(bounded)
		if last == nil || bounded.Err() == nil {
			last = err
		}
		return err == nil
	}) {
		return nil
	}
	return fmt.Errorf("after %s (%s): %w", limit, m.limit, last)
}

// within reports whether something has come about within the limit.
func within(ctx context.Context, limit time.Duration, done func() bool) bool {
	return clock.Wait{Limit: limit, Pause: pollPause, Slows: true}.Until(ctx, done)
}
