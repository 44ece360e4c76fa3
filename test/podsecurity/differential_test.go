package podsecurity_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/certwright/certwright/test/hardened"
	"github.com/certwright/certwright/test/lab"
)

var (
	seeds     = flag.Int("seeds", 20, "how many seeds the differential test tries")
	firstSeed = flag.Int("first-seed", 0, "the seed that it starts with, rounded down to a multiple of 10")
	program   = flag.String("program", "", "another build of certwright-pod-security for it to judge")
)

// perRound seeds share one migration. Each of their PSPs slows every request a little.
const perRound = 10

// exceptions are the manual's, under "What is not compared". No other difference may lack
// a blocker, and no other blocker a difference. Groups that no volume needs, and settings
// that say what holds anyway, are left out by effective.
var exceptions = map[string]func(s *seed, p *subject, blocker string) bool{
	"step a lets a PSP allow a seccomp profile": func(_ *seed, p *subject, blocker string) bool {
		return blocker == "" && p.after.admitted && strings.Contains(p.before.refusal, "seccomp may not be set") && p.workload != ""
	},
	"a capability that containers have anyway": func(s *seed, p *subject, blocker string) bool {
		return blocker == "" && strings.Contains(p.spec, "add: [CHOWN]") && slices.ContainsFunc(s.common, func(spec string) bool { return !strings.Contains(spec, dropsAll) })
	},
	"a pod without a template may get a needless blocker": func(s *seed, p *subject, blocker string) bool {
		return blocker != "" && p.operated && (s.hooked || strings.Contains(p.spec, "[ALL, NET_RAW]"))
	},
}

// A verdict is what the server does with a pod.
type verdict struct {
	admitted          bool
	refusal, settings string
}

// effective describes what a pod's containers run with. It shares no code with the product.
func effective(pod *corev1.Pod) string {
	shared := cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	all := lab.Vars{"class": pod.Spec.RuntimeClassName}
	if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "v" && v.EmptyDir == nil }) {
		all["groups"] = []any{shared.FSGroup, shared.SupplementalGroups}
	}
	for _, c := range pod.Spec.Containers {
		sc := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
		sc.RunAsUser, sc.RunAsGroup, sc.RunAsNonRoot = cmp.Or(sc.RunAsUser, shared.RunAsUser), cmp.Or(sc.RunAsGroup, shared.RunAsGroup), cmp.Or(sc.RunAsNonRoot, shared.RunAsNonRoot)
		sc.SELinuxOptions, sc.SeccompProfile = cmp.Or(sc.SELinuxOptions, shared.SELinuxOptions), cmp.Or(sc.SeccompProfile, shared.SeccompProfile)
		sc.Capabilities = cmp.Or(sc.Capabilities, &corev1.Capabilities{})
		slices.Sort(sc.Capabilities.Add)
		if slices.Sort(sc.Capabilities.Drop); slices.Contains(sc.Capabilities.Drop, "ALL") {
			sc.Capabilities.Drop = []corev1.Capability{"ALL"}
		}
		all[c.Name] = []any{sc, pod.Annotations["container.apparmor.security.beta.kubernetes.io/"+c.Name]}
	}
	text, _ := json.Marshal(all)
	return string(text)
}

// ask makes a dry run or, with real set, the pod.
func (p *subject) ask(admin *hardened.Client, namespace string, real bool) (verdict, error) {
	metadata, query := lab.Vars{"generateName": "p-"}, "?dryRun=All"
	if kind, name, _ := strings.Cut(p.workload, "/"); real {
		metadata["ownerReferences"], query = []lab.Vars{{"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": name, "controller": true}}, ""
	}
	status, answer := admin.Post("/api/v1/namespaces/"+namespace+"/pods"+query, p.creator, lab.Vars{"metadata": metadata, "spec": parse[lab.Vars](p.spec)})
	var pod corev1.Pod
	switch {
	case status == http.StatusCreated:
		err := json.Unmarshal([]byte(answer), &pod)
		return verdict{admitted: true, settings: effective(&pod)}, err
	case strings.Contains(answer, "forbidden: PodSecurityPolicy"), strings.Contains(answer, byAdmission), strings.Contains(answer, "cannot set `allowPrivilegeEscalation` to false"):
		return verdict{refusal: answer}, nil
	}
	return verdict{}, fmt.Errorf("no verdict on %s in %s: %s", p.spec, namespace, answer)
}

// difference returns the kind of blocker that the pod calls for, or "".
func (p *subject) difference() string {
	switch {
	case p.before.admitted && (!p.between.admitted || !p.after.admitted):
		return "refused"
	case !p.before.admitted && p.after.admitted:
		return "opened"
	case p.workload != "" && (p.before.settings != p.after.settings || p.before.admitted && p.before.settings != p.between.settings):
		return "mutated"
	}
	return ""
}

