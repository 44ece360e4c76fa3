package podsecurity_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/certwright/certwright/test/hardened"
	"github.com/certwright/certwright/test/lab"
)

// sidecars are what the webhook injects, by a namespace's label "inject".
var sidecars = map[string]string{
	"plain":     `{name: sidecar, image: proxy}`,
	"locked":    `{name: sidecar, image: proxy, ` + locked + `}`,
	"net-admin": `{name: sidecar, image: proxy, securityContext: {capabilities: {add: [NET_ADMIN]}}}`,
}

func parse[T any](text string) (value T) {
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		panic(fmt.Sprintf("%v in %s", err, text))
	}
	return value
}

// injector changes a pod by the namespace's label. "defaults" does a PSP's job, as a policy engine would.
func injector(mode string, pod *corev1.Pod) {
	if mode == "defaults" {
		c := &pod.Spec.Containers[0]
		if c.SecurityContext == nil {
			c.SecurityContext = &corev1.SecurityContext{}
		}
		if sc := c.SecurityContext; sc.AllowPrivilegeEscalation == nil && sc.Privileged == nil {
			sc.AllowPrivilegeEscalation = new(false)
		}
	} else if !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "sidecar" }) {
		pod.Spec.Containers = append(pod.Spec.Containers, parse[corev1.Container](sidecars[mode]))
	}
}

// webhook has the API server call change for the pods of namespaces whose label "inject" is one of the modes.
func (c *cluster) webhook(change func(mode string, pod *corev1.Pod), modes ...string) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var pod corev1.Pod
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
			http.Error(w, "not a review", http.StatusBadRequest)
			return
		}
		change(strings.TrimPrefix(r.URL.Path, "/"), &pod)
		patch, _ := json.Marshal([]lab.Vars{{"op": "replace", "path": "/spec/containers", "value": pod.Spec.Containers}})
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Patch: patch, PatchType: new(admissionv1.PatchTypeJSONPatch)}
		review.Request = nil
		_ = json.NewEncoder(w).Encode(review)
	}))
	// The API server drops the connections that it finds it does not need.
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	c.t.Cleanup(server.Close)
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for _, mode := range modes {
		c.clients[0].Create(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
  name: %[1]s.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "%[2]s/%[1]s", caBundle: %[3]s}, timeoutSeconds: 30,
  namespaceSelector: {matchLabels: {inject: %[1]s}}, rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}]}`, mode, server.URL, ca))
	}
	return server
}

// labelled is a namespace with labels, given as the inside of a YAML mapping.
func labelled(name, labels string) string {
	return strings.Replace(hardened.Namespace(name), "{name: "+name+"}", "{name: "+name+", labels: {"+labels+"}}", 1)
}

func account(namespace, name string) string {
	return "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + ", namespace: " + namespace + "}}\n"
}

// policy is a PSP, and a ClusterRole of the same name that may use it.
func policy(name, annotations, spec string) string {
	meta := "metadata: {name: " + name + ", labels: {generated: 'true'}"
	return "---\n{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, " + meta + ", annotations: " + annotations + "}, spec: " + spec + "}\n" +
		"---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, " + meta + "}, " +
		"rules: [{verbs: [use], apiGroups: [policy], resources: [podsecuritypolicies], resourceNames: [" + name + "]}]}\n"
}

// grant binds a policy's role in a namespace or, for "", everywhere.
func grant(namespace, name, policy, subject string) string {
	kind, meta := "ClusterRoleBinding", "name: "+name+", labels: {generated: 'true'}"
	if namespace != "" {
		kind, meta = "RoleBinding", meta+", namespace: "+namespace
	}
	return "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: " + kind + ", metadata: {" + meta + "}, roleRef: {kind: ClusterRole, name: " + policy + "}, subjects: [" + subject + "]}\n"
}

// controlled is a workload of any kind, with its pods' annotations and spec.
func controlled(kind, namespace, name, annotations, pod string) string {
	version, spec := "apps/v1", "selector: {matchLabels: {app: "+name+"}}, template: {metadata: {labels: {app: "+name+"}, annotations: "+annotations+"}, spec: "+pod+"}"
	if kind == "CronJob" {
		version = "batch/v1"
		spec = "schedule: '@yearly', jobTemplate: {spec: {template: {metadata: {annotations: " + annotations + "}, spec: {restartPolicy: Never, " + pod[1:] + "}}}"
	}
	return "---\n{apiVersion: " + version + ", kind: " + kind + ", metadata: {name: " + name + ", namespace: " + namespace + "}, spec: {" + spec + "}}\n"
}
