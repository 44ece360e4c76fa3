package lab

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// This file is what a node of a Rancher does when it starts.

var rancherCAs = []string{"client-ca", "server-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca"}

// bootstrapFiles are kept in the datastore (ControlRuntimeBootstrap in pkg/daemons/config/types.go).
func bootstrapFiles() []string {
	files := []string{"tls/service.key", "cred/passwd", "cred/ipsec.psk", "cred/encryption-config.json", "cred/encryption-state.json"}
	for _, ca := range rancherCAs {
		files = append(files, "tls/"+ca+".crt", "tls/"+ca+".key")
	}
	return files
}

// File returns the path of a file in the node's data folder.
func (n *RancherNode) File(rel string) string { return filepath.Join(n.DataDir, rel) }

func (n *RancherNode) read(rel string) []byte {
	data, _ := os.ReadFile(n.File(rel)) // What a start needs fails where it is used.
	return data
}

func (n *RancherNode) write(rel string, data []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(n.File(rel)), 0o700), os.WriteFile(n.File(rel), data, 0o600))
}

func (n *RancherNode) is(option string) bool { return n.options[option] == "true" }

func (n *RancherNode) supervisorPort() string {
	if n.cluster.program == "rke2" {
		return "9345"
	}
	return cmp.Or(n.options["https-listen-port"], "6443")
}

// configure reads the unit's environment, then config.yaml, then its drop-ins by name (pkg/configfilearg/parser.go).
// A token's file beats the token (pkg/cli/server/server.go, pkg/cli/agent/agent.go).
func (n *RancherNode) configure() error {
	program := n.cluster.program
	n.options = map[string]string{}
	environment := map[string]string{"k3s": "/etc/systemd/system/k3s*.service.env", "rke2": "/usr/local/lib/systemd/system/rke2-*.env"}[program]
	files, _ := filepath.Glob(n.FS(environment))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		if _, token, ok := strings.Cut(string(data), strings.ToUpper(program)+"_TOKEN="); ok {
			n.options["token"] = strings.TrimSpace(token)
		}
	}
	config := n.FS("/etc/rancher/" + program + "/config.yaml")
	files, _ = filepath.Glob(config + ".d/*.yaml")
	for _, file := range append([]string{config}, files...) {
		data, _ := os.ReadFile(file)
		if err := yaml.Unmarshal(data, &n.options); err != nil {
			return err
		}
	}
	n.DataDir = cmp.Or(n.options["data-dir"], n.FS("/var/lib/rancher/"+program))
	for _, option := range []string{"token", "agent-token"} {
		if file := n.options[option+"-file"]; file != "" {
			data, err := os.ReadFile(file)
			if n.options[option] = strings.TrimSpace(string(data)); err != nil {
				return err
			}
		}
	}
	return nil
}

// credentials splits a token. A bare one is a password (parseToken in pkg/clientaccess/token.go).
func credentials(token, user string) (string, string) {
	if _, rest, secure := strings.Cut(token, "::"); secure && strings.HasPrefix(token, "K10") {
		user, token, _ = strings.Cut(rest, ":")
	}
	return user, token
}

func (n *RancherNode) passwords() map[string]string {
	passwords := map[string]string{}
	for line := range strings.Lines(string(n.read("server/cred/passwd"))) {
		row := strings.Split(line, ",")
		passwords[row[1]] = row[0]
	}
	return passwords
}

// target is the server that others join: the first that runs.
func (n *RancherNode) target() (*RancherNode, error) {
	i := slices.IndexFunc(n.cluster.Nodes, func(other *RancherNode) bool { return other.listeners != nil })
	if i < 0 {
		return nil, errors.New("no server answers")
	}
	return n.cluster.Nodes[i], nil
}

