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

	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/listener"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/shell"
)

const healthTimeout = 30 * time.Second

// A State says whether a service is of use to the cluster.
type State string

// The states.
const (
	Healthy State = "healthy"
	// Ailing services cannot be counted on, but may be serving, so stopping one needs quorum to spare.
	Ailing State = "ailing"
	// Down services provably serve nobody.
	Down State = "down"
)

// A Status is how a host's services are.
type Status struct {
	Services map[string]*Condition `json:"services"`
	// Etcd is set if an etcd member listens here, whichever service it is part of.
	Etcd bool `json:"etcd,omitempty"`
	// LocalEtcd is set if the API server has no member but this host's, and so must stop with it.
	LocalEtcd bool `json:"local_etcd,omitempty"`
	// NoEtcd and NoAPI are set on a server of k3s or RKE2 that is told to run without that part.
	NoEtcd bool `json:"no_etcd,omitempty"`
	NoAPI  bool `json:"no_api,omitempty"`
	// Own are the certificates that kubelets have got by themselves, by address.
	Own map[string]plan.Certs `json:"own,omitempty"`
	// Obstacles must be removed before a CA is replaced.
	Obstacles []string `json:"obstacles,omitempty"`
}

// A Condition is how one service is.
type Condition struct {
	State State  `json:"state"`
	Why   string `json:"why,omitempty"`
	// Untold is set if it is Ailing only because its etcd gives no verdict, and so may be well.
	Untold bool `json:"untold,omitempty"`
	// Member is nil unless one of its ports may be that of etcd's clients.
	Member *Member `json:"member,omitempty"`
	// Stale says how the running service lags behind its files.
	Stale string `json:"stale,omitempty"`
	// Seen is set if a listener of its own is open.
	Seen bool `json:"seen,omitempty"`
	// Method says how it would be restarted, and is empty if there is no way.
	Method string `json:"method,omitempty"`
	// Pod is set if that is as a static pod. Those of one host restart together.
	Pod bool `json:"pod,omitempty"`
}

// fault returns what is wrong with any of the services. With blind, untold health passes.
func (s *Status) fault(blind bool) error {
	for _, service := range slices.Sorted(maps.Keys(s.Services)) {
		cond := s.Services[service]
		if cond.State != Healthy && (!blind || !cond.Untold) {
			return errors.New(cond.Why)
		}
		if cond.Stale != "" {
			return errors.New(cond.Stale)
		}
	}
	return nil
}

// Look asks how a host's services are.
type Look struct{}

func (Look) do(ctx context.Context, m *machine) (*Status, error) {
	services := m.Want.AllServices()
	status, _ := m.examine(ctx, services, true)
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
func (m *machine) examine(ctx context.Context, services []string, ask bool) (*Status, []*listener.Contact) {
	contacts := slices.DeleteFunc(listener.All(ctx, m.Want), func(c *listener.Contact) bool { return c.Service != "" && !slices.Contains(services, c.Service) })
	var wg sync.WaitGroup
	for _, c := range contacts {
		wg.Go(func() { c.Shake(ctx) })
	}
	wg.Wait()

	status := &Status{Services: map[string]*Condition{}, Own: map[string]plan.Certs{}}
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
		status.Services[service] = m.judge(ctx, service, m.share(service, contacts), command)
	}
	return status, contacts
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

func (m *machine) judge(ctx context.Context, service string, contacts []*listener.Contact, command func() error) *Condition {
	cond := &Condition{State: Healthy, Seen: slices.ContainsFunc(contacts, func(c *listener.Contact) bool { return !c.Closed() && !c.SelfManaged })}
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
			fail(c, c.Err, c.Closed() || c.Expired())
		case c.Expired() && !c.SelfManaged:
			fail(c, errors.New("it serves an expired certificate"), true)
		default:
			err := errNoVerdict
			if c.IsAPI() {
				err = healthPage(ctx, c, "/readyz")
			} else if c.IsEtcd() {
				var member *Member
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
	if fault != nil {
		if cond.State, cond.Why = Ailing, fault.Error(); dead && !serving && doubt == nil {
			cond.State = Down
		}
	} else if doubt != nil {
		cond.State, cond.Why, cond.Untold = Ailing, doubt.Error(), true
	}
	cond.Stale = cmp.Or(cond.Stale, m.staleKubelet(service), m.staleAgent(service), m.staleDynamic(service, contacts))
	return cond
}
