// Package nodes runs whole Kubernetes nodes on this machine, each with systemd, sshd, containerd
// and a kubelet, behind a load balancer.
//
// All of them run as one ordinary user in a user namespace, on a network with no way out, and keep
// their files in memory. They end with the process that booted them, however that ends.
package nodes

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/certwright/certwright/test/lab"
)

// Endpoint is the load balancer in front of cp1, cp2 and cp3. Only nodes know the name.
const Endpoint = "api.lab.test:6443"

// A Cluster is a set of nodes. The programs that its Lab runs are on the nodes' network, as a controller is.
type Cluster struct {
	*lab.Lab
	Nodes []*Node

	t        lab.TB
	supplies *supplies
	pid      int
	login    *ssh.ClientConfig
}

// A Node is one machine. Its user admin may use sudo. It has no Python.
type Node struct {
	Name, Address string

	cluster *Cluster
}

var (
	nodeName = regexp.MustCompile(`^(cp|w|etcd)([1-3])$`)
	tens     = map[string]string{"cp": "1", "w": "2", "etcd": "3"}
	groups   = map[string]string{"cp": "control_plane", "w": "workers", "etcd": "etcd"}
)

// Boot starts nodes on which kubeadm has not run yet. The names say what they are for:
// cp1 to cp3, w1 to w3, and etcd1 to etcd3.
func Boot(t lab.TB, names ...string) *Cluster {
	t.Helper()
	l := lab.New(t)
	l.RunLimit = 20 * time.Minute
	c := &Cluster{Lab: l, t: t, supplies: prepare(t, l)}
	c.startNetwork()
	c.Add(names...)
	return c
}

// With returns the same cluster, reporting failures to a subtest.
func (c *Cluster) With(t lab.TB) *Cluster {
	sub := *c
	sub.t, sub.Lab, sub.Nodes = t, c.Lab.With(t), nil
	for _, n := range c.Nodes {
		sub.Nodes = append(sub.Nodes, &Node{Name: n.Name, Address: n.Address, cluster: &sub})
	}
	return &sub
}

func (c *Cluster) startNetwork() {
	s, dir := c.supplies, c.Path("nodes")
	check(c.t, os.MkdirAll(dir+"/roots", 0o755))
	check(c.t, os.MkdirAll(dir+"/images", 0o755))
	s.compile("test/nodes/agent", dir+"/agent")
	s.writeImage(dir+"/images/pause.tar", "pause:1", image{"/pause": dir + "/agent"}, "/pause", "pause")
	s.writeImage(dir+"/images/caller.tar", "caller:1", image{"/caller": dir + "/agent"}, "/caller", "call")
	check(c.t, os.WriteFile(dir+"/authorized_keys", []byte(c.ReadFile(c.ClientKey+".pub")), 0o644))
	c.trustNodes()

	keeper := c.Command(dir+"/agent", "keep", dir, strconv.Itoa(s.uid))
	keeper.Args = append(keeper.Args, s.isolated(dir+"/agent", "network", dir, s.system, s.programs).Args...)
	// The keeper must survive this process, to clean up after it.
	keeper.Stderr, keeper.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setsid: true}
	lifeline, err := keeper.StdinPipe()
	check(c.t, err)
	out, err := keeper.StdoutPipe()
	check(c.t, err)
	check(c.t, keeper.Start())
	c.t.Cleanup(func() {
		c.CloseConnections()
		lifeline.Close()
		_ = keeper.Wait() // It prints its own errors.
	})
	if _, err := fmt.Fscan(out, &c.pid); err != nil {
		c.t.Fatalf("nodes: the network did not start")
	}
	c.Enter = []string{c.Tool("nsenter"), "--target", strconv.Itoa(c.pid), "--net"}
	if os.Geteuid() != 0 {
		c.Enter = append(c.Enter, "--user", "--preserve-credentials")
	}
}

func (c *Cluster) trustNodes() {
	key, err := ssh.ParsePrivateKey([]byte(c.ReadFile(c.ClientKey)))
	check(c.t, err)
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(c.ReadFile(c.supplies.system + "/etc/ssh/ssh_host_ed25519_key.pub")))
	check(c.t, err)
	c.WriteFile(c.KnownHosts, knownhosts.Line([]string{"10.77.0.*"}, hostKey)+"\n")
	c.login = &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)},
		HostKeyCallback: ssh.FixedHostKey(hostKey), HostKeyAlgorithms: []string{hostKey.Type()},
	}
}

// ask sends one request to the lab's process 1.
func (c *Cluster) ask(words ...string) (net.Conn, error) {
	conn, err := net.Dial("unix", c.Path("nodes/socket"))
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(conn, strings.Join(words, " "))
	first := make([]byte, 1)
	if _, err = io.ReadFull(conn, first); err == nil && first[0] == '\n' {
		return conn, nil
	}
	defer conn.Close()
	rest, _ := bufio.NewReader(conn).ReadString('\n')
	return nil, errors.Join(err, errors.New(strings.TrimSpace(string(first)+rest)))
}

// Dial connects to an address on the nodes' network.
func (c *Cluster) Dial(_ context.Context, _, address string) (net.Conn, error) {
	return c.ask("dial", strings.Replace(address, "api.lab.test", "10.77.0.1", 1))
}