// coveredBy says whether a blocker, as the module returns it, announces the pod's difference.
func (p *subject) coveredBy(namespace, blocker string) bool {
	id, text, _ := strings.Cut(blocker, ": ")
	kind := p.difference()
	if p.workload == "" {
		return (id == namespace+"/"+kind || id == namespace+"/ServiceAccount/"+p.account+"/"+kind) && strings.Contains(text, p.words)
	}
	return id == namespace+"/"+p.workload+"/"+kind
}

// bearsOut says whether the pod shows that a blocker is needed.
func (p *subject) bearsOut(namespace, blocker string) bool {
	id, _, _ := strings.Cut(blocker, ": ")
	if id == namespace+"/"+p.workload+"/no_equivalent" {
		return p.difference() == "opened"
	}
	if id == namespace+"/"+p.workload+"/opened" && !p.twin && !p.between.admitted && p.after.admitted {
		return true
	}
	// A pod that is refused on one side has no settings to compare.
	return !p.twin && (p.coveredBy(namespace, blocker) || id == namespace+"/"+p.workload+"/mutated" && p.difference() != "")
}

// TestEveryPodIsTreatedTheSameOrHasABlocker holds the plan against the server's own
// verdicts: before the migration, after step a, and at the end with the old PSPs deleted.
func TestEveryPodIsTreatedTheSameOrHasABlocker(t *testing.T) {
	l := lab.New(t)
	c := newCluster(t, l, 1, "--admission-control-config-file="+l.WriteFile("admission.yaml", strings.Replace(admissionFile, "restricted", "baseline", 1)))
	c.program = *program
	c.webhook(injector, "plain", "locked", "net-admin", "defaults")
	c.kubectl("delete", "clusterrolebinding", "everybody-restricted").OK()
	c.clients[0].Create(hardened.Namespace("sentinel") + labelled("clock", enforce+": restricted") + strings.ReplaceAll(policy("unbound", anySeccomp, openPolicy), "generated", "kept") +
		"---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: fast}, handler: fast}\n---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: slow}, handler: slow}\n")
	counts := map[string]int{}
	start := *firstSeed / perRound * perRound
	for first := start; first < start+*seeds; first += perRound {
		c.round(first, counts)
		t.Logf("seeds %d to %d: %v", start, first+perRound-1, counts)
	}
	for _, kind := range []string{"the same", "opened", "refused", "mutated"} {
		if counts[kind] == 0 {
			t.Errorf("no pod was %s, so the seeds show too little", kind)
		}
	}
}

