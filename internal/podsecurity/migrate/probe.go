package migrate

import (
	"errors"
	"net/http"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/psp"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

const (
	probeName = assess.ProbeName
	// connections is how often a question is asked anew, to reach all servers behind one address.
	connections = 12
)

var violation = regexp.MustCompile(`^pods (?:"[^"]*" )?is forbidden: violates PodSecurity "(baseline|restricted):`)

// probePod is only ever sent as a dry run. It needs no service account, which a new namespace does not have yet.
func probePod(namespace string) *corev1.PodTemplateSpec {
	pod := &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{GenerateName: probeName + "-", Namespace: namespace},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: probeName}}},
	}
	assess.Mirror(pod)
	return pod
}

// An answer is what a server made of a probe.
type answer struct {
	// level is set if Pod Security Admission refused the pod.
	level api.Level
	// admitted is the pod, if nothing refused it. Otherwise refusal is the server's message.
	admitted *corev1.PodTemplateSpec
	refusal  string
}

// try asks as the kubeconfig's user unless another is given. It fails only if the server did not answer.
// In JSON, a template is the same as a pod without a status.
func (m *migration) try(c *server, as assess.Identity, pod *corev1.PodTemplateSpec) (answer, error) {
	var admitted corev1.PodTemplateSpec
	err := c.Do(m, kubeapi.Request{Method: http.MethodPost, Path: kubeapi.Pods.Path(pod.Namespace, ""), Body: pod, DryRun: true, User: as.User, Groups: as.Groups}, &admitted)
	refusal, refused := errors.AsType[*kubeapi.StatusError](err)
	if err == nil {
		return answer{admitted: &admitted}, nil
	} else if !refused {
		return answer{}, err
	}
	a := answer{refusal: refusal.Message}
	if match := violation.FindStringSubmatch(refusal.Message); match != nil {
		a.level = api.Level(match[1])
	}
	return a, nil
}

// tryPrivileged asks for a privileged pod in a namespace.
func (m *migration) tryPrivileged(c *server, namespace string) (answer, error) {
	pod := probePod(namespace)
	pod.Spec.HostPID = true
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	a, err := m.try(c, assess.Identity{}, pod)
	if strings.Contains(a.refusal, "disallowed by cluster policy") {
		// Without --allow-privileged the pod is invalid before admission judges it.
		pod.Spec.Containers[0].SecurityContext = nil
		return m.try(c, assess.Identity{}, pod)
	}
	return a, err
}

// onEveryServer asks through the kubeconfig's address, each time on a new connection,
// and then each server that the user named, for as long as ask wants more.
func (m *migration) onEveryServer(ask func(*server) (more bool, err error)) error {
	for range connections {
		// A load balancer may give a new connection to another API server.
		utilnet.CloseIdleConnectionsFor(m.client.http.Transport)
		if more, err := ask(m.client); !more || err != nil {
			return err
		}
	}
	for _, address := range m.request.APIServers {
		c, err := m.client.at(m, address)
		if err != nil {
			m.Warn("API server %s was not probed by itself: %v", address, err)
			continue
		}
		if more, err := ask(c); !more || err != nil {
			return err
		}
	}
	return nil
}

// pluginEnabled says whether any API server runs the PSP admission plugin, which signs
// every pod that it admits. If the answers do not tell, it returns the presumption.
func (m *migration) pluginEnabled(presumed bool) (bool, error) {
	pod := probePod("kube-system")
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	enabled := false
	err := m.onEveryServer(func(c *server) (more bool, err error) {
		a, err := m.try(c, assess.Identity{}, pod)
		switch {
		case err != nil:
			return false, err
		case a.admitted != nil:
			enabled = a.admitted.Annotations[psp.AdmittedBy] != ""
		default:
			enabled = presumed || strings.Contains(a.refusal, "PodSecurityPolicy")
		}
		return !enabled, nil
	})
	return enabled, err
}

// enforcedLevels returns the level at which each namespace is seen to refuse a privileged pod.
func (m *migration) enforcedLevels(namespaces []string) (map[string]api.Level, error) {
	answers := make([]answer, len(namespaces))
	err := each(namespaces, func(i int, name string) (err error) {
		answers[i], err = m.tryPrivileged(m.client, name)
		return err
	})
	levels := map[string]api.Level{}
	for i, name := range namespaces {
		levels[name] = answers[i].level
	}
	return levels, err
}
