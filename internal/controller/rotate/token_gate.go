package rotate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
)

const (
	// reread is a little more than the minute for which Kubernetes' client libraries keep a token that they have read.
	reread = 65 * time.Second
	// refetch is how long a kubelet that has restarted may take to give its pods new tokens.
	refetch = 2 * time.Minute
	// longestWait is the overlap that a run which is to go to the end sits out.
	longestWait = time.Hour
)

// A tokenGate keeps the old service-account key until its tokens have had their time, and no pod has one.
type tokenGate struct{ *operation }

// rest is the overlap, unless the run sits that out.
func (g tokenGate) rest() time.Duration {
	if g.pods.replace && g.overlap <= longestWait {
		return 0
	}
	return g.overlap
}

// pass is the gate after the phases trust and switch.
func (g tokenGate) pass(ctx context.Context, settled *wire.Stepped) error {
	rot := settled.Rotation
	if rot.Phase == cadir.Trust {
		return g.allServersKnown(ctx)
	}
	end := rot.Settled.Add(g.overlap)
	for left := end.Sub(settled.Now); g.pods.replace && left > 0 && left <= longestWait; left = end.Sub(settled.Now) {
		g.Announce("wait %s for the overlap of tokens to end", left.Round(time.Second))
		clock.Sleep(ctx, min(left, time.Minute))
		if err := cmp.Or(ctx.Err(), g.Lease.Hold(ctx)); err != nil {
			return err
		}
		settled.Now = settled.Now.Add(min(left, time.Minute))
	}
	if settled.Now.Before(end) {
		g.Say("Tokens of the outgoing service-account key work until it is dropped. Run rotate_secrets again after %s to do that (pki_token_overlap).", end.Format(time.RFC3339))
		return errWait
	}
	// Within that time, a kubelet that the run cannot reach may not have renewed its pods' tokens.
	early := settled.Now.Sub(rot.Settled) < defaultOverlap
	var old []wire.Pod
	var unlisted error
	if early {
		old, unlisted = roll.AskAnyAPI(ctx, g.Fleet, wire.OldPods{Before: rot.Settled}) // An API server that cannot be asked is listed next.
	}
	hasOld := func(n wire.Node) bool {
		return slices.ContainsFunc(old, func(p wire.Pod) bool { return p.Node == n.Name })
	}
	if err := g.accept(g.inquire(ctx, wire.FindDependents{TokenKeys: settled.TokenKeys}, hasOld)); err != nil {
		return err
	}
	dependents, err := g.readOnce(ctx, rot.Settled, early, old, unlisted)
	if err != nil {
		return err
	}
	stuck, err := g.refreshTokens(ctx, settled, early)
	return cmp.Or(err, ctx.Err(), g.accept(append(dependents, stuck...)))
}

const neverRereads = "some program never reads its token anew (serviceaccount_stale_tokens_total is rising), and may be in these"

// readOnce sees to the programs that read their token only at their start. API servers count
// the use of such a token from its second hour on, so early on any old pod may have one.
// In that case the caller has listed the old pods already, or gives as unlisted why it could not.
func (g tokenGate) readOnce(ctx context.Context, switched time.Time, early bool, old []wire.Pod, unlisted error) ([]dependent, error) {
	switch {
	case g.staleTokensInUse(ctx):
		// It took a minute to see that, so pods have come and gone.
		left, err := g.renewPods(ctx, switched, g.pods.mayReplace)
		return g.podDependents(left, neverRereads), err
	case !early || !g.pods.replace:
		return nil, nil
	case unlisted != nil:
		return nil, unlisted
	}
	old = slices.DeleteFunc(old, func(p wire.Pod) bool { return !p.Predates(switched.Truncate(time.Second)) })
	left, err := g.renewListed(ctx, workloadsOf(old), g.pods.mayReplace)
	left = slices.DeleteFunc(left, func(w *workload) bool { return w.trouble == "" })
	return g.podDependents(left, neverRereads), err
}

func (g tokenGate) staleTokensInUse(ctx context.Context) bool {
	count := func() (sum float64) {
		for _, m := range g.Where(func(m *roll.Member) bool { return m.Want.Host.Is(layout.ControlPlane) }) {
			reply, _ := roll.Ask(ctx, g.Fleet, m, wire.StaleTokens{}) // A server that cannot be asked has been reported.
			sum += reply.Answer
		}
		return sum
	}
	before := count()
	if before == 0 {
		return false
	}
	g.Announce("see whether stale tokens are still in use")
	return clock.Sleep(ctx, reread) && count() > before
}

// refreshTokens restarts the kubelets whose pods have tokens of the old key, since a kubelet
// fetches all tokens anew when it starts. It returns the hosts where some remain.
func (g tokenGate) refreshTokens(ctx context.Context, settled *wire.Stepped, early bool) (stuck []dependent, err error) {
	outgoing := plan.Without(g.CA.View.TokenKeys().Parts, settled.TokenKeys)
	var anyToken bool
	count := func(hosts roll.Members) (old map[string]int, failures map[string]error) {
		old = map[string]int{}
		signers, failures := roll.AskEach(ctx, g.Fleet, "tokens", hosts, roll.Plain[wire.Tokens])
		for name, tokens := range signers {
			for key, n := range tokens {
				if anyToken = true; slices.Contains(outgoing, key) {
					old[name] += n
				}
			}
		}
		return old, failures
	}
	old, failures := count(g.Where(func(m *roll.Member) bool { return kubelet(m) != "" }))
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		if early {
			stuck = append(stuck, dependent{"tokens/" + name, failures[name].Error()})
		}
	}
	rereading := reread - settled.Now.Sub(settled.Rotation.Settled)
	if hasOld := func(m *roll.Member) bool { return old[m.Name] > 0 }; len(old) > 0 {
		if err := g.restartKubelets(ctx, wire.Expect{TokenKeys: true}, hasOld); err != nil {
			return nil, err
		}
		g.Announce("wait for the kubelets to give their pods new tokens")
		clock.Sleep(ctx, time.Second)
		clock.Wait{Limit: g.Patience(refetch), Pause: time.Second}.Until(ctx, func() bool {
			before := old
			old, failures = count(g.Where(hasOld))
			for name := range failures {
				old[name] = before[name]
			}
			return len(old) == 0
		})
		rereading = reread
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		stuck = append(stuck, dependent{"tokens/" + name, fmt.Sprintf("%d tokens of its pods are still the old key's, although its kubelet has restarted; see that kubelet's log", old[name])})
	}
	if anyToken && len(stuck) == 0 && rereading > 0 {
		g.Announce("wait %s for the pods to read their new tokens", rereading.Round(time.Second))
		clock.Sleep(ctx, min(rereading, g.Patience(reread)))
	}
	return stuck, nil
}
