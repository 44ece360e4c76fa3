package roll

import (
	"errors"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Quorum is the rule for whether the cluster can do without a member. It goes by the members' last Status.
type Quorum struct {
	Members
	acceptDowntime bool
}

// A pool is the hosts that keep one thing alive together.
type pool struct {
	service string
	members []*Member
	// size may be more than the inventory has. need is how many must work.
	size, need int
	voting     bool
	// uncounted says why the size is not known, although etcd was there to ask.
	uncounted string
}

// membership is what a host's etcd says of its place in its cluster, or nil.
func (m *Member) membership(s string) *wire.Membership {
	if etcd := m.Condition(s).Member; etcd != nil {
		return etcd.Membership
	}
	return nil
}

// pools returns those that one of a host's services is part of. A server of k3s or RKE2 may have etcd, an API server or both.
func (q *Quorum) pools(m *Member, s string) (pools []pool) {
	all := func(keep func(*Member) bool) []*Member {
		return q.Where(func(m *Member) bool { return slices.Contains(m.Services, s) && keep(m) })
	}
	etcd := func(m *Member) bool { return m.Status != nil && m.Status.Etcd }
	healthy := func(m *Member) bool { return m.Condition(s).State == wire.Healthy }
	switch everyone := all(func(*Member) bool { return true }); {
	case layout.IsEtcd(s):
		return []pool{voters(m, s, everyone)}
	// A server that works without an etcd port has its datastore elsewhere.
	case s == layout.ServiceServer && (slices.ContainsFunc(everyone, etcd) || !slices.ContainsFunc(everyone, healthy)):
		pools = append(pools, voters(m, s, all(func(m *Member) bool { return etcd(m) || (!healthy(m) && (m.Status == nil || !m.Status.NoEtcd)) })))
	}
	serving := all(func(m *Member) bool { return m.Status == nil || !m.Status.NoAPI })
	return append(pools, pool{service: s, members: serving, size: len(serving), need: 1})
}

// voters returns the pool of m's etcd cluster. It leaves out the hosts that are learners or of
// another cluster, and counts the voters that are no host of the inventory.
func voters(m *Member, s string, hosts []*Member) pool {
	p, own, counted := pool{service: s, voting: true}, m.membership(s), false
	seen := map[wire.MemberID]bool{}
	for _, other := range slices.Concat([]*Member{m}, slices.DeleteFunc(slices.Clone(hosts), func(other *Member) bool { return other == m })) {
		place := other.membership(s)
		switch {
		case !slices.Contains(hosts, other):
		case place == nil:
			if p.members = append(p.members, other); other.Condition(s).Member != nil && p.uncounted == "" {
				p.uncounted = other.Condition(s).Member.Uncounted
			}
		// Two hosts that reach one member, as through a balancer, are one voter.
		case place.Votes(place.Self) && (own == nil || own.Cluster == place.Cluster) && !seen[place.Self]:
			p.members, p.size, seen[place.Self], counted = append(p.members, other), max(p.size, len(place.Voters)), true, true
		}
	}
	if counted {
		p.uncounted = ""
	}
	p.size = max(p.size, len(p.members))
	p.need = p.size/2 + 1
	return p
}

// Spare says whether a host's services may restart now, and whether they will lack the quorum to become healthy.
func (q *Quorum) Spare(m *Member, services []string) (alone bool, err error) {
	for _, s := range slices.DeleteFunc(slices.Clone(m.Services), func(s string) bool { return !layout.Vital(s) }) {
		for _, p := range q.pools(m, s) {
			asked := slices.Contains(services, s)
			// The user's command may restart more than it is asked to. That counts where the cluster is built to bear it.
			if !slices.Contains(p.members, m) || (!asked && (m.Settings.RestartCommand == "" || p.size <= p.need)) {
				continue
			}
			others, alive, unwell := 0, p.size, map[string]error{}
			for _, other := range p.members {
				switch c := other.Condition(s); {
				case c.State != wire.Healthy:
					if unwell[other.Name] = errors.New(c.Why); c.State == wire.Down {
						alive--
					}
				case other != m:
					others++
				}
			}
			alone = alone || (asked && p.voting && others+1 < p.need)
			state := m.Condition(s).State
			if (others < p.need || p.uncounted != "") && state != wire.Down && (state == wire.Healthy || alive >= p.need) && !q.acceptDowntime {
				return false, p.refusal(m, others, unwell)
			}
		}
	}
	return alone, nil
}

// mayHaveQuorum reports whether a member that is counted as alone might come back by itself all the same.
// Only members that say they are unwell, or are down, show that there is nothing to wait for.
func (q *Quorum) mayHaveQuorum(m *Member, s string) bool {
	p := q.pools(m, s)[0]
	may := func(m *Member) bool {
		c := m.Condition(s)
		return m.Status == nil || c.State == wire.Healthy || c.Untold || (c.Member != nil && c.Member.Healthy)
	}
	others := slices.DeleteFunc(slices.Clone(p.members), func(other *Member) bool { return other == m || !may(other) })
	return may(m) || len(others)+1+p.size-len(p.members) >= p.need
}

func (p pool) refusal(m *Member, others int, unwell map[string]error) error {
	loss := "leave no API server"
	if p.voting {
		loss = fmt.Sprintf("cost etcd its quorum, which is %d of %d members, with %d others healthy", p.need, p.size, others)
	}
	if extra := p.size - len(p.members); extra > 0 {
		loss += fmt.Sprintf(" and %d not in the inventory", extra)
	}
	if others >= p.need {
		return fmt.Errorf("restarting %s on %s might cost etcd its quorum, since no member lists the voters (%s); "+
			"let the hosts' client certificates do that, or set pki_accept_downtime: true", p.service, m.Name, p.uncounted)
	}
	if len(unwell) == 0 {
		return fmt.Errorf("restarting %s on %s would %s; set pki_accept_downtime: true to restart it all the same", p.service, m.Name, loss)
	}
	return fmt.Errorf("restarting %s on %s would %s. These are not healthy:\n%s\nBring them back, or set pki_accept_downtime: true", p.service, m.Name, loss, site.Explain(unwell))
}
