package rotate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/core/wire"
)

// A workload is the pods of one Deployment, DaemonSet or the like that depend on an old CA or key.
type workload struct {
	old []wire.Pod
	// trouble says why they were not all replaced, if that was tried.
	trouble string
}

func (w *workload) pod() wire.Pod { return w.old[0] }

func (w *workload) id() string { return "pods/" + w.pod().Namespace + "/" + w.pod().Workload }

func (w *workload) object() string { return w.pod().Kind + "/" + w.pod().Workload }

func (w *workload) rollsOut() bool {
	return slices.Contains([]string{"deployment", "daemonset", "statefulset"}, w.pod().Kind)
}

// loss says what replacing the pods would cost, and is empty if their controller only makes others like them.
func (w *workload) loss() string {
	switch kind := w.pod().Kind; {
	case kind == "pod":
		return "a bare pod, which nothing would make again"
	case kind == "job":
		return "a Job, which would lose its work"
	case slices.ContainsFunc(w.old, func(p wire.Pod) bool { return p.Scratch }):
		return w.object() + " would lose the data in its emptyDir"
	case !w.rollsOut() && kind != "replicaset" && kind != "replicationcontroller":
		return w.object() + " may not make its pods again"
	}
	return ""
}

// A podChoice is what pki_restart_pods says: whether the run may evict pods, and which that it otherwise would not.
type podChoice struct {
	replace bool
	named   []string
}

// mayReplace reports whether the user has left a workload's pods to the run.
func (o podChoice) mayReplace(w *workload) bool {
	names := func(p wire.Pod) bool {
		return slices.Contains(o.named, p.Namespace+"/"+p.Name) || slices.Contains(o.named, p.Namespace+"/"+p.Workload)
	}
	return o.replace && (w.loss() == "" || !slices.ContainsFunc(w.old, func(p wire.Pod) bool { return !names(p) }))
}

// oldWorkloads returns those with pods that have run since before a time.
func (r *operation) oldWorkloads(ctx context.Context, before time.Time) ([]*workload, error) {
	pods, err := roll.AskAnyAPI(ctx, r.Fleet, wire.OldPods{Before: before.Truncate(time.Second)})
	return workloadsOf(pods), err
}

func workloadsOf(pods []wire.Pod) (workloads []*workload) {
	byName := map[string]*workload{}
	for _, p := range pods {
		name := p.Namespace + "/" + p.Kind + "/" + p.Workload
		if byName[name] == nil {
			byName[name] = &workload{}
			workloads = append(workloads, byName[name])
		}
		byName[name].old = append(byName[name].old, p)
	}
	return workloads
}

// renewPods replaces the old pods that the run may, and returns the workloads that still have some.
func (r *operation) renewPods(ctx context.Context, before time.Time, may func(*workload) bool) (left []*workload, err error) {
	all, err := r.oldWorkloads(ctx, before)
	if err != nil {
		return all, err
	}
	return r.renewListed(ctx, all, may)
}

// renewListed is renewPods for workloads that were listed before.
func (r *operation) renewListed(ctx context.Context, all []*workload, may func(*workload) bool) (left []*workload, err error) {
	err = r.evict(ctx, slices.DeleteFunc(slices.Clone(all), func(w *workload) bool { return !may(w) }))
	return slices.DeleteFunc(all, func(w *workload) bool { return len(w.old) == 0 }), err
}

// podDependents lists workloads with the command that replaces their pods. Those that one command serves share a line.
func (r *operation) podDependents(workloads []*workload, why string) (dependents []dependent) {
	shared := map[string]int{}
	for _, w := range workloads {
		namespace := w.pod().Namespace
		command := "kubectl -n " + namespace + " rollout restart " + w.object()
		if !w.rollsOut() {
			command = "kubectl -n " + namespace + " delete pod"
			for _, p := range w.old {
				command += " " + p.Name
			}
		}
		at, begun := shared[namespace]
		switch {
		case w.trouble != "":
			dependents = append(dependents, dependent{w.id(), w.object() + ": " + w.trouble})
		case w.loss() != "":
			dependents = append(dependents, dependent{w.id(), fmt.Sprintf("%s; list %s in pki_restart_pods, or: %s", w.loss(), strings.TrimPrefix(w.id(), "pods/"), command)})
		case !w.rollsOut() || r.accepts(w.id()):
			dependents = append(dependents, dependent{w.id(), why + "; " + command})
		case begun:
			dependents[at].what += " " + w.object()
		default:
			shared[namespace], dependents = len(dependents), append(dependents, dependent{"pods/" + namespace, why + "; " + command})
		}
	}
	return dependents
}
