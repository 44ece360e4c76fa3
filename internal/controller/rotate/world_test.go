package rotate_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
)

type vars = sitetest.Vars

func must[T any](v T, err error) T { return moduletest.Must(v, err) }

// A world is a cluster in one process whose servers are stand-ins. Like the real ones, they
// read their leaf at each handshake and all else only when they start.
type world struct {
	*sitetest.Cluster
	t *testing.T

	mu      sync.Mutex
	servers []*server
	// restarts lists "host services" for each time that a restart command ran.
	restarts []string
	// api answers for the API servers, except about health.
	api func(*server, *http.Request) any
	// lenient is set where servers are expected not to trust each other.
	lenient bool
}

type server struct {
	host, service, address, leaf, trust string
	http                                *http.Server
	roots                               *x509.CertPool
	encryption                          string
	// broken says whether it fails its health check when it has started with these files.
	broken       func() bool
	sick, unseen bool
	// mute is set if it has no health page.
	mute bool
	// kept is served in place of the files, until the next start.
	kept atomic.Pointer[tls.Certificate]
}

func (s *server) keep(pair tls.Certificate) { s.kept.Store(&pair) }

func newWorld(t *testing.T, layout string, groups ...string) *world {
	w := &world{Cluster: sitetest.New(t, t.TempDir(), layout, groups...), t: t}
	// No listener is looked for but those that the test opens.
	w.set(vars{"pki_key_type": "ecdsa-p256", "pki_ca_key_type": "ecdsa-p256", "pki_endpoints": []any{}, "pki_restart_timeout": "20s"})
	closed := must(net.Listen("tcp", loopback()))
	w.set(vars{"pki_api_endpoint": closed.Addr().String()})
	_ = closed.Close()
	for host := range w.HostVars {
		w.HostVars[host]["pki_restart_command"] = w.command("$PKI_SERVICES", func(services string) error { return w.restart(host, services) })
	}
	return w
}

// loopback is an address of the test's own, so that a port stays free while its server restarts.
func loopback() string {
	return fmt.Sprintf("127.%d.%d.%d:0", 2+rand.IntN(250), rand.IntN(256), 1+rand.IntN(250))
}

func etcdWorld(t *testing.T) *world {
	w := newWorld(t, "etcd", "etcd:a,b,c", "etcd_clients:app")
	delete(w.HostVars["app"], "pki_restart_command")
	w.set(vars{"pki_accept_dependents": "client"})
	w.Site()
	w.serve("etcd", "peer", "ca.crt", "a", "b", "c")
	return w
}

func kubeadmWorld(t *testing.T) *world {
	w := newWorld(t, "kubeadm", "control_plane:a,b", "workers:n")
	w.set(vars{"pki_external_etcd": true, "pki_encrypt_secrets": true})
	w.Site()
	w.serve("kube-apiserver", "pki/apiserver", "pki/ca.crt", "a", "b")
	return w
}

func (w *world) set(v vars) {
	for name, value := range v {
		if w.Vars[name] = value; value == nil {
			delete(w.Vars, name)
		}
	}
}

// command returns a shell command that has this process act on some words.
func (w *world) command(words string, act func(string) error) string {
	dir := w.t.TempDir()
	ask, answer := filepath.Join(dir, "ask"), filepath.Join(dir, "answer")
	if err := errors.Join(syscall.Mkfifo(ask, 0o600), syscall.Mkfifo(answer, 0o600)); err != nil {
		w.t.Fatal(err)
	}
	asked, answered := must(os.OpenFile(ask, os.O_RDWR, 0)), must(os.OpenFile(answer, os.O_RDWR, 0))
	w.t.Cleanup(func() { _, _ = asked.Close(), answered.Close() })
	go func() {
		for line := make([]byte, 4096); ; {
			n, err := asked.Read(line)
			if err != nil {
				return
			}
			w.mu.Lock()
			err = act(strings.TrimSpace(string(line[:n])))
			w.mu.Unlock()
			fmt.Fprintln(answered, err)
		}
	}()
	return fmt.Sprintf(`echo "%s" > '%s'; read -r verdict < '%s'; echo "$verdict"; [ "$verdict" = '<nil>' ]`, words, ask, answer)
}