// prepare is a server's start up to the point where etcd runs.
func (n *RancherNode) prepare() error {
	r := n.cluster
	_, password := credentials(n.options["token"], "server")
	password = cmp.Or(password, n.passwords()["server"])
	// A server without etcd joins anew at each start (shouldBootstrapLoad in pkg/cluster/bootstrap.go).
	// Its own file will do for the hash (WithCACertificate in pkg/clientaccess/token.go).
	if n.is("disable-etcd") && checkHash(n.options["token"], n.read("server/tls/server-ca.crt")) != nil {
		target, err := n.target()
		if err == nil {
			err = checkHash(n.options["token"], target.read("server/tls/server-ca.crt"))
		}
		if err != nil {
			return err
		}
	}
	if r.datastore != nil && password != r.password {
		return errors.New("bootstrap data already found and encrypted with different token") // pkg/cluster/storage.go
	}
	if err := n.reconcile(); err != nil {
		return err
	}

	// Without an agent token, the agents' password becomes the servers' (genUsers in pkg/daemons/control/deps/deps.go).
	_, agents := credentials(n.options["agent-token"], "node")
	if have := n.passwords(); have["server"] != password || have["node"] != cmp.Or(agents, password) {
		rows := fmt.Sprintf("%s,node,node,%s:agent\n%s,server,server,%[2]s:server\n", cmp.Or(agents, password), r.program, password)
		if err := n.write("server/cred/passwd", []byte(rows)); err != nil {
			return err
		}
	}
	if err := errors.Join(n.reissue(), os.MkdirAll(n.File("server/db"), 0o700)); err != nil || r.datastore != nil {
		return err
	}
	r.datastore, r.password = map[string]storedFile{}, password
	for _, rel := range bootstrapFiles() {
		if info, err := os.Stat(n.File("server/" + rel)); err == nil {
			r.datastore[rel] = storedFile{n.read("server/" + rel), info.ModTime()}
		}
	}
	return nil
}

// reconcile is ReconcileBootstrapData in pkg/cluster/bootstrap.go.
func (n *RancherNode) reconcile() error {
	differs := false
	for rel, stored := range n.cluster.datastore {
		if bytes.Equal(n.read("server/"+rel), stored.data) {
			continue
		}
		if info, err := os.Stat(n.File("server/" + rel)); err == nil && info.ModTime().Unix()-stored.time.Unix() >= 3 {
			return fmt.Errorf("%s is newer than the datastore's", rel)
		}
		differs = true
	}
	for rel, stored := range n.cluster.datastore {
		if !differs {
			break
		}
		if err := errors.Join(n.write("server/"+rel, stored.data), os.Chtimes(n.File("server/"+rel), stored.time, stored.time)); err != nil {
			return err
		}
	}
	return nil
}

// reissue replaces each leaf, and its key, that has 120 days or less or does not name the first
// certificate of its CA's file (createClientCertKey in pkg/daemons/control/deps/deps.go).
func (n *RancherNode) reissue() error {
	return fs.WalkDir(os.DirFS(n.File("server/tls")), ".", func(rel string, _ fs.DirEntry, err error) error {
		base, isCert := strings.CutSuffix(rel, ".crt")
		if err != nil || !isCert || slices.Contains(rancherCAs, base) || (base == "etcd/server-client" && n.is("disable-etcd")) {
			return err
		}
		ca := cmp.Or(map[string]string{
			"client-auth-proxy": "request-header-ca", "etcd/client": "etcd/server-ca", "etcd/server-client": "etcd/server-ca", "etcd/peer-server-client": "etcd/peer-ca",
		}[base], map[bool]string{true: "client-ca", false: "server-ca"}[strings.HasPrefix(base, "client-")])
		old := parseCerts(n.read("server/tls/" + rel))[0]
		if time.Until(old.NotAfter) > 120*day && bytes.Equal(old.AuthorityKeyId, parseCerts(n.read("server/tls/" + ca + ".crt"))[0].SubjectKeyId) {
			return nil
		}
		n.note("reissue")
		pair, err := n.sign(ca, old, 365*day)
		return errors.Join(err, n.write("server/tls/"+rel, pair[0]), n.write("server/tls/"+base+".key", pair[1]))
	})
}

func (n *RancherNode) etcdFiles() (sum string) {
	for _, name := range []string{"server-ca.crt", "peer-ca.crt", "server-client.crt", "peer-server-client.crt"} {
		sum += string(n.read("server/tls/etcd/" + name))
	}
	return sum
}

