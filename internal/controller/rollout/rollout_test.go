package rollout

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/clock/clocktest"
)

// A bed is k3s servers that are folders, and a stand-in for the module. Both log what they do.
type bed struct {
	*sitetest.Cluster
	t       *testing.T
	log     string
	rancher bool
}

func newBed(t *testing.T, servers string) *bed {
	b := &bed{Cluster: sitetest.New(t, t.TempDir(), "k3s", "control_plane:"+servers), t: t, log: filepath.Join(t.TempDir(), "log")}
	b.Vars["pod_security_state"], b.Vars["pod_security_cluster_id"] = "migrated", "an-id"
	b.Vars["pki_key_type"], b.Vars["pki_ca_key_type"], b.Vars["pki_endpoints"] = "ecdsa-p256", "ecdsa-p256", []string{}
	for name := range strings.SplitSeq(servers, ",") {
		vars := b.HostVars[name]
		vars["pki_config_root"], vars["pki_health_command"] = t.TempDir(), "exit 0"
		vars["pki_restart_command"] = fmt.Sprintf("printf '%s ' >>%s", name, b.log)
	}
	return b
}

func (b *bed) module(_ context.Context, args []byte) ([]byte, error) {
	var request struct {
		State string `json:"state"`
		Check bool   `json:"_ansible_check_mode"`
	}
	err := json.Unmarshal(args, &request)
	if !request.Check {
		err = errors.Join(err, os.WriteFile(b.log, []byte(b.events()+request.State+" "), 0o600))
	}
	return fmt.Appendf(nil, `{"rancher": %t, "default": {"level": "restricted", "minor": 24}}`, b.rancher), err
}

func (b *bed) events() string {
	data, _ := os.ReadFile(b.log)
	return string(data)
}

func (b *bed) expect(job *site.Job, events, failure string) {
	b.t.Helper()
	_ = os.Remove(b.log)
	_, err := run(clock.With(b.t.Context(), &clocktest.Skipping{}), job, b.module)
	if got := strings.TrimSpace(b.events()); got != events || (err == nil) != (failure == "") || err != nil && !strings.Contains(err.Error(), failure) {
		b.t.Fatalf("got %q and %v; want %q and %q", got, err, events, failure)
	}
}

func TestLabelsThenServersThenHandOver(t *testing.T) {
	b := newBed(t, "a,b,c")
	check := b.Job()
	check.Check = true
	b.expect(check, "", "")
	b.expect(b.Job("b"), "labelled b", "")
	b.expect(b.Job(), "labelled a c migrated", "")
	b.expect(b.Job(), "migrated", "")
	if _, err := os.Stat(b.CADir); err == nil {
		t.Error("the run made a CA directory")
	}
}

func TestServersRestartUnderTheLease(t *testing.T) {
	b := newBed(t, "a,b,c")
	b.Site()
	before, file := b.Snapshot(), filepath.Join(b.CADir, cadir.LeaseFile)
	takeAway := func() {
		if err := os.WriteFile(file, []byte(`{"id": "elsewhere", "holder": "renew on far", "until": "2999-01-01T00:00:00Z"}`), 0o600); err != nil {
			t.Error(err)
		}
	}
	takeAway()
	b.expect(b.Job(), "", "renew on far holds the lease")
	b.Down["localhost"] = true
	b.expect(b.Job(), "", "cannot tell whether a renewal or rotation")
	b.Down["localhost"], b.Vars["pki_break_lease"] = false, true

	// during acts while a server is being updated.
	during := func(act func()) {
		b.Intercept = func(_, module string, args []byte) ([]byte, error) {
			if module == "node.setadmission" {
				act()
			}
			return args, nil
		}
	}
	during(takeAway)
	b.expect(b.Job(), "labelled a", "has taken the lease")
	job := b.Job()
	delete(b.Vars, "pki_break_lease")
	during(func() {
		if _, err := rotate.CAs(t.Context(), b.Job()); err == nil || !strings.Contains(err.Error(), "pod_security on") {
			t.Errorf("a rotation at the same time: %v", err)
		}
	})
	b.expect(job, "labelled b c migrated", "")
	for _, path := range b.Differences(before) {
		if strings.HasPrefix(path, b.CADir) {
			t.Errorf("%s is not as it was", path)
		}
	}
}

