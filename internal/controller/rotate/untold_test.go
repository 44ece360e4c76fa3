package rotate_test

import (
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/rotate"
)

func TestHealthThatCannotBeToldKeepsTheWait(t *testing.T) {
	t.Parallel()
	const wait = 2 * time.Second
	w := newWorld(t, "etcd", "etcd:a,b,c")
	w.Site()
	w.set(vars{"pki_force": true, "pki_restart": "always", "pki_restart_timeout": wait.String()})
	w.lenient, w.api = true, func(*server, *http.Request) any { return http.StatusNotFound }
	var times []time.Time
	for _, host := range []string{"a", "b", "c"} {
		address, _, _ := net.SplitHostPort(loopback())
		s := &server{host: host, service: "etcd", leaf: "server", trust: "ca.crt", address: address + ":2379", mute: true}
		w.start(s)
		t.Cleanup(func() { _ = s.http.Close() })
		w.servers, w.HostVars[host]["pki_endpoints"] = append(w.servers, s), s.address
		w.HostVars[host]["pki_restart_command"] = w.command("$PKI_SERVICES", func(services string) error {
			times = append(times, time.Now())
			return w.restart(host, services)
		})
	}
	_, err := w.try(rotate.Renew, nil)
	w.has(fmt.Sprint(err), "its health cannot be told", "pki_health_command")
	w.restarted()

	w.ok(rotate.Renew, vars{"pki_accept_downtime": true})
	w.restarted("a etcd", "b etcd", "c etcd")
	if times[1].Sub(times[0]) < wait || times[2].Sub(times[1]) < wait {
		t.Fatalf("the members restarted at %v", times)
	}
}
