package service

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible/dispatch"
	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// A commanded host has no listener, and commands that note each time that they run.
type commanded struct {
	wire.Context
	t     *testing.T
	dir   string
	check bool
}

func newCommanded(t *testing.T) *commanded {
	h := &commanded{t: t, dir: t.TempDir()}
	h.View, h.Timeout = &plan.View{}, time.Minute
	kubeadm, _ := layout.Get("kubeadm")
	h.Host = kubeadm.Resolve(layout.Host{ID: "a", Name: "a", Roles: layout.Etcd | layout.ControlPlane, Root: h.dir + "/etc/kubernetes", StateDir: h.dir + "/state", Endpoints: []string{}})
	h.RestartCommand = fmt.Sprintf(`echo "restart $PKI_SERVICES" >> '%s/log'`, h.dir)
	h.HealthCommand = fmt.Sprintf(`echo health >> '%s/log'`, h.dir)
	return h
}

func send[A any](h *commanded, message wire.ServiceMessage[A]) (*wire.Reply[A], error) {
	m := wire.InContext[wire.ServiceMessage[A], A]{Context: h.Context, Message: message}
	request := mt.Must(json.Marshal(wire.Request[any]{Message: m, Check: h.check}))
	response, _ := dispatch.Table{Messages: Handlers}.Run(h.t.Context(), wire.Name(m), request)
	return wire.Decode[*wire.Reply[A]](wire.Name(m), response)
}

// expect sends a message. It checks the error, and then the commands that ran and the reply's lists.
func expect[A any](h *commanded, message wire.ServiceMessage[A], failure, want string) {
	h.t.Helper()
	log := mt.Write(h.t, h.dir+"/log", nil)
	reply, err := send(h, message)
	if (err == nil) != (failure == "") || !strings.Contains(fmt.Sprint(err), failure) {
		h.t.Fatalf("got the error %v, want %q", err, failure)
	}
	ran := strings.ReplaceAll(string(mt.Must(os.ReadFile(log))), "\n", "; ")
	if got := fmt.Sprintf("%srestarted %v, pending %v", ran, reply.Restarted, reply.Pending); got != want {
		h.t.Fatalf("\n got %s\nwant %s", got, want)
	}
}

var etcdAlone = wire.Restart{Services: []string{"etcd"}}

func TestLaterServicesStayOnRecordAndHealthIsAskedLast(t *testing.T) {
	h := newCommanded(t)
	expect(h, wire.Restart{Services: []string{"etcd"}, Later: []string{"kube-apiserver"}}, "", "restart etcd; restarted [etcd], pending [kube-apiserver]")
	expect(h, wire.Restart{Services: []string{"kube-apiserver"}}, "", "restart kube-apiserver; health; restarted [kube-apiserver], pending []")
}

func TestAStartStaysOnRecordUntilItIsAwaited(t *testing.T) {
	h := newCommanded(t)
	expect(h, wire.Restart{Services: []string{"etcd"}, StartOnly: true}, "", "restart etcd; restarted [etcd], pending [etcd]")
	expect(h, wire.Restart{AwaitOnly: true, Services: []string{"etcd"}}, "", "health; restarted [], pending []")
}

func TestARestartThatFailsStaysOnRecord(t *testing.T) {
	h := newCommanded(t)
	h.HealthCommand, h.Timeout = "false", time.Millisecond
	expect(h, etcdAlone, "etcd did not come back", "restart etcd; restarted [etcd], pending [etcd]")

	h = newCommanded(t)
	h.RestartCommand = "echo no such unit; exit 5"
	expect(h, etcdAlone, "no such unit", "restarted [], pending [etcd]")
}

func TestOnlyALesserServiceMayBeAbsent(t *testing.T) {
	h := newCommanded(t)
	h.RestartCommand = ""
	t.Setenv("PATH", h.dir) // There is no systemctl.
	expect(h, wire.Restart{Services: []string{"kube-scheduler"}}, "", "restarted [], pending []")
	expect(h, etcdAlone, "set pki_restart_command", "restarted [], pending [etcd]")
}

func TestCheckModeRestartsAndWritesNothing(t *testing.T) {
	h := newCommanded(t)
	h.check = true
	expect(h, etcdAlone, "", "restarted [], pending []")
	expect(h, wire.Health{}, "", "health; restarted [], pending []")
	if _, err := os.Stat(h.Host.StateDir); err == nil {
		t.Error("the state folder was made")
	}
}

func TestAMessageWithoutAService(t *testing.T) {
	h := newCommanded(t)
	expect(h, wire.Restart{}, "names no service", "restarted [], pending []")
	expect(h, wire.Restart{AwaitOnly: true}, "names no service", "restarted [], pending []")
}
