package rotate_test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
)

// A pod is in the namespace shop. Its owner is Kind/name, or empty.
type pod struct {
	name, owner, volume string
	created             time.Time
	// unready counts the lists in which it is not yet ready.
	unready int
}

func (p *pod) MarshalJSON() ([]byte, error) {
	kind, name, _ := strings.Cut(p.owner, "/")
	p.unready--
	return fmt.Appendf(nil, `{
		"metadata": {"namespace": "shop", "name": %[1]q, "uid": %[1]q, "creationTimestamp": %[2]q, "labels": {"pod-template-hash": "5d7"},
			"ownerReferences": [{"apiVersion": "apps/v1", "kind": %[3]q, "name": %[4]q, "controller": %[5]t}]},
		"spec": {"nodeName": "stray", "containers": [{"volumeMounts": [{"name": "api"}]}],
			"volumes": [{"name": "api", "projected": {"sources": [{"configMap": {"name": "kube-root-ca.crt"}}]}}, {%[6]s}]},
		"status": {"containerStatuses": [{"state": {"running": {"startedAt": %[2]q}}}], "conditions": [{"type": "Ready", "status": %[7]q}]}}`,
		p.name, p.created.Format(time.RFC3339), kind, name, kind != "", p.volume, map[bool]string{true: "True", false: "False"}[p.unready < 0]), nil
}

// A shop stands in for the API server and the controllers behind it.
type shop struct {
	*world
	pods    []*pod
	evicted []string
	// budget refuses evictions of this owner's pods, and the new pods of broken never become ready.
	budget, broken string
	other          map[string]string
}

func newShop(t *testing.T, pods ...*pod) *shop {
	s := &shop{world: kubeadmWorld(t), pods: pods, other: map[string]string{}}
	s.set(vars{"pki_rotate_cas": "ca"})
	for _, p := range pods {
		p.created = time.Now().Add(-time.Hour)
	}
	s.api = func(_ *server, r *http.Request) any {
		name, evicts := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/shop/pods/"), "/eviction")
		switch {
		case evicts:
			return s.evict(name)
		case strings.HasSuffix(r.URL.Path, "/pods"):
			return map[string]any{"items": s.pods}
		case s.other[r.URL.Path] != "":
			return json.RawMessage(s.other[r.URL.Path])
		case !strings.HasPrefix(r.URL.Path, "/api/"):
			return http.StatusNotFound
		}
		return struct{}{}
	}
	return s
}

func (s *shop) evict(name string) any {
	i := slices.IndexFunc(s.pods, func(p *pod) bool { return p.name == name })
	old := s.pods[i]
	if old.owner != "" && old.owner == s.budget {
		return http.StatusTooManyRequests
	}
	if slices.ContainsFunc(s.pods, func(p *pod) bool { return p.owner == old.owner && p.unready >= 0 }) {
		s.t.Errorf("%s is evicted while another pod of %s is not ready", name, old.owner)
	}
	s.evicted, s.pods = append(s.evicted, name), slices.Delete(s.pods, i, i+1)
	if old.owner != "" {
		s.pods = append(s.pods, &pod{name + "n", old.owner, old.volume, time.Now(), map[bool]int{false: 1, true: 1 << 30}[old.owner == s.broken]})
	}
	return struct{}{}
}

func (s *shop) hasEvicted(want ...string) {
	s.t.Helper()
	if slices.Sort(s.evicted); !slices.Equal(s.evicted, want) {
		s.t.Fatalf("the evicted pods are %q, want %q", s.evicted, want)
	}
	s.evicted = nil
}

const web = "ReplicaSet/web-5d7"

func TestOnlyPodsThatLoseNothingAreReplacedUnasked(t *testing.T) {
	t.Parallel()
	s := newShop(t, &pod{name: "web-a", owner: web}, &pod{name: "web-b", owner: web}, &pod{name: "proxy-a", owner: "DaemonSet/proxy"},
		&pod{name: "debug"}, &pod{name: "sum-a", owner: "Job/sum"}, &pod{name: "cache-0", owner: "StatefulSet/cache", volume: `"emptyDir": {}`})
	held := []string{"pods/shop/debug: a bare pod", "kubectl -n shop delete pod debug", "pods/shop/sum: a Job", "pods/shop/cache: statefulset/cache would lose the data"}
	s.ok(rotate.CAs, vars{"check": true, "pki_restart_pods": true}, append(held, "would hold up the phase drop")...)
	s.fails(rotate.CAs, nil, append(held, "pods/shop: ", "kubectl -n shop rollout restart deployment/web daemonset/proxy\n", "pki_restart_pods: true")...)
	s.hasEvicted()
	s.fails(rotate.CAs, vars{"pki_restart_pods": true}, held...)
	s.hasEvicted("proxy-a", "web-a", "web-b")

	// The new pods know the old CA too, and so go again once it is dropped.
	time.Sleep(time.Second)
	s.ok(rotate.CAs, vars{"pki_restart_pods": []any{"shop/debug", "shop/cache"}, "pki_accept_dependents": "pods/shop/sum"}, "is complete", "may trust the dropped CA too", "pods/shop/sum")
	s.evicted = slices.DeleteFunc(s.evicted, func(name string) bool { return name == "cache-0n" }) // It may be of the same second as the drop.
	s.hasEvicted("cache-0", "debug", "proxy-an", "web-an", "web-bn")
	s.refuses(rotate.CAs, vars{"pki_restart_pods": "cache"}, "pki_restart_pods", "namespace/name")
}

