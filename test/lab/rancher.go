package lab

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Rancher stands in for a cluster of k3s or RKE2, which the lab cannot run. Its etcd is real.
// All else follows their source as far as certwright depends on it. Each behaviour names its file,
// in k3s-io/k3s at v1.35.1-0.20260211145931 unless another repository is named.
type Rancher struct {
	// Version is what the program says of itself.
	Version string
	// Triggers has "certificate rotate-ca" ask its own server for a new dynamic certificate, as
	// newer releases do (pkg/server/handlers/cert.go).
	Triggers bool
	Nodes    []*RancherNode
	Etcd     *Etcd

	lab     *Lab
	program string

	mu sync.Mutex
	// datastore has the bootstrap files, which only the password opens (pkg/cluster/storage.go).
	datastore map[string]storedFile
	password  string
	// serving is the Secret <program>-serving: the dynamic pair, in PEM.
	serving [2][]byte
	// events and faults are for Events.
	events, faults []string
	restarting     int
}

type storedFile struct {
	data []byte
	time time.Time
}

// A RancherNode is a server or an agent.
type RancherNode struct {
	*Host
	// DataDir is where it keeps its files, by its configuration.
	DataDir string

	cluster *Rancher
	server  bool
	// options are those of the last start.
	options map[string]string
	etcd    *EtcdMember
	// pods sums up the files with which RKE2's etcd was started.
	pods      string
	listeners []*http.Server
	// trust and client are the server CA's file and the certificate with which its agent runs.
	trust, client []byte
}

// Rancher prepares hosts to run "k3s" or "rke2", and gives them that program and systemctl. Nothing runs before Start.
func (l *Lab) Rancher(program string, servers, agents []*Host) *Rancher {
	l.t.Helper()
	r := &Rancher{lab: l, program: program, Version: "v1.31.2+" + program + "1"}
	for i, h := range slices.Concat(servers, agents) {
		h.UseLayout(program)
		n := &RancherNode{Host: h, cluster: r, server: i < len(servers)}
		r.Nodes = append(r.Nodes, n)
		if program == "k3s" && n.server {
			// The API server of k3s is on 127.0.0.1, which the lab's hosts share, one port above this.
			n.Configure("10-port", fmt.Sprintf("https-listen-port: %d", l.freePort("127.0.0.1")-1))
		}
		h.Install(program, l.hook(n.command))
		h.Install("systemctl", l.hook(n.systemctl))
		l.t.Cleanup(func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			n.close()
		})
	}
	return r
}

// hook returns a script that has this process answer for it.
func (l *Lab) hook(answer func(args []string) (string, error)) string {
	l.t.Helper()
	dir, err := os.MkdirTemp(l.Dir, "hook")
	l.check(err)
	l.check(syscall.Mkfifo(dir+"/ask", 0o600))
	asked, err := os.OpenFile(dir+"/ask", os.O_RDWR, 0)
	l.check(err)
	l.t.Cleanup(func() { _ = asked.Close() })
	go func() {
		for lines := bufio.NewScanner(asked); lines.Scan(); {
			words := strings.Fields(lines.Text())
			text, err := answer(words[1:])
			if text = fmt.Sprintf("echo %s", Quote(text)); err != nil {
				text = fmt.Sprintf("echo %s >&2; exit 1", Quote(err.Error()))
			}
			// The lab has ended if these fail.
			_ = os.WriteFile(dir+"/next", []byte(text), 0o600)
			_ = os.Rename(dir+"/next", filepath.Join(dir, words[0]))
		}
	}()
	return fmt.Sprintf(`cd %s && echo "$$ $*" >ask && until [ -e $$ ] || [ ! -e ask ]; do sleep 0.05; done && . ./$$`, Quote(dir))
}

// Configure writes a drop-in of the node's configuration.
func (n *RancherNode) Configure(name, content string) {
	n.lab.t.Helper()
	n.lab.WriteFile(n.FS("/etc/rancher/"+n.cluster.program+"/config.yaml.d/"+name+".yaml"), content+"\n")
}

// Start starts all nodes for the first time, the servers with etcd first.
func (r *Rancher) Start() {
	r.lab.t.Helper()
	var configs []EtcdConfig
	var members []*RancherNode
	for _, n := range r.Nodes {
		if r.lab.check(n.locked(n.configure)); n.server && !n.is("disable-etcd") {
			r.lab.check(n.locked(n.prepare))
			c := Node{n.Name, n.Address, r.program, n.DataDir + "/server"}.Etcd()
			// The HTTP pages have a port of their own (listenClientHTTPURLs in pkg/etcd/etcd.go).
			c.Version, c.OnlyGRPC = Etcd36, true
			configs, members = append(configs, c), append(members, n)
		}
	}
	r.Etcd = r.lab.EtcdFrom(configs...)
	for i, n := range members {
		n.etcd, n.pods = r.Etcd.Members[i], n.etcdFiles()
		r.lab.check(n.locked(n.serve))
	}
	for _, n := range r.Nodes {
		if !slices.Contains(members, n) {
			r.lab.check(n.Restart())
		}
	}
	r.Events()
}

