package layouts_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/csv"
	"encoding/pem"
	"fmt"
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/test/lab"
)

// k3sRules restates what k3s and RKE2 expect of a server's folder when they start, since neither
// can run in a test: which files, in which form, and what would make them issue one anew.
type k3sRules struct {
	program string
	// legacy is k3s up to v1.21.1.
	legacy bool
	// What the server would be started with.
	serviceIP, domain, localAPI string
	sans                        []string
	encrypts, agentToken        bool
}

type k3sLeaf struct {
	ca, commonName string
	groups         []string
	usage          []x509.ExtKeyUsage
	names          []string
}

func (r k3sRules) cloudController() string {
	if r.legacy {
		return "client-cloud-controller"
	}
	return "client-" + r.program + "-cloud-controller"
}

func (r k3sRules) leaves(h *lab.Host) (leaves map[string]k3sLeaf, bareKeys []string) {
	client, server := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	both, masters := slices.Concat(server, client), []string{"system:masters"}
	loop := []string{"localhost", "127.0.0.1", "::1"}
	node := slices.Concat(r.sans, loop, []string{h.Name, h.Address, r.serviceIP})
	api := slices.Concat(node, []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc." + r.domain})
	bareKeys = []string{"client-kubelet", "serving-kubelet"}
	leaves = map[string]k3sLeaf{
		"client-admin":      {"client-ca", "system:admin", masters, client, nil},
		"client-controller": {"client-ca", "system:kube-controller-manager", nil, client, nil},
		"client-scheduler":  {"client-ca", "system:kube-scheduler", nil, client, nil},
		r.cloudController(): {"client-ca", r.program + "-cloud-controller-manager", nil, client, nil},
		"client-auth-proxy": {"request-header-ca", "system:auth-proxy", nil, client, nil},
		"etcd/client":       {"etcd/server-ca", "etcd-client", nil, client, nil},
	}
	if r.legacy {
		leaves["client-kube-apiserver"] = k3sLeaf{"client-ca", "kube-apiserver", nil, client, nil}
		leaves["client-kube-proxy"] = k3sLeaf{"client-ca", "system:kube-proxy", nil, client, nil}
		leaves["client-k3s-controller"] = k3sLeaf{"client-ca", "system:k3s-controller", nil, client, nil}
	} else {
		api, node = append(api, "kubernetes.default.svc"), append(node, "kine.sock")
		bareKeys = append(bareKeys, "client-kube-proxy", "client-"+r.program+"-controller")
		leaves["client-kube-apiserver"] = k3sLeaf{"client-ca", "system:apiserver", masters, client, nil}
		leaves["client-supervisor"] = k3sLeaf{"client-ca", "system:" + r.program + "-supervisor", masters, client, nil}
		leaves["kube-scheduler/kube-scheduler"] = k3sLeaf{"server-ca", "kube-scheduler", nil, server, loop}
		leaves["kube-controller-manager/kube-controller-manager"] = k3sLeaf{"server-ca", "kube-controller-manager", nil, server, loop}
	}
	leaves["serving-kube-apiserver"] = k3sLeaf{"server-ca", "kube-apiserver", nil, server, api}
	leaves["etcd/server-client"] = k3sLeaf{"etcd/server-ca", "etcd-server", nil, both, node}
	leaves["etcd/peer-server-client"] = k3sLeaf{"etcd/peer-ca", "etcd-peer", nil, both, node}
	return leaves, bareKeys
}

// A k3sFolder is a server's folder under inspection. Every file in it must be asked for.
type k3sFolder struct {
	*cluster
	k3sRules
	host *lab.Host
	tree lab.Tree
	seen []string
}

// check judges every server, and that they have the same bootstrap files.
func (r k3sRules) check(c *cluster) {
	c.t.Helper()
	first := c.Snapshot(c.servers[0].Root)
	for _, h := range c.servers {
		f := &k3sFolder{cluster: c, k3sRules: r, host: h, tree: c.Snapshot(h.Root)}
		f.checkCAs()
		f.checkSecrets()
		for _, name := range f.seen {
			equal(c.t, name+" is the same on all servers", f.tree[name].Content == first[name].Content, true)
		}
		f.checkLeaves()
		f.checkKubeconfigs()
		f.checkTokens()
		sameSet(c.t, "files of "+h.Name, f.tree.Files(), f.seen)
		for name, mode := range map[string]fs.FileMode{"tls": 0o700, "cred": 0o700, "tls/etcd": 0o755} {
			equal(c.t, "mode of "+name, f.tree[name].Mode.Perm(), mode)
		}
	}
}

func (f *k3sFolder) read(name string, mode fs.FileMode) string {
	f.t.Helper()
	f.seen = append(f.seen, name)
	if _, ok := f.tree[name]; !ok {
		f.t.Fatalf("%s lacks %s", f.host.Name, name)
	}
	equal(f.t, "mode of "+name, f.tree[name].Mode, mode)
	return f.tree[name].Content
}

func (f *k3sFolder) matches(name, pattern string) {
	f.t.Helper()
	if !regexp.MustCompile(`\A` + pattern + `\z`).MatchString(f.read(name, 0o600)) {
		f.t.Errorf("%s is not of the form %s", name, pattern)
	}
}

func (f *k3sFolder) key(base string) string {
	f.t.Helper()
	text := f.read("tls/"+base+".key", 0o600)
	block, _ := pem.Decode([]byte(text))
	if block == nil || block.Type != "EC PRIVATE KEY" {
		f.t.Fatalf("%s.key is not a SEC1 key", base)
	}
	key, err := x509.ParseECPrivateKey(block.Bytes)
	must(f.t, err)
	equal(f.t, "curve of "+base, key.Public().(*ecdsa.PublicKey).Params().Name, "P-256")
	return text
}

func (f *k3sFolder) pair(base string) []*x509.Certificate {
	f.t.Helper()
	_, err := tls.X509KeyPair([]byte(f.read("tls/"+base+".crt", 0o644)), []byte(f.key(base)))
	must(f.t, err)
	return f.Certificates(f.host.File("tls/" + base + ".crt"))
}

func (f *k3sFolder) checkCAs() {
	for base, commonName := range map[string]string{
		"client-ca": f.program + "-client-ca", "server-ca": f.program + "-server-ca", "request-header-ca": f.program + "-request-header-ca",
		"etcd/server-ca": "etcd-server-ca", "etcd/peer-ca": "etcd-peer-ca",
	} {
		ca := f.pair(base)[0]
		if !ca.IsCA || len(ca.SubjectKeyId) == 0 || !regexp.MustCompile(`^CN=`+commonName+`@\d{10}$`).MatchString(ca.Subject.String()) {
			f.t.Errorf("%s is not such a CA as %s makes: %s", base, f.program, ca.Subject)
		}
	}
}

func (f *k3sFolder) checkLeaves() {
	leaves, bareKeys := f.leaves(f.host)
	for base, want := range leaves {
		chain, cas := f.pair(base), f.Certificates(f.host.File("tls/"+want.ca+".crt"))
		cert := chain[0]
		// A start reissues the leaf if any of these is off.
		equal(f.t, base+" has over 120 days", time.Until(cert.NotAfter) > 120*24*time.Hour, true)
		equal(f.t, "common name of "+base, cert.Subject.CommonName, want.commonName)
		sameSet(f.t, "groups of "+base, cert.Subject.Organization, want.groups)
		hasAll(f.t, "names of "+base, names(cert), want.names...)
		equal(f.t, base+" names its CA's key", bytes.Equal(cert.AuthorityKeyId, cas[0].SubjectKeyId), true)
		// A start does not look at these, but the cluster would not work without them.
		must(f.t, cert.CheckSignatureFrom(cas[0]))
		equal(f.t, "usages of "+base, fmt.Sprint(slices.Sorted(slices.Values(cert.ExtKeyUsage))), fmt.Sprint(want.usage))
		equal(f.t, base+" has its CA appended", slices.EqualFunc(chain[1:], cas, (*x509.Certificate).Equal), true)
	}
	for _, base := range bareKeys {
		f.key(base)
	}
}

func (f *k3sFolder) checkKubeconfigs() {
	users := map[string]string{
		"admin": "client-admin", "controller": "client-controller", "scheduler": "client-scheduler",
		"api-server": "client-kube-apiserver", "cloud-controller": f.cloudController(),
	}
	if !f.legacy {
		users["supervisor"] = "client-supervisor"
	}
	for name, base := range users {
		var got, want map[string]any
		must(f.t, yaml.Unmarshal([]byte(f.read("cred/"+name+".kubeconfig", 0o600)), &got))
		must(f.t, yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: v1
kind: Config
current-context: Default
clusters: [{name: local, cluster: {server: %q, certificate-authority: %[2]s/server-ca.crt}}]
contexts: [{name: Default, context: {cluster: local, user: user, namespace: default}}]
users: [{name: user, user: {client-certificate: %[2]s/%[3]s.crt, client-key: %[2]s/%[3]s.key}}]
`, f.localAPI, f.host.File("tls"), base), &want))
		if !reflect.DeepEqual(got, want) {
			f.t.Errorf("%s.kubeconfig:\n got %v\nwant %v", name, got, want)
		}
	}
}

func (f *k3sFolder) checkSecrets() {
	block, rest := pem.Decode([]byte(f.read("tls/service.key", 0o600)))
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	must(f.t, err)
	equal(f.t, "service.key is one RSA 2048 key", block.Type == "RSA PRIVATE KEY" && key.N.BitLen() == 2048 && len(rest) == 0, true)
	f.matches("cred/ipsec.psk", `[0-9a-f]{96}\n`)
	f.matches("cred/passwd", `(.+,(server,server,`+f.program+`:server|node,node,`+f.program+`:agent)\n){2}`)
	if !f.encrypts {
		return
	}
	f.matches("cred/encryption-config.json", regexp.QuoteMeta(`{"kind":"EncryptionConfiguration","apiVersion":"apiserver.config.k8s.io/v1",`+
		`"resources":[{"resources":["secrets"],"providers":[{"aescbc":{"keys":[{"name":"aescbckey","secret":"`)+
		`[A-Za-z0-9+/]{43}=`+regexp.QuoteMeta(`"}]}},{"identity":{}}]}]}`))
	if !f.legacy {
		f.matches("cred/encryption-state.json", fmt.Sprintf("start-%x", sha256.Sum256([]byte(f.tree["cred/encryption-config.json"].Content))))
	}
}

func (f *k3sFolder) checkTokens() {
	passwords := f.passwords(f.host)
	// A token pins the file's bytes or, if the file holds a chain, its root.
	pinned := []byte(f.tree["tls/server-ca.crt"].Content)
	if chain := f.Certificates(f.host.File("tls/server-ca.crt")); len(chain) > 1 {
		pinned = chain[len(chain)-1].Raw
	}
	prefix := fmt.Sprintf("K10%x::", sha256.Sum256(pinned))
	equal(f.t, "token", f.read("token", 0o600), prefix+"server:"+passwords["server"]+"\n")
	equal(f.t, "node-token links to", f.read("node-token", fs.ModeSymlink|0o777), "token")
	agentToken := prefix + "node:" + passwords["node"] + "\n"
	if f.agentToken {
		equal(f.t, "agent-token", f.read("agent-token", 0o600), agentToken)
		equal(f.t, "the server's agent-token-file", f.configured(f.host, "agent-token-file"), agentToken)
	} else {
		equal(f.t, "agent-token links to", f.read("agent-token", fs.ModeSymlink|0o777), "token")
		// Otherwise a start would rewrite passwd.
		equal(f.t, "the node password", passwords["node"], passwords["server"])
	}
	equal(f.t, "the server's token-file", f.configured(f.host, "token-file"), f.tree["token"].Content)
	if f.encrypts && f.program == "k3s" {
		equal(f.t, "k3s is told to encrypt", strings.Contains(f.ReadFile(f.host.FS("/etc/rancher/k3s/config.yaml.d/50-certwright.yaml")), "\nsecrets-encryption: true\n"), true)
	}
	for _, agent := range f.workers {
		equal(f.t, "the agent's token-file", f.configured(agent, "token-file"), agentToken)
		files := f.Snapshot(agent.FS("/"))
		equal(f.t, "files on an agent", len(files.Files()), 2)
		for _, name := range files.Files() {
			equal(f.t, "mode of the agent's "+name, files[name].Mode, 0o600)
		}
	}
}

// configured returns the content of the file that an option in the host's config.yaml.d names.
func (f *k3sFolder) configured(h *lab.Host, option string) string {
	f.t.Helper()
	options := map[string]string{}
	dropIns := f.Snapshot(h.FS("/etc/rancher/" + f.program + "/config.yaml.d"))
	for _, name := range dropIns.Files() {
		must(f.t, yaml.Unmarshal([]byte(dropIns[name].Content), &options))
	}
	if options[option] == "" {
		f.t.Fatalf("%s is not configured with %s", h.Name, option)
	}
	return f.ReadFile(options[option])
}

// passwords returns each user's password from cred/passwd.
func (c *cluster) passwords(h *lab.Host) map[string]string {
	c.t.Helper()
	reader := csv.NewReader(strings.NewReader(c.ReadFile(h.File("cred/passwd"))))
	reader.FieldsPerRecord = -1
	rows, err := reader.ReadAll()
	must(c.t, err)
	passwords := map[string]string{}
	for _, row := range rows {
		passwords[row[1]] = row[0]
	}
	return passwords
}