// serve is the rest of a server's start.
func (n *RancherNode) serve() error {
	r := n.cluster
	// The dynamic pair is kept whatever has become of its CA, unless the trigger is there (pkg/cluster/https.go)
	// or it is near its end (checkExpiration in listener.go of rancher/dynamiclistener).
	triggered := os.Remove(n.File("server/tls/dynamic-cert-regenerate")) == nil
	if triggered {
		n.note("trigger")
	}
	if r.serving[0] == nil || triggered || time.Until(parseCerts(r.serving[0])[0].NotAfter) < 120*day {
		like := &x509.Certificate{
			Subject: pkix.Name{CommonName: r.program, Organization: []string{r.program}}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
			DNSNames: []string{"kubernetes", "localhost"},
		}
		var err error
		if r.serving, err = n.sign("server-ca", like, 365*day); err != nil {
			return err
		}
	}
	dynamic := &tls.Config{ClientAuth: tls.RequestClientCert, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		pair, err := tls.X509KeyPair(r.serving[0], r.serving[1])
		return &pair, err
	}}
	if err := errors.Join(n.listen(n.Address+":"+n.supervisorPort(), dynamic), n.serveAPI(dynamic)); err != nil {
		return err
	}
	// Running servers share the pair through its Secret (storage/kubernetes and storage/file of rancher/dynamiclistener).
	secret, err := json.Marshal(map[string]any{"type": "kubernetes.io/tls", "data": map[string][]byte{"tls.crt": r.serving[0], "tls.key": r.serving[1]}})
	for _, other := range r.Nodes {
		if other.listeners != nil {
			err = errors.Join(err, other.write("server/tls/dynamic-cert.json", secret))
		}
	}
	// Each start writes the tokens, with the hash of the CA that it has (printTokens in pkg/server/server.go).
	hash, passwords := hashCA(n.read("server/tls/server-ca.crt")), n.passwords()
	err = errors.Join(err, n.write("server/token", fmt.Appendf(nil, "K10%s::server:%s\n", hash, passwords["server"])))
	if n.options["agent-token"] != "" {
		err = errors.Join(err, n.write("server/agent-token", fmt.Appendf(nil, "K10%s::node:%s\n", hash, passwords["node"])))
	}
	return errors.Join(err, n.fetch(n, 365*day))
}

// serveAPI opens the API server's port. On a server with only etcd, that of k3s belongs to a balancer
// in front of the other servers (pkg/cli/server/server.go). RKE2's is then on loopback, and left out.
func (n *RancherNode) serveAPI(others *tls.Config) error {
	address := n.Address + ":6443"
	if port, _ := strconv.Atoi(n.supervisorPort()); n.cluster.program == "k3s" {
		address = fmt.Sprint("127.0.0.1:", port+1)
	}
	switch {
	case n.is("disable-apiserver") && n.cluster.program == "k3s":
		return n.listen(address, others)
	case n.is("disable-apiserver"):
		return nil
	}
	pair, err := tls.X509KeyPair(n.read("server/tls/serving-kube-apiserver.crt"), n.read("server/tls/serving-kube-apiserver.key"))
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(n.read("server/tls/client-ca.crt"))
	return errors.Join(err, n.listen(address, &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: clients}))
}

// listen serves the API of a cluster that has no objects.
func (n *RancherNode) listen(address string, config *tls.Config) error {
	var listener net.Listener
	// A child that another test starts holds the old socket from its fork until its exec.
	if err := poll(func() (err error) { listener, err = net.Listen("tcp", address); return err }); err != nil {
		return err
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/readyz" && req.URL.Path != "/version" && !strings.HasPrefix(req.URL.Path, "/api") {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, "{}")
	})}
	n.listeners = append(n.listeners, server)
	go func() { _ = server.Serve(tls.NewListener(listener, config)) }()
	return nil
}

// join is an agent's start. The server's CA must have the token's hash, and verify what that server
// serves (getCACerts in pkg/clientaccess/token.go).
func (n *RancherNode) join() error {
	target, err := n.target()
	if err != nil {
		return err
	}
	ca := target.read("server/tls/server-ca.crt")
	if err := errors.Join(checkHash(n.options["token"], ca), verify(n.cluster.serving[0], ca)); err != nil {
		return err
	}
	if user, password := credentials(n.options["token"], "node"); password == "" || target.passwords()[user] != password {
		return errors.New("401 Unauthorized")
	}
	return n.fetch(target, 365*day)
}

// fetch gets the agent's files from a server. Nothing but a start does (get in pkg/agent/config/config.go).
func (n *RancherNode) fetch(from *RancherNode, life time.Duration) error {
	client, err := from.sign("client-ca", &x509.Certificate{
		Subject: pkix.Name{CommonName: "system:node:" + n.Name, Organization: []string{"system:nodes"}}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, life)
	serving, servingErr := from.sign("server-ca", &x509.Certificate{
		Subject: pkix.Name{CommonName: n.Name}, DNSNames: []string{n.Name}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, life)
	n.trust, n.client = from.read("server/tls/server-ca.crt"), client[0]
	for name, data := range map[string][]byte{
		"server-ca.crt": n.trust, "client-ca.crt": from.read("server/tls/client-ca.crt"),
		"client-kubelet.crt": client[0], "client-kubelet.key": client[1], "serving-kubelet.crt": serving[0], "serving-kubelet.key": serving[1],
	} {
		err = errors.Join(err, n.write("agent/"+name, data))
	}
	return errors.Join(err, servingErr)
}

// Age gives the node's agent the certificates that it would have after so long without a start.
func (n *RancherNode) Age(by time.Duration) {
	n.lab.t.Helper()
	n.lab.check(n.locked(func() error { return n.fetch(n.cluster.Nodes[0], 365*day-by) }))
}
