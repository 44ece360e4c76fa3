package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/shell"
)

const healthTimeout = 30 * time.Second

// fault returns what is wrong with any of the services. With blind, untold health passes.
func fault(s *wire.Status, blind bool) error {
	for _, service := range slices.Sorted(maps.Keys(s.Services)) {
		cond := s.Services[service]
		if cond.State != wire.Healthy && (!blind || !cond.Untold) {
			return errors.New(cond.Why)
		}
		if cond.Stale != "" {
			return errors.New(cond.Stale)
		}
	}
	return nil
}

func look(ctx context.Context, _ wire.Health, m *machine) (*wire.Status, error) {
	services := m.Want.AllServices()
	status := m.examine(ctx, services, true)
	for _, service := range services {
		status.Services[service].Method, status.Services[service].Pod = m.method(service).description, m.isPod(service)
	}
	status.LocalEtcd, status.NoEtcd, status.NoAPI = m.leansOnLocalEtcd(), m.Want.Host.Rancher().NoEtcd, m.Want.Host.Rancher().NoAPI
	if len(m.Expect.CAs) > 0 {
		status.Obstacles = slices.Concat(m.kubeletObstacles(), m.tokenObstacles())
	}
	return status, nil
}

// examine judges the services. Without ask, the user's health command is taken to succeed.
func (m *machine) examine(ctx context.Context, services []string, ask bool) *wire.Status {
	contacts := slices.DeleteFunc(listener.All(ctx, m.Want), func(c *listener.Contact) bool { return c.Service != "" && !slices.Contains(services, c.Service) })
	var wg sync.WaitGroup
	for _, c := range contacts {
		wg.Go(func() { c.Shake(ctx) })
	}
	wg.Wait()
	if m.Expect.OnlyAPI {
		contacts = slices.DeleteFunc(contacts, func(c *listener.Contact) bool { return !c.IsEtcd() && !layout.IsEtcd(c.Service) })
	}

	status := &wire.Status{Services: map[string]*wire.Condition{}, Own: map[string]plan.Certs{}}
	for _, c := range contacts {
		status.Etcd = status.Etcd || c.IsEtcd()
		if c.SelfManaged && c.Result != nil && !c.IsDynamic() {
			status.Own[c.Address] = c.Result.Chain[:1]
		}
	}
	command := sync.OnceValue(func() error {
		if !ask || m.HealthCommand == "" {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, healthTimeout)
		defer cancel()
		if err := shell.Run(ctx, shell.Line(m.HealthCommand), servicesVariable(services)); err != nil {
			return fmt.Errorf("pki_health_command fails: %w", err)
		}
		return nil
	})
	for _, service := range services {
		// Nothing is known of the program behind a reload command.
		if status.Services[service] = (&wire.Condition{State: wire.Healthy}); m.Want.Service(service).Command == "" {
			status.Services[service] = m.judge(ctx, service, m.share(service, contacts), command)
		}
	}
	return status
}

// share returns a service's listeners. One that could be anyone's goes to the vital services
// that have none, or else to all of them.
func (m *machine) share(service string, contacts []*listener.Contact) []*listener.Contact {
	has := func(s string) bool {
		return slices.ContainsFunc(contacts, func(c *listener.Contact) bool { return c.Service == s })
	}
	othersLack := slices.ContainsFunc(m.Want.AllServices(), func(s string) bool { return layout.Vital(s) && !has(s) })
	takesRest := layout.Vital(service) && (!has(service) || !othersLack)
	return slices.DeleteFunc(slices.Clone(contacts), func(c *listener.Contact) bool { return c.Service != service && (c.Service != "" || !takesRest) })
}

func (m *machine) judge(ctx context.Context, service string, contacts []*listener.Contact, command func() error) *wire.Condition {
	cond := &wire.Condition{State: wire.Healthy, Seen: slices.ContainsFunc(contacts, func(c *listener.Contact) bool { return !c.Closed() && !c.SelfManaged })}
	// With a health command, the service may well listen on other ports than the layout's.
	elsewhere := m.HealthCommand != "" && !cond.Seen && !slices.Contains(m.Visible, service)
	var fault, doubt error
	var serving, dead bool
	fail := func(c *listener.Contact, err error, fatal bool) {
		fault, dead = cmp.Or(fault, fmt.Errorf("%s: %w", c.Address, err)), dead || fatal
	}
	for _, c := range contacts {
		switch {
		case c.Closed() && (c.Optional || (elsewhere && !c.Named)):
		case c.Err != nil:
			fail(c, c.Err, c.Closed() || c.Expired(m.now()))
		case c.Expired(m.now()) && !c.SelfManaged:
			fail(c, errors.New("it serves an expired certificate"), true)
		default:
			err := errNoVerdict
			if c.IsAPI() {
				err = healthPage(ctx, c, "/readyz")
			} else if c.IsEtcd() {
				var member *wire.EtcdMember
				if member, err = askEtcd(ctx, c); cond.Member == nil || (cond.Member.Membership == nil && !errors.Is(err, errNoVerdict)) {
					cond.Member = member
				}
			}
			switch {
			case err == nil:
				serving = true
			case !errors.Is(err, errNoVerdict):
				// etcd says the same of a lost quorum as of a full disk, under which it still votes.
				fail(c, fmt.Errorf("it is not healthy: %w", err), c.IsAPI() && service == layout.ServiceAPIServer)
			case c.IsEtcd() && c.Leaf != "" && m.HealthCommand == "":
				doubt = fmt.Errorf("%s: %w", c.Address, untold(c))
			}
		}
		if c.Result != nil && cond.Stale == "" {
			cond.Stale = m.stale(ctx, c)
		}
	}
	if fault == nil && (layout.Vital(service) || !slices.ContainsFunc(m.Want.AllServices(), layout.Vital)) {
		// Only the command can see a service whose listeners are elsewhere.
		fault, dead = command(), !cond.Seen
	}
	if fault == nil && m.Expect.OnlyAPI && m.HealthCommand == "" && m.Want.Host.Is(layout.ControlPlane) && layout.Vital(service) && !layout.IsEtcd(service) {
		fault, dead = m.ready(ctx), !cond.Seen
	}
	if fault != nil {
		if cond.State, cond.Why = wire.Ailing, fault.Error(); dead && !serving && doubt == nil {
			cond.State = wire.Down
		}
	} else if doubt != nil {
		cond.State, cond.Why, cond.Untold = wire.Ailing, doubt.Error(), true
	}
	if cond.Stale = cmp.Or(cond.Stale, m.staleKubelet(service), m.staleAgent(service), m.staleDynamic(service, contacts)); m.Expect.OnlyAPI {
		cond.Stale = ""
	}
	return cond
}
