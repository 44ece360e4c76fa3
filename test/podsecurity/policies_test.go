package podsecurity_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/certwright/certwright/internal/podsecurity/psp"
)

// Each row holds the ways to write one part. The first, the mildest, is the likeliest.
var (
	policyAnnotations = [][]string{{
		"", "seccomp.security.alpha.kubernetes.io/allowedProfileNames: '*'", "seccomp.security.alpha.kubernetes.io/allowedProfileNames: 'runtime/default,unconfined'",
		"seccomp.security.alpha.kubernetes.io/allowedProfileNames: docker/default, seccomp.security.alpha.kubernetes.io/defaultProfileName: runtime/default",
	}}
	policyParts = [][]string{
		{"privileged: true", ""},
		{"hostNetwork: true", ""},
		{"hostPorts: [{min: 80, max: 90}]", ""},
		{"allowedCapabilities: ['*']", "requiredDropCapabilities: [ALL]", "defaultAddCapabilities: [CHOWN]", "allowedCapabilities: [NET_ADMIN]"},
		{"volumes: ['*']", "volumes: [secret]", "volumes: [secret, hostPath], allowedHostPaths: [{pathPrefix: /var/log, readOnly: true}]"},
		{"runAsUser: {rule: RunAsAny}", "runAsUser: {rule: MustRunAsNonRoot}", "runAsUser: {rule: MustRunAs, ranges: [{min: 100, max: 200}]}"},
		{"", "runAsGroup: {rule: MustRunAs, ranges: [{min: 100, max: 200}]}", "runAsGroup: {rule: MayRunAs, ranges: [{min: 100, max: 200}]}"},
		{"fsGroup: {rule: RunAsAny}", "fsGroup: {rule: MustRunAs, ranges: [{min: 100, max: 200}]}"},
		{"supplementalGroups: {rule: RunAsAny}", "supplementalGroups: {rule: MustRunAs, ranges: [{min: 100, max: 200}]}"},
		{"seLinux: {rule: RunAsAny}", "seLinux: {rule: MustRunAs, seLinuxOptions: {type: container_t}}"},
		{"", "readOnlyRootFilesystem: true"},
		{"", "allowPrivilegeEscalation: false", "defaultAllowPrivilegeEscalation: false"},
		{"", "forbiddenSysctls: ['kernel.*']", "allowedUnsafeSysctls: ['net.core.*']"},
	}
	podParts = [][]string{
		{"", "hostNetwork: true", "hostPID: true"},
		{"volumes: [{name: v, secret: {secretName: s}}]", "volumes: [{name: v, hostPath: {path: /var/log/pods}}]", "volumes: [{name: v, hostPath: {path: /var/logs}}]"},
	}
	podContext = [][]string{
		{"", "runAsUser: 0", "runAsUser: 150", "runAsNonRoot: true"},
		{"", "fsGroup: 150", "fsGroup: 5", "runAsGroup: 5", "supplementalGroups: [150]"},
		{"", "seccompProfile: {type: RuntimeDefault}", "seccompProfile: {type: Unconfined}"},
		{"", "sysctls: [{name: kernel.shm_rmid_forced, value: '1'}]", "sysctls: [{name: net.core.somaxconn, value: '9'}]"},
	}
	containerParts = [][]string{
		{"", "ports: [{containerPort: 80}]", "ports: [{containerPort: 99, hostPort: 99}]"},
		{"", "volumeMounts: [{name: v, mountPath: /v}]", "volumeMounts: [{name: v, mountPath: /v, readOnly: true}]"},
	}
	containerContext = [][]string{
		{"", "privileged: true", "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true"},
		{"", "capabilities: {drop: [ALL]}", "capabilities: {add: [NET_ADMIN]}", "capabilities: {add: [CHOWN]}"},
		{"", "readOnlyRootFilesystem: true", "readOnlyRootFilesystem: false", "seLinuxOptions: {type: spc_t}"},
	}
)

func pick(random *rand.Rand, rows [][]string, more ...string) string {
	for _, row := range rows {
		if part := row[random.IntN(len(row))*random.IntN(2)]; part != "" {
			more = append(more, part)
		}
	}
	return "{" + strings.Join(more, ", ") + "}"
}

// comparePolicies asks the server and psp.Admit about seeded pairs of policies and pods:
// both must admit the same pods, under the same policy.
func comparePolicies(t *testing.T, c *cluster, namespace string) {
	const users, podsEach = 20, 30
	random, admin := rand.New(rand.NewPCG(1, 24)), c.clients[0]
	read := func(name string) *psp.Policy {
		p := &psp.Policy{}
		if err := json.Unmarshal([]byte(c.kubectl("get", "psp", name, "-o", "json").OK().Stdout), p); err != nil {
			t.Fatal(err)
		}
		return p
	}
	global, winners := read("global-restricted-psp"), map[string]int{}
	for i := range users {
		user, own := fmt.Sprintf("%c-generated-%d", "az"[i%2], i), &psp.Policy{}
		meta := "metadata: {name: " + user + ", labels: {generated: 'true'}"
		stored := admin.Create("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, " + meta + "}, " +
			"rules: [{verbs: [use], apiGroups: [policy], resources: [podsecuritypolicies], resourceNames: [" + user + "]}]}\n---\n" +
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, " + meta + "}, " +
			"roleRef: {kind: ClusterRole, name: " + user + "}, subjects: [{kind: User, name: " + user + "}]}\n---\n" +
			"{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, " + meta + ", annotations: " + pick(random, policyAnnotations) + "}, spec: " + pick(random, policyParts) + "}")
		if err := json.Unmarshal([]byte(stored), own); err != nil {
			t.Fatal(err)
		}
		for range podsEach {
			container := pick(random, containerParts, "name: c", "image: app", "securityContext: "+pick(random, containerContext))
			text := "{metadata: {name: p}, spec: " + pick(random, podParts, "securityContext: "+pick(random, podContext), "containers: ["+container+"]") + "}"
			var pod corev1.PodTemplateSpec
			if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
				t.Fatal(err)
			}
			want := ""
			if a := psp.Admit(psp.Sorted([]*psp.Policy{global, own}), &pod); a != nil {
				want = a.Policy.Name
			}
			winners[strings.TrimRight(want, "0123456789")]++
			// The server takes a moment to learn of a new policy.
			c.With(t).Eventually("the server to agree on "+text, func() error {
				status, answer := admin.Post("/api/v1/namespaces/"+namespace+"/pods?dryRun=All", user, pod)
				// A policy's default may make the pod invalid, after the policy has admitted it.
				invalid := status == http.StatusUnprocessableEntity && want != ""
				if invalid || want == "" && strings.Contains(answer, byPSP) || status == http.StatusCreated && strings.Contains(answer, `"kubernetes.io/psp":"`+want+`"`) {
					return nil
				}
				return errors.New("we say " + want + " for " + stored + answer)
			})
		}
	}
	if t.Log(winners); len(winners) < 4 {
		t.Error("the cases miss an outcome")
	}
	c.kubectl("delete", "psp,clusterroles,clusterrolebindings", "-l", "generated", "--wait=false").OK()
}
