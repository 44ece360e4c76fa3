package rotate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

const (
	// reread is a little more than the minute for which Kubernetes' client libraries keep a token that they have read.
	reread = 65 * time.Second
	// refetch is how long a kubelet that has restarted may take to give its pods new tokens.
	refetch = 2 * time.Minute
	// longestWait is the overlap that a run which is to go to the end sits out.
	longestWait = time.Hour
)

// gateTokens keeps the old service-account key until its tokens have had their time, and no pod has one.
func (r *run) gateTokens(ctx context.Context, settled *wire.Stepped) error {
	rot := settled.Rotation
	if rot.Phase == cadir.Trust {
		return cmp.Or(r.accept(r.inquire(ctx, wire.Inquire{}, controlPlaneNode)), ctx.Err())
	}
	end := rot.Settled.Add(r.overlap)
	for left := end.Sub(settled.Now); r.restartPods && left > 0 && left <= longestWait; left = end.Sub(settled.Now) {
		r.progress("wait %s for the overlap of tokens to end", left.Round(time.Second))
		pause(ctx, min(left, time.Minute))
		if err := cmp.Or(ctx.Err(), r.hold(ctx)); err != nil {
			return err
		}
		settled.Now = settled.Now.Add(min(left, time.Minute))
	}
	if settled.Now.Before(end) {
		r.say("Tokens of the outgoing service-account key work until it is dropped. Run rotate_secrets again after %s to do that (pki_token_overlap).", end.Format(time.RFC3339))
		return errWait
	}
	// Within that time, a kubelet that the run cannot reach may not have renewed its pods' tokens.
	early := settled.Now.Sub(rot.Settled) < defaultOverlap
	var old []wire.Pod
	if early {
		old, _ = askAnyAPI(ctx, r, wire.OldPods{Before: rot.Settled}) // An API server that cannot be asked is listed next.
	}
	hasOld := func(n wire.Node) bool {
		return slices.ContainsFunc(old, func(p wire.Pod) bool { return p.Node == n.Name })
	}
	if err := r.accept(r.inquire(ctx, wire.Inquire{TokenKeys: settled.TokenKeys}, hasOld)); err != nil {
		return err
	}
	dependents, err := r.readOnce(ctx, rot.Settled, early)
	if err != nil {
		return err
	}
	stuck, err := r.refreshTokens(ctx, settled, early)
	return cmp.Or(err, ctx.Err(), r.accept(append(dependents, stuck...)))
}

// readOnce sees to the programs that read their token only at their start. API servers count
// the use of such a token from its second hour on, so early on any old pod may have one.
func (r *run) readOnce(ctx context.Context, switched time.Time, early bool) ([]dependent, error) {
	used := r.staleTokensInUse(ctx)
	if !used && (!early || !r.restartPods) {
		return nil, nil
	}
	left, err := r.renewPods(ctx, switched, r.mayReplace)
	if !used {
		left = slices.DeleteFunc(left, func(w *workload) bool { return w.trouble == "" })
	}
	return r.podDependents(left, "some program never reads its token anew (serviceaccount_stale_tokens_total is rising), and may be in these"), err
}

func (r *run) staleTokensInUse(ctx context.Context) bool {
	count := func() (sum float64) {
		for _, m := range r.where(func(m *member) bool { return m.want.Host.Is(layout.ControlPlane) }) {
			reply, _ := ask(ctx, r, m, wire.StaleTokens{}) // A server that cannot be asked has been reported.
			sum += reply.Answer
		}
		return sum
	}
	before := count()
	if before == 0 {
		return false
	}
	r.progress("see whether stale tokens are still in use")
	return pause(ctx, reread) && count() > before
}

// refreshTokens restarts the kubelets whose pods have tokens of the old key, since a kubelet
// fetches all tokens anew when it starts. It returns the hosts where some remain.
func (r *run) refreshTokens(ctx context.Context, settled *wire.Stepped, early bool) (stuck []dependent, err error) {
	outgoing := plan.Without(r.CA.View.TokenKeys().Parts, settled.TokenKeys)
	var mu sync.Mutex
	var anyToken bool
	count := func(hosts []*member) (old map[string]int, failures map[string]error) {
		old = map[string]int{}
		return old, r.each("tokens", hosts, func(m *member) error {
			reply, err := ask(ctx, r, m, wire.Tokens{})
			mu.Lock()
			defer mu.Unlock()
			for key, n := range reply.Answer {
				if anyToken = true; slices.Contains(outgoing, key) {
					old[m.name] += n
				}
			}
			return err
		})
	}
	old, failures := count(r.where(func(m *member) bool { return m.kubelet() != "" }))
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		if early {
			stuck = append(stuck, dependent{"tokens/" + name, failures[name].Error()})
		}
	}
	rereading := reread - settled.Now.Sub(settled.Rotation.Settled)
	if hasOld := func(m *member) bool { return old[m.name] > 0 }; len(old) > 0 {
		kubelets := func(m *member) []string {
			if hasOld(m) {
				return []string{m.kubelet()}
			}
			return nil
		}
		if err := r.pass(ctx, scope{also: kubelets}); err != nil {
			return nil, err
		}
		r.progress("wait for the kubelets to give their pods new tokens")
		for end := time.Now().Add(r.patience(refetch)); len(old) > 0 && time.Now().Before(end) && pause(ctx, time.Second); {
			before := old
			old, failures = count(r.where(hasOld))
			for name := range failures {
				old[name] = before[name]
			}
		}
		rereading = reread
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		stuck = append(stuck, dependent{"tokens/" + name, fmt.Sprintf("%d tokens of its pods are still the old key's, although its kubelet has restarted; see that kubelet's log", old[name])})
	}
	if anyToken && len(stuck) == 0 && rereading > 0 {
		r.progress("wait %s for the pods to read their new tokens", rereading.Round(time.Second))
		pause(ctx, min(rereading, r.patience(reread)))
	}
	return stuck, nil
}

// kubelet returns the service that runs the host's kubelet, or "".
func (m *member) kubelet() string {
	if i := slices.IndexFunc(m.services, func(s string) bool {
		return s == layout.ServiceKubelet || s == layout.ServiceAgent || s == layout.ServiceServer
	}); i >= 0 {
		return m.services[i]
	}
	return ""
}
