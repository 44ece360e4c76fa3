package podsecurity_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	seccompAllowed = "seccomp.security.alpha.kubernetes.io/allowedProfileNames: "
	anyIDs         = "runAsUser: {rule: RunAsAny}, fsGroup: {rule: RunAsAny}, supplementalGroups: {rule: RunAsAny}, seLinux: {rule: RunAsAny}"
	openPolicy     = "{privileged: true, hostPID: true, hostIPC: true, hostNetwork: true, hostPorts: [{min: 0, max: 65535}], allowedCapabilities: ['*'], volumes: ['*'], " + anyIDs + "}"
	anySeccomp     = "{" + seccompAllowed + "'*'}"
	someIDs        = "{rule: MustRunAs, ranges: [{min: 100, max: 200}]}"
	plainVolumes   = "secret, projected, emptyDir, persistentVolumeClaim"
	dropsAll       = "requiredDropCapabilities: [ALL]"
	tightPolicy    = "{allowPrivilegeEscalation: false, " + dropsAll + ", volumes: [" + plainVolumes + "], runAsUser: {rule: MustRunAsNonRoot}, " +
		"fsGroup: " + someIDs + ", supplementalGroups: " + someIDs + ", seLinux: {rule: RunAsAny}}"
	enforce = "pod-security.kubernetes.io/enforce"
)

// As in policies_test.go, the first of each row is the likeliest.
var (
	seedAnnotations = [][]string{
		{seccompAllowed + "'*'", "", seccompAllowed + "runtime/default, seccomp.security.alpha.kubernetes.io/defaultProfileName: runtime/default"},
		{"", "", "apparmor.security.beta.kubernetes.io/defaultProfileName: runtime/default"},
	}
	seedPolicy = [][]string{
		{"", "", "privileged: true"},
		{"", "hostNetwork: true", "hostPID: true", "hostPorts: [{min: 8000, max: 8080}]"},
		{"", dropsAll, "allowedCapabilities: [NET_ADMIN]", "allowedCapabilities: ['*']", "defaultAddCapabilities: [CHOWN]", "requiredDropCapabilities: [NET_RAW]"},
		{"volumes: [" + plainVolumes + "]", "volumes: ['*']", "volumes: [hostPath, " + plainVolumes + "], allowedHostPaths: [{pathPrefix: /var/log}]"},
		{"runAsUser: {rule: RunAsAny}", "runAsUser: {rule: MustRunAsNonRoot}", "runAsUser: " + someIDs},
		{"", "", "runAsGroup: " + someIDs},
		{"fsGroup: {rule: RunAsAny}", "fsGroup: " + someIDs},
		{"supplementalGroups: {rule: RunAsAny}", "supplementalGroups: " + someIDs},
		{"seLinux: {rule: RunAsAny}", "seLinux: {rule: RunAsAny}", "seLinux: {rule: MustRunAs, seLinuxOptions: {type: container_t}}"},
		{"", "", "readOnlyRootFilesystem: true"},
		{"", "allowPrivilegeEscalation: false", "defaultAllowPrivilegeEscalation: false"},
		{"", "", "runtimeClass: {allowedRuntimeClassNames: [fast], defaultRuntimeClassName: fast}", "forbiddenSysctls: ['kernel.*']"},
	}
	// The server has a default of baseline, so "privileged" stands for a cluster that has none yet.
	seedLabels = [][]string{
		{enforce + ": privileged", "", enforce + ": baseline", enforce + ": restricted", enforce + ": restricted, " + enforce + "-version: v1.7"},
		{"", "", "inject: plain", "inject: locked", "inject: net-admin", "inject: defaults"},
	}
	seedPod = [][]string{
		{"", "", "", "hostNetwork: true", "hostPID: true", "runtimeClassName: fast"},
		{
			"", "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]", "volumes: [{name: v, hostPath: {path: /var/log/pods}}]", "volumes: [{name: v, emptyDir: {}}]",
			"volumes: [{name: v, projected: {sources: [{secret: {name: s, items: [{key: k, path: k, mode: 288}]}}]}}]",
		},
	}
	seedPodContext = [][]string{
		{"", "runAsUser: 0", "runAsUser: 150", "runAsNonRoot: true"},
		{"", "fsGroup: 150", "sysctls: [{name: net.ipv4.tcp_syncookies, value: '1'}]"},
		{"", "seccompProfile: {type: RuntimeDefault}"},
	}
	seedContainer = [][]string{
		{"", "privileged: true", "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true"},
		{"", "capabilities: {drop: [ALL]}", "capabilities: {drop: [NET_RAW]}", "capabilities: {add: [NET_ADMIN]}", "capabilities: {drop: [ALL, NET_RAW]}"},
	}
	// probes are keyed by the words with which a blocker must name them.
	probes = map[string][]string{
		"are privileged": {"containers: [{name: c, image: app, securityContext: {privileged: true, allowPrivilegeEscalation: true}}]"},
		"reach into the node": {
			"hostPID: true, " + barePod[1:len(barePod)-1], "hostIPC: true, " + barePod[1:len(barePod)-1], "hostNetwork: true, " + barePod[1:len(barePod)-1],
			"volumes: [{name: v, hostPath: {path: /var/log}}], " + barePod[1:len(barePod)-1], "volumes: [{name: v, hostPath: {path: /etc}}], " + barePod[1:len(barePod)-1],
			"containers: [{name: c, image: app, ports: [{containerPort: 1, hostPort: 8001}]}]",
		},
		"run as root":  {"containers: [{name: c, image: app, securityContext: {runAsUser: 0}}]"},
		"may escalate": {"containers: [{name: c, image: app, securityContext: {allowPrivilegeEscalation: true}}]"},
		"add capabilities": {
			"containers: [{name: c, image: app, securityContext: {capabilities: {add: [NET_ADMIN]}}}]",
			"containers: [{name: c, image: app, securityContext: {capabilities: {add: [CHOWN]}}}]",
		},
	}
	controllerOf = map[string]string{"Deployment": "replicaset-controller", "DaemonSet": "daemon-set-controller", "StatefulSet": "statefulset-controller", "CronJob": "job-controller"}
	// twins turn a pod into one that is past a limit which no level has.
	twins = strings.NewReplacer("/var/log/pods", "/etc", "runtimeClassName: fast", "runtimeClassName: slow", "net.ipv4.tcp_syncookies", "kernel.shm_rmid_forced")
)