func TestNothingChangesInAClusterThatMayBeAnother(t *testing.T) {
	b := newBed(t, "a,b,c")
	delete(b.Vars, "pod_security_cluster_id")
	for _, state := range []string{"labelled", "migrated", "reverted", "repaired", "ready"} {
		b.Vars["pod_security_state"] = state
		b.expect(b.Job(), "", "set pod_security_cluster_id")
	}
	b.Vars["pod_security_state"] = "planned"
	result, err := run(t.Context(), b.Job(), b.module)
	if err != nil {
		t.Fatal(err)
	}
	sitetest.Warned(t, result, "cannot tell whether the kubeconfig reaches the inventory's cluster")
}

func TestNoCAHostIsNeeded(t *testing.T) {
	b := newBed(t, "a,b,c")
	b.Vars["pki_ca_host"], b.Down["localhost"] = "", true
	b.expect(b.Job(), "labelled a b c migrated", "")
}

func TestTheFirstFailureStopsTheRun(t *testing.T) {
	b := newBed(t, "a,b,c")
	b.HostVars["b"]["pod_security_timeout"] = "1s"
	b.HostVars["b"]["pki_health_command"] = fmt.Sprintf("test ! -e %s/certwright-admission.yaml", b.HostVars["b"]["pki_config_root"])
	b.expect(b.Job(), "labelled a b b", "host b: the API server did not come back")
	b.HostVars["b"]["pki_health_command"] = "exit 0"
	b.expect(b.Job(), "labelled b c migrated", "")
}

// withEtcd gives each server a port that answers as a healthy etcd's health page does.
func (b *bed) withEtcd() *bed {
	b.Site()
	for name, vars := range b.HostVars {
		pair := moduletest.Must(tls.LoadX509KeyPair(b.Path(name, "tls/etcd/server-client.crt"), b.Path(name, "tls/etcd/server-client.key")))
		etcd := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"health": "true"}`) }))
		etcd.TLS, etcd.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
		etcd.StartTLS()
		b.t.Cleanup(etcd.Close)
		vars["pki_endpoints"] = etcd.Listener.Addr().String()
	}
	return b
}

func TestNothingStartsWithoutAServerToSpare(t *testing.T) {
	one, two, three := newBed(t, "a"), newBed(t, "a,b").withEtcd(), newBed(t, "a,b,c").withEtcd()
	one.expect(one.Job(), "", "leave no API server")
	one.Vars["pki_accept_downtime"] = true
	one.expect(one.Job(), "labelled a migrated", "")
	two.expect(two.Job(), "", "cost etcd its quorum")

	three.Down["c"] = true
	three.expect(three.Job("a", "b"), "", "c is unreachable")
	three.Down["c"], three.HostVars["c"]["pki_health_command"] = false, "grep -qw c "+three.log
	three.expect(three.Job("a"), "", "These are not healthy:\n  c: pki_health_command fails")
	for _, vars := range three.HostVars {
		delete(vars, "pki_endpoints") // These ports would outlast a restart.
	}
	three.expect(three.Job(), "labelled c a b migrated", "")
}

func TestRanchersServersAreLeftAlone(t *testing.T) {
	b := newBed(t, "a,b,c")
	b.rancher = true
	b.expect(b.Job(), "migrated", "")
	b.rancher = false
	dir := fmt.Sprintf("%s/config.yaml.d", b.HostVars["b"]["pki_config_root"])
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(dir+"/50-rancher.yaml", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	b.expect(b.Job(), "migrated", "")
}
