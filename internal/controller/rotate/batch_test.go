package rotate_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport"
)

// waves is a transport that notes which hosts restart at the same time.
type waves struct {
	transport.Transport
	mu      sync.Mutex
	running int
	seen    [][]string
	// want is how many each wave should have. Its restarts wait for each other, so that they do overlap.
	want []int
	full chan struct{}
}

func (v *waves) Call(ctx context.Context, host, module string, args []byte) ([]byte, error) {
	if module != "node.restart" {
		return v.Transport.Call(ctx, host, module, args)
	}
	v.mu.Lock()
	if v.running++; v.running == 1 {
		v.seen, v.full = append(v.seen, nil), make(chan struct{})
	}
	last, full := len(v.seen)-1, v.full
	v.seen[last] = append(v.seen[last], host)
	if want := append(v.want, 1)[min(last, len(v.want))]; len(v.seen[last]) == want {
		close(full)
	}
	v.mu.Unlock()
	defer func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.running--
	}()
	select {
	case <-full:
		return v.Transport.Call(ctx, host, module, args)
	case <-time.After(time.Minute):
		return nil, errors.New("the rest of its batch never came")
	}
}

// inWaves returns an operation that must restart just these hosts together, in this order.
func (w *world) inWaves(op site.Operation, want ...string) site.Operation {
	return func(ctx context.Context, job *site.Job) (*site.Result, error) {
		v := &waves{Transport: job.Transport}
		for _, wave := range want {
			v.want = append(v.want, len(strings.Fields(wave)))
		}
		job.Transport = v
		result, err := op(ctx, job)
		var got []string
		for _, wave := range v.seen {
			got = append(got, strings.Join(slices.Sorted(slices.Values(wave)), " "))
		}
		if !slices.Equal(got, want) {
			w.t.Errorf("the restarts were %q, want %q", got, want)
		}
		return result, err
	}
}

// batchWorld has members and API servers that are also workers.
func batchWorld(t *testing.T) *world {
	w := newWorld(t, "kubeadm", "control_plane:a,b", "etcd:e,f,g", "workers:m,e,n,a,o")
	w.Site()
	w.serve("kube-apiserver", "pki/apiserver", "pki/ca.crt", "a", "b")
	w.lenient = true // The two kinds of server have different CAs.
	w.serve("etcd", "pki/etcd/peer", "pki/etcd/ca.crt", "e", "f", "g")
	return w
}

func TestABatchHoldsOnlyWorkers(t *testing.T) {
	t.Parallel()
	w := batchWorld(t)
	w.ok(w.inWaves(rotate.Renew, "e", "f", "g", "a", "b", "m n", "o"), vars{"pki_force": true, "pki_restart": "always", "pki_restart_batch": 2})
	w.set(vars{"pki_rotation_pause_after": "trust"})
	w.ok(w.inWaves(rotate.CAs, "e", "f", "g", "a", "b", "m n o"), vars{"pki_restart_batch": 100}, "Paused")

	// Only kubelets are due, but the user's command may take the server beside one along.
	spoil := func(hosts ...string) {
		for _, host := range hosts {
			w.Write(host, "kubelet.conf", nil)
		}
	}
	spoil("a", "b", "e", "m", "n", "o")
	w.ok(w.inWaves(rotate.Renew, "a", "b", "e", "m n o"), vars{"pki_restart_batch": 100})

	_ = w.servers[3].http.Close()
	spoil("e", "m", "n")
	w.fails(w.inWaves(rotate.Renew, "m n"), vars{"pki_restart_batch": 100}, "restarting etcd on e would cost etcd its quorum")
}

func TestAFailureInABatchStopsTheNext(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "kubeadm", "control_plane:a", "workers:m,n,o,p")
	w.Site()
	before := map[string][]byte{}
	for host := range w.HostVars {
		before[host] = w.Read(host, "kubelet.conf")
	}
	w.HostVars["n"]["pki_restart_command"] = w.command("kubelet", func(string) error {
		if !bytes.Equal(w.Read("n", "kubelet.conf"), before["n"]) {
			return errors.New("it does not start")
		}
		return nil
	})
	_, err := w.try(rotate.Renew, vars{"pki_force": true, "pki_restart_batch": 2}, "m", "n", "o", "p")
	if err == nil {
		t.Fatal("the run succeeded")
	}
	w.has(err.Error(), "the run stops at n", "has its old files back, and runs with them")
	w.restarted("m kubelet")
	for host, old := range before {
		if bytes.Equal(old, w.Read(host, "kubelet.conf")) == (host == "m") {
			t.Errorf("%s has the wrong kubelet.conf", host)
		}
	}
}

func TestARestartThatFallsDueLateNeedsAServerToSpare(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "kubeadm", "control_plane:a")
	w.set(vars{"pki_external_etcd": true})
	w.Site()
	w.serve("kube-apiserver", "pki/apiserver", "pki/ca.crt", "a")
	w.Write("a", "kubelet.conf", nil)
	// The first hold comes before the agenda, and the second before the kubelet's turn.
	holds := 0
	w.Intercept = func(_, _ string, args []byte) ([]byte, error) {
		if bytes.Contains(args, []byte(`"action":"hold"`)) {
			if holds++; holds == 2 {
				w.Write("a", "pki/front-proxy-client.crt", nil)
			}
		}
		return args, nil
	}
	w.fails(rotate.Renew, nil, "would leave no API server")
	w.restarted()
}