func (n *RancherNode) locked(steps ...func() error) error {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	for _, step := range steps {
		if err := step(); err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
	}
	return nil
}

// Events returns what has happened since the last call, such as "server1 start". It fails the test
// if servers were restarted side by side, or a node that ran was cut off.
func (r *Rancher) Events() []string {
	r.lab.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	events, faults := r.events, r.faults
	if r.events, r.faults = nil, nil; len(faults) > 0 {
		r.lab.t.Fatalf("lab: %s\nin the course of %q", strings.Join(faults, "\n"), events)
	}
	return events
}

func (n *RancherNode) note(event string) {
	n.cluster.events = append(n.cluster.events, n.Name+" "+event)
}

// systemctl returns when the program is ready: the units are of the type notify (install.sh, and bundle/lib/systemd in rancher/rke2).
func (n *RancherNode) systemctl(args []string) (string, error) {
	unit := n.cluster.program + map[bool]string{true: "-server", false: "-agent"}[n.server]
	if !slices.Equal(args, []string{"restart", strings.Replace(unit, "k3s-server", "k3s", 1)}) {
		return "", fmt.Errorf("systemctl %s: there is no such unit", args)
	}
	return "", n.Restart()
}

// Restart stops the node and starts it again, and returns why it did not start.
func (n *RancherNode) Restart() error {
	r := n.cluster
	count := func(by int) func() error {
		return func() error {
			if r.restarting += by; r.restarting > 1 && n.server {
				r.faults = append(r.faults, n.Name+" restarts while another node does")
			}
			return nil
		}
	}
	stop := func() error {
		n.note("start")
		n.close()
		return nil
	}
	if !n.server {
		return n.locked(stop, n.configure, n.join, r.connected)
	}
	defer func() { _ = n.locked(count(-1)) }()
	_ = n.locked(count(1), stop)
	// k3s has etcd in its own process. That of RKE2 is a static pod, which is replaced only if the
	// hash of its files has changed (pkg/podtemplate in rancher/rke2).
	if n.etcd != nil && r.program == "k3s" {
		n.etcd.Stop()
	}
	if err := n.locked(n.configure, n.prepare); err != nil {
		return err
	}
	if n.etcd != nil {
		if files := n.etcdFiles(); files != n.pods {
			n.pods = files
			n.etcd.Stop()
		}
		if err := errors.Join(n.etcd.launch(), poll(n.etcd.ready)); err != nil {
			return err
		}
	}
	return n.locked(n.serve, r.connected)
}

// Stop ends the node, with its etcd.
func (n *RancherNode) Stop() {
	_ = n.locked(func() error { n.close(); return nil })
	if n.etcd != nil {
		n.etcd.Stop()
	}
}

func (n *RancherNode) close() {
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
	n.listeners, n.trust = nil, nil
}

// connected notes each running agent that could no longer reach each running server.
func (r *Rancher) connected() error {
	for _, agent := range r.Nodes {
		for _, server := range r.Nodes {
			if agent.trust == nil || server.listeners == nil {
				continue
			}
			if err := errors.Join(verify(r.serving[0], agent.trust), verify(agent.client, server.read("server/tls/client-ca.crt"))); err != nil {
				r.faults = append(r.faults, fmt.Sprintf("%s is cut off from %s: %v", agent.Name, server.Name, err))
			}
		}
	}
	return nil
}

// command is the program's command line.
func (n *RancherNode) command(args []string) (printed string, err error) {
	r := n.cluster
	flags := map[string]string{"--data-dir": n.FS("/var/lib/rancher/" + r.program), "--server": "https://127.0.0.1:" + map[string]string{"k3s": "6443", "rke2": "9345"}[r.program]}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		flags[name] = value
	}
	_, force := flags["--force"]
	switch {
	case args[0] == "--version":
		return fmt.Sprintf("%s version %s (0955fa33)\ngo version go1.22.8", r.program, r.Version), nil // pkg/cli/cmds/root.go
	case len(args) < 2 || args[0] != "certificate" || args[1] != "rotate-ca":
		return "", fmt.Errorf("the stand-in has no command %q", args)
	}
	// It reads no configuration file, and calls the server with the token in the data folder (pkg/cli/cert/cert.go).
	return "certificates saved to datastore", n.locked(func() error {
		if flags["--data-dir"] != n.DataDir || n.listeners == nil || flags["--server"] != "https://127.0.0.1:"+n.supervisorPort() {
			return fmt.Errorf("no server answers at %s for %s", flags["--server"], flags["--data-dir"])
		}
		n.note("rotate-ca")
		return errors.Join(checkHash(string(n.read("server/token")), n.read("server/tls/server-ca.crt")), n.replaceCAs(flags["--path"], force))
	})
}