// A seed is one namespace with its labels, policies, bindings and workloads.
type seed struct {
	name, objects string
	hooked        bool
	// common are the specs of the policies that every account has.
	common   []string
	subjects []*subject
}

// A subject is a pod whose treatment is compared.
type subject struct {
	// workload is as in a blocker's ID. A probe has none, but words and an account.
	workload, words, account string
	creator, spec            string
	// operated pods have no template, and are really made. A twin is only a witness.
	operated, twin bool
	// between is the verdict after step a, and is taken only of workloads.
	before, between, after verdict
}

func randomPolicy(random *rand.Rand) (annotations, spec string) {
	return pick(random, seedAnnotations), []string{tightPolicy, tightPolicy, openPolicy, pick(random, seedPolicy), pick(random, seedPolicy), pick(random, seedPolicy)}[random.IntN(6)]
}

func randomPod(random *rand.Rand, account string) string {
	if usual := random.IntN(7); usual < 4 {
		return "{serviceAccountName: " + account + ", " + []string{barePod, explicitPod, strictPod, strictPod}[usual][1:]
	}
	return pick(random, seedPod, "serviceAccountName: "+account, "securityContext: "+pick(random, seedPodContext),
		"containers: [{name: c, image: app, securityContext: "+pick(random, seedContainer)+"}]")
}

// newSeed is given the specs of the policies that the whole cluster has.
func newSeed(number int, global []string) *seed {
	random := rand.New(rand.NewPCG(uint64(number), 14))
	name := fmt.Sprintf("seed-%d", number)
	labels := pick(random, seedLabels)
	s := &seed{name: name, hooked: strings.Contains(labels, "inject"), common: slices.Clone(global), objects: labelled(name, labels[1:len(labels)-1]) + account(name, "special")}
	accounts := []string{"default"}
	// Names decide between policies, so they fall on both sides of the others'.
	own := func(role, scope, subject string) string {
		policyName := fmt.Sprintf("%c-%s-%s", "ay"[random.IntN(2)], name, role)
		annotations, spec := randomPolicy(random)
		s.objects += policy(policyName, annotations, spec) + grant(scope, policyName, policyName, subject)
		return spec
	}
	if random.IntN(3) > 0 {
		s.common = append(s.common, own("all", name, "{kind: Group, name: 'system:serviceaccounts:"+name+"'}"))
	}
	if random.IntN(2) > 0 {
		own("special", []string{name, ""}[random.IntN(2)], "{kind: ServiceAccount, name: special, namespace: "+name+"}")
		accounts = append(accounts, "special")
	}
	for i := range random.IntN(4) {
		kind := []string{"Deployment", "DaemonSet", "StatefulSet", "CronJob", "Database", "Database"}[random.IntN(6)]
		w := &subject{workload: fmt.Sprintf("%s/w%d", kind, i), creator: "operator", operated: kind == "Database", spec: randomPod(random, accounts[random.IntN(len(accounts))])}
		if !w.operated {
			w.creator = "system:serviceaccount:kube-system:" + controllerOf[kind]
			s.objects += controlled(kind, name, fmt.Sprint("w", i), "{}", w.spec)
		}
		s.subjects = append(s.subjects, w)
		if spec := twins.Replace(w.spec); spec != w.spec {
			s.subjects = append(s.subjects, &subject{workload: w.workload, creator: w.creator, spec: spec, twin: true})
		}
	}
	for _, account := range accounts {
		for words, specs := range probes {
			for _, spec := range specs {
				s.subjects = append(s.subjects, &subject{words: words, account: account, creator: "developer", spec: "{serviceAccountName: " + account + ", " + spec + "}"})
			}
		}
	}
	return s
}
