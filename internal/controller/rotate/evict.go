package rotate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
)

const (
	// workloadsAtOnce bounds how many workloads lack a pod at the same time.
	workloadsAtOnce = 10
	// podPatience is how long a new pod may take to be ready, and budgetPatience how long a
	// disruption budget may refuse while no pod is on its way.
	podPatience    = 5 * time.Minute
	budgetPatience = time.Minute
	podPause       = 500 * time.Millisecond
)

// A replacement takes one workload through its old pods, one at a time.
type replacement struct {
	*workload
	// first is any of its pods, by which its siblings are known when none is left.
	first wire.Pod
	// going is the UID of the pod that was last evicted, and ready how many were ready before.
	going string
	ready int
	// since is when it last moved on, and refusal why the server keeps it from doing so.
	since   time.Time
	refusal string
}

// next looks at the workload's pods. It returns the one to evict now, or else what must happen first.
func (p *replacement) next(pods []wire.Pod, now time.Time) (evict *wire.Pod, waits string) {
	ready := 0
	var old []wire.Pod
	for _, pod := range pods {
		isOld := slices.ContainsFunc(p.old, func(o wire.Pod) bool { return o.UID == pod.UID })
		switch {
		case pod.UID == p.going:
			waits = "its pod " + pod.Name + " has not ended"
		case isOld && !pod.Ending:
			old = append(old, pod)
		// Without this, a second run would take the last pod that works from a workload whose new ones do not.
		case !pod.Ready || pod.Ending:
			waits = cmp.Or(waits, "its pod "+pod.Name+" is not ready")
		}
		if pod.Ready && !pod.Ending {
			ready++
		}
	}
	if comesBack := p.first.Kind != "pod" && p.first.Kind != "job"; p.going != "" && ready < p.ready && comesBack {
		waits = cmp.Or(waits, "no pod has taken the place of the one that was evicted")
	}
	if waits != "" {
		return nil, waits
	}
	if p.old, p.ready = old, ready; p.going != "" {
		p.going, p.since = "", now
	}
	if len(old) == 0 {
		return nil, ""
	}
	// One that is not ready serves nobody, and so goes first.
	return &old[max(0, slices.IndexFunc(old, func(pod wire.Pod) bool { return !pod.Ready }))], ""
}

// evict replaces the workloads' old pods, and leaves in each those that remain. Once a new
// pod has failed to become ready, it begins no further workload: theirs may fail alike.
func (r *operation) evict(ctx context.Context, queue []*workload) error {
	var active []*replacement
	patience, count, held := r.Patience(podPatience), 0, clock.Now(ctx)
	defer func() {
		if count > 0 {
			r.Say("Replaced %d pods.", count)
		}
	}()
	for going := len(queue) > 0; going; going = clock.Sleep(ctx, podPause) {
		for ; len(active) < workloadsAtOnce && len(queue) > 0; queue = queue[1:] {
			active = append(active, &replacement{workload: queue[0], first: queue[0].pod(), since: clock.Now(ctx)})
		}
		if len(active) == 0 {
			break
		}
		if clock.Since(ctx, held) > time.Minute {
			if err := r.Lease.Hold(ctx); err != nil {
				return err
			}
			held = clock.Now(ctx)
		}
		var firsts, due []wire.Pod
		for _, p := range active {
			firsts = append(firsts, p.first)
		}
		pods, err := roll.AskAPI(ctx, r.Fleet, wire.Siblings{Of: firsts})
		if err != nil {
			return err
		}
		underWay := slices.ContainsFunc(active, func(p *replacement) bool { return p.going != "" })
		active = slices.DeleteFunc(active, func(p *replacement) (ended bool) {
			pod, waits := p.next(slices.DeleteFunc(slices.Clone(pods), func(pod wire.Pod) bool { return !p.first.Sibling(pod) }), clock.Now(ctx))
			switch waited := clock.Since(ctx, p.since); {
			case waits != "" && waited > patience:
				p.trouble = fmt.Sprintf("%s after %s (pki_restart_timeout)", waits, pki.FormatDuration(patience))
				if p.going != "" {
					queue = nil
				}
			case pod != nil && p.refusal != "" && !underWay && waited > min(patience, budgetPatience):
				p.trouble = fmt.Sprintf("its pod %s cannot be evicted: %s", pod.Name, p.refusal)
			case pod != nil:
				due = append(due, *pod)
			}
			return p.trouble != "" || (pod == nil && waits == "")
		})
		if len(due) == 0 {
			continue
		}
		refusals, err := roll.AskAPI(ctx, r.Fleet, wire.Evict{Pods: due})
		if err != nil {
			return err
		}
		for _, pod := range due {
			p := active[slices.IndexFunc(active, func(p *replacement) bool { return p.first.Sibling(pod) })]
			if p.refusal = refusals[pod.UID]; p.refusal == "" {
				r.Announce("evict pod %s/%s", pod.Namespace, pod.Name)
				p.going, p.since, count = pod.UID, clock.Now(ctx), count+1
			}
		}
	}
	return ctx.Err()
}