func (w *world) serve(service, leaf, trust string, hosts ...string) {
	for _, host := range hosts {
		s := &server{host: host, service: service, leaf: leaf, trust: trust, address: loopback()}
		w.start(s)
		s.unseen = false
		w.t.Cleanup(func() { _ = s.http.Close() })
		w.servers, w.HostVars[host]["pki_endpoints"] = append(w.servers, s), s.address
	}
}

func (w *world) start(s *server) {
	s.roots, s.sick, s.unseen = x509.NewCertPool(), s.broken != nil && s.broken(), true
	s.kept.Store(nil)
	s.roots.AppendCertsFromPEM(w.Read(s.host, s.trust))
	encryption, _ := os.ReadFile(w.Path(s.host, "pki/encryption-config.yaml"))
	s.encryption = string(encryption)
	listener, err := net.Listen("tcp", s.address)
	// Another test's child holds the old socket from its fork until its exec.
	for end := time.Now().Add(10 * time.Second); err != nil && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		listener, err = net.Listen("tcp", s.address)
	}
	listener = must(listener, err)
	s.address = listener.Addr().String()
	s.http = &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		var answer any = struct{}{}
		switch {
		case !s.mute && (r.URL.Path == "/health" || r.URL.Path == "/readyz"):
			if s.unseen = false; s.sick {
				answer = http.StatusServiceUnavailable
			}
		case w.api != nil:
			answer = w.api(s, r)
		case s.service != "etcd" && !strings.HasPrefix(r.URL.Path, "/api/"):
			answer = http.StatusNotFound
		}
		if code, ok := answer.(int); ok {
			out.WriteHeader(code)
		}
		_ = json.NewEncoder(out).Encode(answer)
	})}
	config := &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: s.roots, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if pair := s.kept.Load(); pair != nil {
			return pair, nil
		}
		pair, err := tls.LoadX509KeyPair(w.Path(s.host, s.leaf+".crt"), w.Path(s.host, s.leaf+".key"))
		return &pair, err
	}}
	go func(server *http.Server) { _ = server.Serve(tls.NewListener(listener, config)) }(s.http)
}

func (w *world) restart(host, services string) error {
	w.restarts = append(w.restarts, host+" "+services)
	for _, s := range w.servers {
		if s.unseen && s.host != host && !w.lenient {
			w.t.Errorf("%s restarts before %s was seen to be healthy", host, s.host)
		}
		if s.host == host && slices.Contains(strings.Fields(services), s.service) {
			_ = s.http.Close()
			w.start(s)
		}
	}
	w.trusting()
	return nil
}

// trusting fails unless each server, as it runs, accepts each other's leaf without any help from a cross-signature.
func (w *world) trusting() {
	for _, s := range w.servers {
		for _, other := range w.servers {
			_, err := w.certs(other.host, other.leaf+".crt")[0].Verify(x509.VerifyOptions{Roots: s.roots})
			if err != nil && !w.lenient {
				w.t.Errorf("%s does not accept %s: %v", s.host, other.host, err)
			}
		}
	}
}

func (w *world) certs(host, rel string) []*x509.Certificate {
	return must(pki.ParseCerts(w.Read(host, rel)))
}

// try runs an operation with extra variables.
func (w *world) try(op site.Operation, extra vars, limit ...string) (*site.Result, error) {
	w.set(extra)
	job := w.Job(limit...)
	job.Check = extra["check"] == true
	for name := range extra {
		delete(w.Vars, name)
	}
	w.mu.Lock()
	w.restarts = nil
	w.mu.Unlock()
	result, err := sitetest.Try(hurried(op), job)
	if strings.Contains(string(w.Output), "PRIVATE KEY") {
		w.t.Error("a module printed a key")
	}
	return result, err
}

