package certdeploy_test

import (
	"context"
	"crypto/tls"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible"
	. "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/deploy"
	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/modules"
	"github.com/certwright/certwright/modules/certdeploy"
)

var pairs = []string{"peer.crt", "peer.key", "server.crt", "server.key"}

// A world is a CA host and any number of members, all in this process.
type world struct {
	*testing.T
	dir, ca string
	// calls names the messages of the last deployment, and lose is one that never arrives.
	calls    []string
	lose     string
	foreseen []change.Change
	notifies bool
}

func newWorld(t *testing.T) *world {
	dir := t.TempDir()
	return &world{T: t, dir: dir, ca: filepath.Join(dir, "ca")}
}

// Call is the transport. Neither a message nor its answer may hold a key in the clear.
func (w *world) Call(ctx context.Context, _, name string, args []byte) ([]byte, error) {
	if w.calls = append(w.calls, name); name == w.lose {
		return nil, errors.New("the connection was lost")
	}
	out := modules.Call(ctx, name, args)
	// PEM travels as base64, in which its first line starts thus.
	for _, key := range []string{"PRIVATE KEY", "LS0tLS1CRUdJTiBQUklWQVRF", "LS0tLS1CRUdJTiBFQy", "LS0tLS1CRUdJTiBSU0"} {
		if strings.Contains(string(args)+string(out), key) {
			w.Errorf("%s or its answer holds a key", name)
		}
	}
	return out, nil
}

func (w *world) module(name string, args Args) *Result {
	w.Helper()
	all := modules.All()
	return Call(w.T, all[slices.IndexFunc(all, func(m ansible.Module) bool { return m.Name == name })], args)
}

func (w *world) clusterCA(options ...any) *Result {
	w.Helper()
	return w.module("cluster_ca", Args{"path": w.ca, "persistent": true}.With(options...))
}

func (w *world) issue(member string, options ...any) *Result {
	w.Helper()
	return w.module("etcd_cert", Args{"ca_path": w.ca, "name": member}.With(options...)).OK()
}

func (w *world) file(member, name string) string { return filepath.Join(w.dir, member, "pki", name) }

func (w *world) task(member string) *deploy.Task {
	host := &inventory.Host{Name: member, Vars: map[string]any{"pki_state_dir": filepath.Join(w.dir, member, "state"), "pki_root": w.file(member, "")}}
	job := &site.Job{Transport: w, Inventory: &inventory.Inventory{Hosts: map[string]*inventory.Host{member: host}}}
	return &deploy.Task{Job: job, Host: member, Foreseen: w.foreseen, Notifies: w.notifies}
}

// inTask is a test whose context has a task.
type inTask struct {
	*testing.T
	task *deploy.Task
}

func (t inTask) Context() context.Context { return deploy.WithTask(t.T.Context(), t.task) }

func (w *world) deploy(member string, options ...any) *Result {
	w.Helper()
	w.calls = nil
	args := Args{"src": filepath.Join(w.ca, "hosts", member+".tgz"), "ca_host": "ca", "dest": w.file(member, "")}
	return Call(inTask{w.T, w.task(member)}, certdeploy.Module, args.With(options...))
}

// serve is a run of a role for some members.
func (w *world) serve(members ...string) {
	w.Helper()
	for _, member := range members {
		w.issue(member)
		w.deploy(member).OK()
	}
}

func because(reason string, names ...string) (changes []string) {
	for _, name := range names {
		changes = append(changes, name+":"+reason)
	}
	return changes
}

var check = []any{"_ansible_check_mode", true, "_ansible_diff", true}

func TestChangedDescribesTheMember(t *testing.T) {
	w := newWorld(t)
	fresh := because("missing", append([]string{"ca.crt"}, pairs...)...)
	Untouched(t, w.dir, func() {
		w.deploy("a").Fails("there is no", "a.tgz")
		w.deploy("a", check...).Warns("there is no")
		w.foreseen = w.issue("a", check...).Changes
		w.deploy("a", check...).Did(fresh...)
		w.foreseen = nil
	})
	w.clusterCA().OK()
	w.issue("a")
	Untouched(t, w.dir, func() {
		if r := w.deploy("a", check...).Did(fresh...); !strings.Contains(r.Text, "CN=a") {
			t.Errorf("the diff does not describe the certificates: %s", r.Text)
		}
	})
	w.deploy("a", "_ansible_diff", true).Did(fresh...)
	Untouched(t, w.dir, func() { w.deploy("a").Did() })
	if len(w.calls) != 2 {
		t.Errorf("a run with no change makes the calls %q, want one to each host", w.calls)
	}

	Must(0, os.RemoveAll(filepath.Join(w.dir, "a")))
	w.deploy("a").Did(fresh...)
	Write(t, w.file("a", "peer.key"), []byte("torn"))
	w.deploy("a").Did("peer.key:content")
	w.deploy("a", "mode", "0640").Did("peer.key:mode", "server.key:mode", "pki:mode")
	w.deploy("a", "mode", 0o640).Did() // As YAML reads 0640 without quotes.
	for _, name := range pairs {
		if string(Must(os.ReadFile(w.file("a", name)))) != string(Must(os.ReadFile(filepath.Join(w.ca, "hosts/a", name)))) {
			t.Errorf("%s is not the CA host's", name)
		}
	}
}