func inParallel(t *testing.T, round []*seed, do func(*seed) error) {
	t.Helper()
	var group errgroup.Group
	for _, s := range round {
		group.Go(func() error { return do(s) })
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func (c *cluster) round(first int, counts map[string]int) {
	admin := c.clients[0]
	var global []string
	if random := rand.New(rand.NewPCG(uint64(first), 1)); random.IntN(4) > 0 {
		annotations, spec := randomPolicy(random)
		global = []string{spec}
		admin.Create(policy("m-global", annotations, spec) + grant("", "global", "m-global", "{kind: Group, name: 'system:authenticated'}"))
	}
	var round []*seed
	for number := first; number < first+perRound; number++ {
		round = append(round, newSeed(number, global))
	}
	inParallel(c.t, round, func(s *seed) error {
		_, err := admin.TryCreate(s.objects)
		return err
	})
	// The server learns of each kind of object in order, so it knows all once it knows these.
	sentinel := fmt.Sprint("0-sentinel-", first)
	admin.Create(policy(sentinel, anySeccomp, openPolicy) + grant("", sentinel, sentinel, "{kind: User, name: far}") + grant("sentinel", sentinel, sentinel, "{kind: User, name: near}"))
	c.awaitPolicy(sentinel, true, "far", "near")

	inParallel(c.t, round, func(s *seed) (err error) {
		for _, p := range s.subjects {
			if p.before, err = p.ask(admin, s.name, p.operated); err != nil {
				return err
			}
		}
		// Nothing in the cluster tells of an operator's pod that was never admitted.
		s.subjects = slices.DeleteFunc(s.subjects, func(p *subject) bool { return p.operated && !p.before.admitted })
		return nil
	})
	plan := c.module()
	plan.run.OK()
	accepted := []string{}
	for _, n := range plan.Namespaces {
		for _, blocker := range n.Blockers {
			id, _, _ := strings.Cut(blocker, ": ")
			accepted = append(accepted, id)
		}
	}
	reach := func(state string) {
		if run := c.module(lab.Vars{"state": state, "accept_blockers": accepted}).run; strings.Contains(run.Stdout, `"failed":true`) {
			c.t.Errorf("seeds from %d: the plan's blockers were accepted, and yet: %s", first, parse[map[string]any](run.Stdout)["msg"])
			c.module(lab.Vars{"state": state, "accept_blockers": "all"}).run.OK()
		}
	}
	reach("labelled")
	// Once the server knows this label, it knows those of step a.
	tick := fmt.Sprint("v1.", 100+first)
	c.patch("/api/v1/namespaces/clock", "{metadata: {labels: {"+enforce+"-version: "+tick+"}}}")
	c.Eventually("the labels", func() error {
		if _, answer := admin.Post("/api/v1/namespaces/clock/pods?dryRun=All", "", parse[lab.Vars]("{metadata: {name: p}, spec: "+privileged+"}")); !strings.Contains(answer, tick) {
			return errors.New(answer)
		}
		return nil
	})
	inParallel(c.t, round, func(s *seed) (err error) {
		for _, p := range s.subjects {
			if p.between = p.before; p.workload != "" && err == nil {
				p.between, err = p.ask(admin, s.name, false)
			}
		}
		return err
	})
	reach("migrated")
	// The sentinel goes last.
	c.remove("/apis/policy/v1beta1/podsecuritypolicies?labelSelector=generated&fieldSelector=metadata.name!="+sentinel, "/apis/policy/v1beta1/podsecuritypolicies/"+sentinel)
	c.awaitPolicy(sentinel, false, "far")
	inParallel(c.t, round, func(s *seed) (err error) {
		for _, p := range s.subjects {
			if p.after, err = p.ask(admin, s.name, false); err != nil {
				return err
			}
		}
		return nil
	})

	for _, s := range round {
		s.judge(c.t, plan.Namespaces[s.name].Blockers, counts)
		for _, kind := range []string{"/api/v1/%spods", "/apis/apps/v1/%sdeployments", "/apis/apps/v1/%sdaemonsets", "/apis/apps/v1/%sstatefulsets", "/apis/batch/v1/%scronjobs"} {
			c.remove(fmt.Sprintf(kind, "namespaces/"+s.name+"/"))
		}
		c.remove("/api/v1/namespaces/" + s.name)
	}
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	c.remove(rbac+"clusterrolebindings?labelSelector=generated", rbac+"clusterroles?labelSelector=generated", rbac+"clusterrolebindings/certwright-unrestricted")
}

func (c *cluster) remove(paths ...string) {
	c.t.Helper()
	for _, path := range paths {
		if status, answer := c.clients[0].Send(http.MethodDelete, path, "", nil); status != http.StatusOK {
			c.t.Fatalf("%s: %s", path, answer)
		}
	}
}

// awaitPolicy waits until a policy does, or does not, admit the users' pods.
func (c *cluster) awaitPolicy(name string, admits bool, users ...string) {
	for _, user := range users {
		c.Eventually("PSP "+name, func() error {
			_, answer := c.clients[0].Post("/api/v1/namespaces/sentinel/pods?dryRun=All", user, parse[lab.Vars]("{metadata: {name: p}, spec: "+strictPod+"}"))
			if strings.Contains(answer, `"kubernetes.io/psp":"`+name+`"`) != admits {
				return errors.New(answer)
			}
			return nil
		})
	}
}

func (s *seed) judge(t *testing.T, blockers []string, counts map[string]int) {
	excepted := func(p *subject, blocker string) bool {
		for _, name := range slices.Sorted(maps.Keys(exceptions)) {
			if exceptions[name](s, p, blocker) {
				counts["exception: "+name]++
				return true
			}
		}
		return false
	}
	var faults []string
	for _, p := range slices.DeleteFunc(slices.Clone(s.subjects), func(p *subject) bool { return p.twin }) {
		kind := p.difference()
		counts[cmp.Or(kind, "the same")]++
		if kind != "" && !slices.ContainsFunc(blockers, func(b string) bool { return p.coveredBy(s.name, b) }) && !excepted(p, "") {
			counts["FAULT: "+kind+" without a blocker"]++
			faults = append(faults, fmt.Sprintf("%s without a blocker: %s %s\n  before: %.500s\n  after:  %.500s", kind, p.workload, p.spec, p.before.refusal+p.before.settings, p.after.refusal+p.after.settings))
		}
	}
	for _, b := range blockers {
		// This one stops nothing.
		if strings.HasPrefix(b, s.name+"/no_equivalent: ") {
			continue
		}
		counts["blockers"]++
		if !slices.ContainsFunc(s.subjects, func(p *subject) bool { return p.bearsOut(s.name, b) }) &&
			!slices.ContainsFunc(s.subjects, func(p *subject) bool { return strings.HasPrefix(b, s.name+"/"+p.workload+"/") && excepted(p, b) }) {
			counts["FAULT: needless blocker"]++
			faults = append(faults, "no pod differs for "+b)
		}
	}
	if len(faults) > 0 {
		for _, p := range s.subjects {
			if p.operated {
				s.objects += p.workload + ": " + p.spec + "\n"
			}
		}
		t.Errorf("%s:\n%s\nblockers: %q\n%s", s.name, strings.Join(faults, "\n"), blockers, s.objects)
	}
}