func (w *world) ok(op site.Operation, extra vars, texts ...string) *site.Result {
	w.t.Helper()
	result, err := w.try(op, extra)
	if err != nil {
		w.t.Fatal(err)
	}
	w.has(strings.Join(append(result.Report, result.Warnings...), "\n"), texts...)
	return result
}

func (w *world) fails(op site.Operation, extra vars, texts ...string) {
	w.t.Helper()
	_, err := w.try(op, extra)
	if err == nil {
		w.t.Fatalf("the run succeeded; want an error with %q", texts)
	}
	w.has(err.Error(), texts...)
}

// refuses is fails for a run that must leave everything as it was.
func (w *world) refuses(op site.Operation, extra vars, texts ...string) {
	w.t.Helper()
	before := w.Snapshot()
	if w.fails(op, extra, texts...); len(w.Differences(before))+len(w.restarts) > 0 {
		w.t.Fatalf("a refused run touched %q and restarted %q", w.Differences(before), w.restarts)
	}
}

func (w *world) has(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func (w *world) restarted(want ...string) {
	w.t.Helper()
	if !slices.Equal(w.restarts, want) {
		w.t.Fatalf("the restarts were %q, want %q", w.restarts, want)
	}
}

func (w *world) phase(subject cadir.Subject) cadir.Phase {
	var state cadir.State
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(w.CADir, cadir.StateFile))), &state); err != nil || state.Rotations[subject] == nil {
		return ""
	}
	return state.Rotations[subject].Phase
}

// writes reports whether a call may change anything. Losing any other is like stopping after the last that did.
func writes(module string, args []byte) bool {
	has := func(text string) bool { return strings.Contains(string(args), text) }
	switch module {
	case "node.survey":
		return has(`"stage":true`)
	case "ca.step":
		return !has(`"action":"hold"`)
	}
	return !slices.Contains([]string{"ca.describe", "node.health", "node.finddependents", "node.oldpods", "node.siblings", "node.tokens", "node.staletokens"}, module)
}

// interrupt runs an operation whose controller dies in place of the nth call that writes, and reports whether it came to that.
func (w *world) interrupt(op site.Operation, extra vars, n int) bool {
	var mu sync.Mutex
	// To begin a rotation that is under way only reads it.
	resumes := w.phase(cadir.CAs)+w.phase(cadir.ServiceAccount)+w.phase(cadir.Encryption) != ""
	w.Intercept = func(host, module string, args []byte) ([]byte, error) {
		mu.Lock()
		defer mu.Unlock()
		if writes(module, args) && (!resumes || !strings.Contains(string(args), `"action":"begin"`)) {
			n--
		}
		if n < 0 {
			return nil, &transport.UnreachableError{Host: host, Err: errors.New("the controller has died")}
		}
		return args, nil
	}
	_, err := w.try(op, extra)
	if w.Intercept = nil; n >= 0 && err != nil {
		w.t.Fatal(err)
	}
	return n < 0
}

// crawl gets a rotation to its end with runs that die ever later, starting over whenever
// one has got further, so that it is stopped at every write and resumed from there.
func (w *world) crawl(op site.Operation, extra vars, subject cadir.Subject, between func()) (interruptions int) {
	begun, after := false, w.Snapshot()
	for n := 1; ; interruptions++ {
		w.interrupt(op, extra, n)
		w.trusting()
		between()
		if w.phase(subject) == "" && begun {
			w.t.Logf("%d interruptions", interruptions)
			return interruptions
		}
		begun = begun || w.phase(subject) != ""
		before := after
		after = w.Snapshot()
		for _, files := range []map[string]string{before, after} {
			maps.DeleteFunc(files, func(path, _ string) bool {
				return strings.HasPrefix(path, w.CADir) && !strings.HasSuffix(path, cadir.StateFile)
			})
		}
		if n++; !maps.Equal(before, after) || len(w.restarts) > 0 {
			n = 1
		}
		if interruptions > 400 {
			w.t.Fatalf("the rotation is stuck in its phase %s", w.phase(subject))
		}
	}
}