// Add boots more nodes.
func (c *Cluster) Add(names ...string) []*Node {
	c.t.Helper()
	var added []*Node
	for _, name := range names {
		parts := nodeName.FindStringSubmatch(name)
		if parts == nil {
			c.t.Fatalf("nodes: a node is called cp1 to cp3, w1 to w3 or etcd1 to etcd3, not %q", name)
		}
		n := &Node{Name: name, Address: "10.77.0." + tens[parts[1]] + parts[2], cluster: c}
		n.power("boot")
		added = append(added, n)
	}
	c.Nodes = append(c.Nodes, added...)
	errs := make([]error, len(added))
	var imports sync.WaitGroup
	for i, n := range added {
		n.awaitBoot()
		images := map[string]string{"control_plane": "*/*", "workers": "{lab/*,kubernetes/kube-proxy}"}[n.group()]
		if images != "" {
			imports.Go(func() {
				_, errs[i] = n.Try("for image in /opt/images/" + images + ".tar; do ctr -n k8s.io images import $image; done")
			})
		}
	}
	imports.Wait()
	check(c.t, errors.Join(errs...))
	return added
}

// Node returns the node of that name.
func (c *Cluster) Node(name string) *Node {
	c.t.Helper()
	for _, n := range c.Nodes {
		if n.Name == name {
			return n
		}
	}
	c.t.Fatalf("nodes: there is no %s", name)
	return nil
}

// Group returns the nodes of an inventory group: control_plane, workers or etcd.
func (c *Cluster) Group(name string) (members []*Node) {
	for _, n := range c.Nodes {
		if n.group() == name {
			members = append(members, n)
		}
	}
	return members
}

// Inventory writes an inventory of all nodes, with the CAs on cp1, and returns its path.
// vars add to its variables, and a nil removes one.
func (c *Cluster) Inventory(vars lab.Vars) string {
	c.t.Helper()
	all := lab.Vars{
		"ansible_user": "admin", "ansible_become": true, "ansible_ssh_private_key_file": c.ClientKey,
		"ansible_ssh_common_args": "-o UserKnownHostsFile=" + c.KnownHosts + " -o IdentitiesOnly=yes",
		"pki_layout":              "kubeadm", "pki_ca_host": "cp1", "pki_ca_dir": nil, "pki_api_endpoint": "https://" + Endpoint,
	}
	maps.Copy(all, vars)
	members := lab.Groups{}
	for _, n := range c.Nodes {
		members[n.group()] = append(members[n.group()], &lab.Host{Name: n.Name, Vars: lab.Vars{"ansible_host": n.Address}})
	}
	return c.Lab.Inventory(members, all)
}

func (n *Node) group() string { return groups[nodeName.FindStringSubmatch(n.Name)[1]] }

func (n *Node) power(verb string) {
	conn, err := n.cluster.ask(verb, n.Name, n.Address)
	check(n.cluster.t, err)
	conn.Close()
}

func (n *Node) awaitBoot() {
	n.cluster.Eventually(n.Name+" to boot", func() error {
		_, err := n.Try("ctr version")
		return err
	})
}

// PowerOff ends all of the node's processes at once. Its files stay.
func (n *Node) PowerOff() { n.power("halt") }

// PowerOn boots a node that was powered off.
func (n *Node) PowerOn() {
	n.power("boot")
	n.awaitBoot()
}

// Try runs a bash script as the node's root, stopping at the first error, and returns what it printed.
func (n *Node) Try(script string) (string, error) { return n.feed(script, "") }

func (n *Node) feed(script, input string) (string, error) {
	conn, err := n.cluster.ask("dial", n.Address+":22")
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(n.cluster.RunLimit))
	link, channels, requests, err := ssh.NewClientConn(conn, n.Address+":22", n.cluster.login)
	if err != nil {
		return "", err
	}
	session, err := ssh.NewClient(link, channels, requests).NewSession()
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	session.Stdin, session.Stdout, session.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := session.Run("set -e -o pipefail\n" + script); err != nil {
		return stdout.String(), fmt.Errorf("%s: %.300s: %w\n%s%s", n.Name, script, err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// Run is [Node.Try] for a script that must succeed.
func (n *Node) Run(script string) string {
	n.cluster.t.Helper()
	out, err := n.Try(script)
	check(n.cluster.t, err)
	return out
}

// Write writes a file on the node, with its folders.
func (n *Node) Write(path, content string) {
	n.cluster.t.Helper()
	_, err := n.feed(fmt.Sprintf("mkdir -p %s; cat >%s", lab.Quote(filepath.Dir(path)), lab.Quote(path)), content)
	check(n.cluster.t, err)
}

// File returns where this process can read a file of the node, even while that is off.
func (n *Node) File(path string) string {
	return fmt.Sprintf("/proc/%d/root%s/%s%s", n.cluster.pid, n.cluster.Path("nodes/roots"), n.Name, path)
}

// Read returns the content of a file on the node.
func (n *Node) Read(path string) string {
	n.cluster.t.Helper()
	return n.cluster.ReadFile(n.File(path))
}