func TestInterruptedRunIsReportedOnce(t *testing.T) {
	for _, stop := range []string{"record", "switch"} {
		w := newWorld(t)
		w.clusterCA().OK()
		w.serve("a")
		w.issue("a", "force", true)
		if w.lose = wire.Name(wire.Record{}); stop == "switch" {
			disk.Fault = func(op, path string) error {
				if op == "rename" && path == w.file("a", "server.crt") {
					return errors.New("the power failed")
				}
				return nil
			}
		}
		w.deploy("a").Fails()
		w.lose, disk.Fault = "", nil
		if !w.deploy("a").Warns("interrupted").Changed {
			t.Errorf("after a run that stopped at the %s, no handler would run", stop)
		}
		w.deploy("a").Did()
	}
}

// start runs a program that does nothing, under a name, and returns what ends it.
func start(t *testing.T, name, argument, variable string) (stop func()) {
	cmd := exec.Command("/bin/sh", "-c", "echo; read line", argument)
	cmd.Args[0], cmd.Env = name, []string{variable}
	in, out := Must(cmd.StdinPipe()), Must(cmd.StdoutPipe())
	Must(0, cmd.Start())
	Must(out.Read(make([]byte, 1)))
	stop = func() { _, _ = in.Close(), cmd.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestHandlersThatNeverRanAreNotifiedAgain(t *testing.T) {
	w := newWorld(t)
	w.clusterCA().OK()
	w.serve("a")
	cert := w.file("a", "server.crt")
	for _, c := range []struct {
		program, argument, variable string
		notifies, restarts          bool
		again                       int
	}{
		{"etcd", "--cert-file=" + cert, "A=b", true, false, 3},
		{"etcd", "-", "ETCD_CERT_FILE=" + cert, true, false, 3},
		{"proxy", cert, "A=b", true, false, 1},
		{"etcd", "--cert-file=" + cert, "A=b", true, true, 0},
		{"etcd", "--cert-file=" + cert, "A=b", false, false, 0},
		{"etcd", "--trusted-ca-file=" + w.file("a", "ca.crt"), "A=b", true, false, 0},
	} {
		stop := start(t, c.program, c.argument, c.variable)
		w.notifies = c.notifies
		w.issue("a", "force", true)
		if w.deploy("a").OK(); c.restarts {
			stop()
			stop = start(t, c.program, c.argument, c.variable)
		}
		for run := range 3 {
			if r := w.deploy("a").OK(); r.Changed != (run < c.again) {
				t.Errorf("%+v: run %d gave %s", c, run, r.Text)
			}
		}
		stop()
		w.deploy("a").Did()
	}
}

func TestUnrelatedFilesStay(t *testing.T) {
	w := newWorld(t)
	w.clusterCA().OK()
	w.serve("a", "b")
	question := &wire.Question{CAPath: w.ca, Members: []string{"a"}}
	if err := w.task("a").AllBare(t.Context(), question); err == nil || !strings.Contains(err.Error(), "a: it has "+w.file("a", "ca.crt")) {
		t.Errorf("a member with a CA gives %v", err)
	}
	if question.Members[0] = "c"; w.task("c").AllBare(t.Context(), question) != nil {
		t.Error("a new member holds up the CA")
	}

	Must(0, errors.Join(os.RemoveAll(w.ca), os.Remove(w.file("b", "ca.crt"))))
	Untouched(t, w.dir, func() { w.clusterCA("members", "a").Fails("before the members are asked") })
	w.clusterCA().OK()
	w.issue("a")
	w.issue("b")
	Untouched(t, w.dir, func() {
		w.deploy("a").Fails("ca.crt trusts", "restore its CA directory")
		w.deploy("a", check...).Fails("ca.crt trusts")
		w.deploy("b").Fails("peer.crt is from")
	})
	old := Must(os.ReadFile(w.file("a", "ca.crt")))
	w.deploy("a", "overwrite", true).Warns("is kept as")
	if kept := Must(filepath.Glob(w.file("a", "ca.crt.before-*"))); len(kept) != 1 || string(Must(os.ReadFile(kept[0]))) != string(old) {
		t.Errorf("the copies of the old CA are %q", kept)
	}
}

func TestSecretsAndKubeconfigs(t *testing.T) {
	w := newWorld(t)
	w.clusterCA("layout", "kubeadm", "key_type", "ecdsa-p256").OK()
	secrets := w.module("cluster_secrets", Args{"ca_path": w.ca, "encrypt_secrets": true}).OK().Values["tarball"]
	config := w.module("kubeconfig", Args{
		"ca_path": w.ca, "dest": filepath.Join(w.dir, "scheduler.conf"), "server": "https://api.example", "user": "jo", "key_type": "ecdsa-p256",
	}).OK().Values["tarball"]
	if r := w.deploy("a", "src", secrets, "_ansible_diff", true).Did(because("missing", "sa.key", "sa.pub", "encryption-config.yaml")...); strings.Contains(r.Text, "aescbc") {
		t.Errorf("the result shows the encryption configuration: %s", r.Text)
	}
	if r := w.deploy("a", "src", config, "_ansible_diff", true).Did("scheduler.conf:missing"); strings.Contains(r.Text, "client-key-data") {
		t.Errorf("the result shows the kubeconfig: %s", r.Text)
	}
	w.deploy("a", "src", secrets).Did()
	w.deploy("a", "src", config).Did()

	Write(t, w.file("a", "sa.key"), Must(pki.EncodeKey(Must(pki.GenerateKey(pki.ECDSAP256)))))
	Untouched(t, w.dir, func() { w.deploy("a", "src", secrets).Fails("sa.key holds a key or a secret") })

	// The directory's etcd CA is no successor of its Kubernetes CA.
	w.module("certificate", Args{"ca_path": w.ca, "name": "b", "ca": "kubernetes", "usage": "client", "key_type": "ecdsa-p256"}).OK()
	w.deploy("b").OK()
	w.deploy("b", "src", w.issue("c", "key_type", "ecdsa-p256").Values["tarball"]).Fails("ca.crt trusts")
}

func TestKeyThatStaysOnTheMember(t *testing.T) {
	w := newWorld(t)
	w.clusterCA().OK()
	key := w.file("a", "client.key")
	issue := func(force bool) {
		csr := w.module("certificate_request", Args{"key": key, "force": force}).OK().Values["csr"]
		w.module("certificate", Args{"ca_path": w.ca, "name": "a", "usage": "client", "csr": csr}).OK()
	}
	issue(false)
	w.deploy("a").OK()
	first := Must(os.ReadFile(key))
	issue(true)
	w.deploy("a").Did("client.crt:content", "client.key:content")
	if _, err := tls.LoadX509KeyPair(w.file("a", "client.crt"), key); err != nil || string(Must(os.ReadFile(key))) == string(first) || disk.Exists(key+".new") {
		t.Errorf("the new key has not moved into place: %v", err)
	}
	w.deploy("a").Did()
	Must(0, os.Remove(key))
	w.deploy("a").Fails("its key is neither")
}

func TestBadInput(t *testing.T) {
	w := newWorld(t)
	w.clusterCA().OK()
	w.issue("a")
	Untouched(t, w.dir, func() {
		w.deploy("a", "src", filepath.Join(w.ca, "ca.key")).Fails("is not a tarball")
		w.deploy("a", "src", filepath.Join(w.ca, "hosts/a")).Fails("not a regular file")
		w.deploy("a", "dest", "pki").Fails("not an absolute path")
		w.deploy("a", "ca_path", w.dir).Fails("is no CA directory")
		w.deploy("a", "endpoints", "10.0.0.1").Fails("write host:port")
		w.deploy("a", "owner", "no-such-user").Fails("does not exist")
		w.deploy("a", append(check, "owner", "no-such-user")...).Warns("does not exist")
		w.deploy("a", "mode", "0777").Fails("mode")
	})
}

func TestPlainBinaryModule(t *testing.T) {
	w := newWorld(t)
	w.clusterCA().OK()
	args := Args{"src": w.issue("a").Values["tarball"], "dest": w.file("a", "")}.Check()
	w.module("cert_deploy", args).Did(because("missing", append([]string{"ca.crt"}, pairs...)...)...)
	w.module("cert_deploy", args.With("ca_host", "ca")).Fails("only the collection")
}