func TestAWorkloadKeepsItsPodsWhenNewOnesCannotCome(t *testing.T) {
	t.Parallel()
	s := newShop(t, &pod{name: "web-a", owner: web}, &pod{name: "web-b", owner: web}, &pod{name: "db-0", owner: "StatefulSet/db"})
	s.budget, s.broken = "StatefulSet/db", web
	s.ok(rotate.CAs, pauseAfter(cadir.Switch))
	for _, evicted := range [][]string{{"web-a"}, nil} {
		s.fails(rotate.CAs, vars{"pki_restart_pods": true, "pki_restart_timeout": "2s"},
			"pods/shop/web: deployment/web: its pod web-an is not ready after 2s", "pods/shop/db: statefulset/db: its pod db-0 cannot be evicted")
		s.hasEvicted(evicted...)
	}
	if s.phase(cadir.CAs) != cadir.Switch {
		t.Fatal("the old CA was dropped")
	}
}

func TestTheClustersOwnCopiesOfTheCAFollow(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	old := s.Read("a", "pki/ca.crt")
	s.other["/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"] = fmt.Sprintf(
		`{"items": [{"metadata": {"name": "policy"}, "webhooks": [{"clientConfig": {"caBundle": %q}}]}]}`, base64.StdEncoding.EncodeToString(old))
	s.other["/api/v1/configmaps"] = fmt.Sprintf(`{"items": [{"metadata": {"namespace": "shop"}, "data": {"ca.crt": %q}}]}`, old)
	s.ok(rotate.CAs, vars{"check": true}, "webhook/policy")
	s.fails(rotate.CAs, vars{"pki_restart_timeout": "3s"}, "phase trust", "pods in shop are not given the present CAs")
	delete(s.other, "/api/v1/configmaps")
	s.fails(rotate.CAs, nil, "webhook/policy: its caBundle has only the old CA")

	const path = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
	s.other[path] = fmt.Sprintf(`{"data": {"client-ca-file": %q}}`, s.Read("a", "pki/ca.crt"))
	var patch struct{ Data map[string]string }
	serve := s.api
	s.api = func(server *server, r *http.Request) any {
		if r.Method == http.MethodPatch && r.URL.Path == path {
			_ = json.NewDecoder(r.Body).Decode(&patch)
		}
		return serve(server, r)
	}
	s.ok(rotate.CAs, vars{"pki_accept_dependents": "webhook"})
	if got := patch.Data["client-ca-file"]; got != string(s.Read("a", "pki/ca.crt")) || strings.Contains(got, string(old)) {
		t.Fatalf("the API's extensions are left to trust\n%s", got)
	}
}

func TestTheOldKeyStaysWhileAPodHasItsToken(t *testing.T) {
	t.Parallel()
	w := kubeadmWorld(t)
	volume := w.Path("n", "../../var/lib/kubelet/pods/uid/volumes/kubernetes.io~projected/kube-api-access")
	fetch := func() {
		id := must(hex.DecodeString(pki.KeyID(must(pki.ParseKey(w.Read("a", "pki/sa.key"), "")).Public())))
		header := fmt.Appendf(nil, `{"alg":"RS256","kid":%q}`, base64.RawURLEncoding.EncodeToString(id))
		moduletest.Write(t, filepath.Join(volume, "..2020", "token"), []byte(base64.RawURLEncoding.EncodeToString(header)+".claims.signature"))
	}
	if fetch(); os.Symlink("..2020", filepath.Join(volume, "..data")) != nil {
		t.Fatal("cannot link the volume")
	}
	short := vars{"pki_rotate_secrets": "service-account", "pki_token_overlap": 0, "pki_restart_timeout": "3s"}
	w.fails(rotate.Secrets, short, "tokens/n: 1 tokens of its pods are still the old key's")
	if !slices.Contains(w.restarts, "n kubelet") || w.phase(cadir.ServiceAccount) != cadir.Switch {
		t.Fatalf("the restarts were %q, and the phase is %q", w.restarts, w.phase(cadir.ServiceAccount))
	}
	w.HostVars["n"]["pki_restart_command"] = w.command("$PKI_SERVICES", func(string) error {
		fetch()
		return nil
	})
	w.ok(rotate.Secrets, vars{"pki_rotate_secrets": "service-account", "pki_restart_pods": true, "pki_restart_timeout": "3s"}, "n: restarted kubelet", "is complete")
	short["pki_token_overlap"], short["pki_restart_pods"] = "2s", true
	w.ok(rotate.Secrets, short, "is complete")
	if strings.Contains(string(w.Output), ".claims.") {
		t.Fatal("a token left its host")
	}
}

func TestAShortOverlapWaitsForPodsThatTheRunCannotReach(t *testing.T) {
	t.Parallel()
	s := newShop(t, &pod{name: "debug"})
	s.other["/api/v1/nodes"] = `{"items": [{"metadata": {"name": "stray"}}, {"metadata": {"name": "empty"}}]}`
	s.set(vars{"pki_rotate_secrets": "service-account", "pki_token_overlap": 0})
	s.fails(rotate.Secrets, nil, "node/stray")
	s.ok(rotate.Secrets, vars{"pki_accept_dependents": "node/stray"}, "is complete")
}

func TestAClientThatNothingRestartsHoldsUpTheDrop(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	delete(w.Vars, "pki_accept_dependents")
	w.ok(rotate.CAs, vars{"check": true}, "client/app")
	w.fails(rotate.CAs, nil, "phase switch", "client/app: nothing restarts its programs")
	w.HostVars["app"]["pki_restart_command"] = w.command("$PKI_SERVICES", func(services string) error { return w.restart("app", services) })
	w.ok(rotate.CAs, nil, "is complete")
	w.restarted("app client", "a etcd", "b etcd", "c etcd", "app client")
}
