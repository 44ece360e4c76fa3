package roll

import (
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

func TestOnlyWhatIsCountedMakesAQuorum(t *testing.T) {
	place := func(cluster, self string, voters ...string) wire.Condition {
		m := &wire.Membership{Cluster: wire.MemberID(cluster), Self: wire.MemberID(self)}
		for _, id := range voters {
			m.Voters = append(m.Voters, wire.Voter{ID: wire.MemberID(id)})
		}
		return wire.Condition{State: wire.Healthy, Member: &wire.EtcdMember{Healthy: true, Membership: m}}
	}
	of3 := func(self string) wire.Condition { return place("x", self, "1", "2", "3") }
	refusing := wire.Condition{State: wire.Healthy, Member: &wire.EtcdMember{Healthy: true, Uncounted: "permission denied"}}
	untold := wire.Condition{State: wire.Ailing, Untold: true, Why: "it cannot be told"}
	sick, down := wire.Condition{State: wire.Ailing}, wire.Condition{State: wire.Down}
	partly := wire.Condition{State: wire.Ailing, Member: of3("1").Member}
	for name, tc := range map[string]struct {
		// The first is to restart.
		hosts   []wire.Condition
		refusal string
		// hasty is set if, with downtime accepted, the next member need not wait for this one.
		hasty bool
	}{
		"three voters":                    {hosts: []wire.Condition{of3("1"), of3("2"), of3("3")}},
		"a learner beside them":           {hosts: []wire.Condition{of3("1"), of3("2"), of3("3"), place("x", "4")}},
		"the learner itself":              {hosts: []wire.Condition{place("x", "4"), of3("1"), of3("2"), down}},
		"a learner in a voter's place":    {hosts: []wire.Condition{of3("1"), of3("2"), place("x", "4")}, refusal: "with 1 others healthy"},
		"a member of another cluster":     {hosts: []wire.Condition{of3("1"), of3("2"), place("y", "3", "3")}, refusal: "with 1 others healthy"},
		"one member under two names":      {hosts: []wire.Condition{of3("1"), of3("2"), of3("2")}, refusal: "with 1 others healthy"},
		"nobody lists the voters":         {hosts: []wire.Condition{refusing, refusing, refusing}, refusal: "no member lists the voters (permission denied)"},
		"one does":                        {hosts: []wire.Condition{refusing, of3("2"), refusing}},
		"no health can be told":           {hosts: []wire.Condition{untold, untold, untold}, refusal: "it cannot be told"},
		"etcd is well, its server is not": {hosts: []wire.Condition{partly, sick, sick}, refusal: "with 0 others healthy"},
		"it is down, the others untold":   {hosts: []wire.Condition{down, untold, untold}},
		"all say that they are unwell":    {hosts: []wire.Condition{sick, sick, sick}, refusal: "with 0 others healthy", hasty: true},
		"all are down":                    {hosts: []wire.Condition{down, down, down}, hasty: true},
	} {
		r, services := &Quorum{}, []string{layout.ServiceEtcd}
		for i, c := range tc.hosts {
			r.Members = append(r.Members, &Member{Name: string(rune('a' + i)), Services: services, Status: &wire.Status{Services: map[string]*wire.Condition{services[0]: &c}}})
		}
		if _, err := r.Spare(r.Members[0], services); (err != nil) != (tc.refusal != "") || (err != nil && !strings.Contains(err.Error(), tc.refusal)) {
			t.Errorf("%s: got %v, want %q", name, err, tc.refusal)
		}
		r.acceptDowntime = true
		if alone, err := r.Spare(r.Members[0], services); err != nil || (alone && !r.mayHaveQuorum(r.Members[0], services[0])) != tc.hasty {
			t.Errorf("%s: with downtime accepted, alone is %v: %v", name, alone, err)
		}
	}
}
