package layouts_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

var k3sDefaults = k3sRules{program: "k3s", serviceIP: "10.43.0.1", domain: "cluster.local", localAPI: "https://127.0.0.1:6444", agentToken: true}

func TestK3sControlPlane(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "k3s", 2, 1, lab.Vars{"pki_encrypt_secrets": true})
	c.site().Changed(c.hosts...)
	rules := k3sDefaults
	rules.encrypts = true
	rules.check(c)

	p := c.start(c.servers, lab.KubeNewest)
	// The second server's files against the first one's API server show that both are of one cluster.
	second := c.servers[1]
	for name, identity := range map[string][]string{
		"admin":            {"system:admin", "system:masters"},
		"supervisor":       {"system:k3s-supervisor", "system:masters"},
		"api-server":       {"system:apiserver", "system:masters"},
		"controller":       {"system:kube-controller-manager"},
		"scheduler":        {"system:kube-scheduler"},
		"cloud-controller": {"k3s-cloud-controller-manager"},
	} {
		p.authenticates(second.File("cred/"+name+".kubeconfig"), identity[0], identity[1:]...)
	}
	p.runControllers()
	p.signsTokens()
	p.signsRequests(second.File("tls/client-ca.crt"))
	p.encryptsSecrets()
	node := second.Node(c.layout)
	p.keepsCAsApart("system:admin", node.Credentials("tls/server-ca", "tls/client-admin"),
		node.Credentials("tls/server-ca", "tls/client-auth-proxy"), node.Etcd().Client)
}

func TestK3sAndRKE2WouldReissueNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		layout string
		vars   lab.Vars
		rules  k3sRules
	}{
		"k3s with IPv6 first": {"k3s", lab.Vars{
			"pki_service_cidr": "fd00:43::/112,10.50.0.0/16", "pki_cluster_domain": "k8s.example", "pki_agent_token": "for-agents",
			"pki_api_endpoint": "https://[fd00::10]:6443", "pki_extra_sans": []string{"API.example.com"},
		}, k3sRules{
			program: "k3s", serviceIP: "fd00:43::1", domain: "k8s.example", localAPI: "https://[::1]:6444",
			sans: []string{"fd00::10", "api.example.com"}, agentToken: true,
		}},
		"k3s of 2021": {"k3s-legacy", lab.Vars{"pki_encrypt_secrets": true, "pki_service_cidr": "172.20.0.0/14"}, k3sRules{
			program: "k3s", legacy: true, serviceIP: "172.20.0.1", domain: "cluster.local", localAPI: "https://127.0.0.1:6444", encrypts: true, agentToken: true,
		}},
		"RKE2 with dual stack": {"rke2", lab.Vars{
			"pki_service_cidr": []string{"10.43.0.0/16", "fd00:43::/112"}, "pki_api_endpoint": "https://rke2.example.com:6443",
		}, k3sRules{
			program: "rke2", serviceIP: "10.43.0.1", domain: "cluster.local", localAPI: "https://127.0.0.1:6443",
			sans: []string{"rke2.example.com"}, encrypts: true, agentToken: true,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, tc.layout, 2, 1, tc.vars)
			c.apply().OK()
			tc.rules.check(c)
			c.changesNothing("a second run", func() { c.apply().OK() })
		})
	}
}

func TestK3sUnderACompanyRoot(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "k3s", 1, 1, nil)
	cert, key := c.Path("root.crt"), c.Path("root.key")
	c.Run(c.Tool("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "7300",
		"-subj", "/CN=root", "-addext", "keyUsage=critical,keyCertSign", "-keyout", key, "-out", cert).OK()
	c.vars = lab.Vars{"pki_parent_cert": cert, "pki_parent_key": key, "pki_accept_shared_root": true}
	c.apply().OK()
	equal(t, "certificates in server-ca.crt", len(c.Certificates(c.servers[0].File("tls/server-ca.crt"))), 2)
	k3sDefaults.check(c)
}

func TestK3sTokenRules(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "k3s", 1, 1, nil)
	server, rules := c.servers[0], k3sDefaults
	run := func(vars lab.Vars, serverPassword, nodePassword string) {
		t.Helper()
		c.vars = vars
		c.apply().OK()
		got := c.passwords(server)
		equal(t, "the server password", got["server"], serverPassword)
		equal(t, "the node password", got["node"], nodePassword)
		rules.agentToken = serverPassword != nodePassword
		rules.check(c)
	}
	c.apply().OK()
	random, agents := c.passwords(server)["server"], c.passwords(server)["node"]
	equal(t, "a random password has 32 hex digits", regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(random), true)
	equal(t, "agents have a password of their own", agents != random, true)
	run(nil, random, agents)
	run(lab.Vars{"pki_token": "later"}, "later", agents)

	// A cluster that begins with the user's token shares it with the agents.
	c = newCluster(t, "k3s", 1, 1, nil)
	server = c.servers[0]
	run(lab.Vars{"pki_token": `given, "with" a comma`}, `given, "with" a comma`, `given, "with" a comma`)
	run(nil, `given, "with" a comma`, `given, "with" a comma`)
	prefix, _, _ := strings.Cut(c.ReadFile(server.File("token")), "::")
	run(lab.Vars{"pki_token": prefix + "::server:one:two\n", "pki_agent_token": prefix + "::node:three"}, "one:two", "three")
	run(nil, "one:two", "three")
}

// started leaves in a server's folder what its first start does.
func (c *cluster) started(h *lab.Host) {
	c.t.Helper()
	c.shell(h, `mkdir -p db tls/temporary-certs
cp tls/service.key tls/service.current.key
for ca in client server; do cp tls/$ca-ca.crt tls/$ca-ca.nochain.crt; done
echo '{}' >tls/dynamic-cert.json
ln -sf "$PWD/token" node-token`)
}

func TestK3sServerThatHasStarted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "k3s", 1, 1, nil)
	server := c.servers[0]
	c.apply().OK()
	c.started(server)
	// k3s reissues a leaf with a new key and no key identifier of its own, and restores CAs as 0600.
	c.shell(server, `cd tls
openssl=`+lab.Quote(c.Tool("openssl"))+`
$openssl ecparam -name prime256v1 -genkey -noout -out client-admin.key
printf 'keyUsage=critical,digitalSignature,keyEncipherment\nextendedKeyUsage=clientAuth\nauthorityKeyIdentifier=keyid\nsubjectKeyIdentifier=none\n' >temporary-certs/ext
$openssl req -new -key client-admin.key -subj /O=system:masters/CN=system:admin |
  $openssl x509 -req -CA client-ca.crt -CAkey client-ca.key -set_serial 7 -days 365 -extfile temporary-certs/ext -out client-admin.crt
cat client-ca.crt >>client-admin.crt
chmod 600 client-ca.crt`)
	c.changesNothing("a run after k3s's own work", func() { c.apply().OK() })

	for _, vars := range []lab.Vars{{"pki_token": "another"}, {"pki_agent_token": "another"}, {"pki_encrypt_secrets": true}} {
		c.vars = vars
		c.changesNothing(fmt.Sprint(vars), func() { c.apply().Fails(server.Name, "cred/", "have started") })
	}
	c.vars = nil
	c.changesNothing("a run without the refused tokens", func() { c.apply().OK() })

	// Leaves are not in the datastore, so they may change.
	before := c.files()
	c.vars = lab.Vars{"pki_extra_sans": "new.example.com"}
	c.apply().OK()
	for _, line := range before.Diff(c.files()) {
		if !regexp.MustCompile(`/(serving-kube-apiserver|server-client|peer-server-client)\.(crt|key): content$`).MatchString(line) {
			t.Errorf("a new name caused %s", line)
		}
	}
	hasAll(t, "the API server's names", names(c.Certificates(server.File("tls/serving-kube-apiserver.crt"))[0]), "new.example.com")
}

func TestK3sFromBeforeTheServerRowAndServerCA(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "k3s-legacy", 1, 0, nil)
	server := c.servers[0]
	c.apply().OK()
	ca := c.ReadFile(server.File("tls/server-ca.crt"))
	c.shell(server, `mv tls/server-ca.crt tls/token-ca.crt
mv tls/server-ca.key tls/token-ca.key
printf 'old-password,node,node,k3s:agent\nhers,jane,jane,system:masters\n' >cred/passwd
rm token node-token agent-token
rm -r `+lab.Quote(server.State)+" "+lab.Quote(c.CADir))

	c.vars["pki_adopt"] = true
	c.apply().OK()
	equal(t, "server-ca.crt is the former token-ca.crt", c.ReadFile(server.File("tls/server-ca.crt")), ca)
	if got, want := c.passwords(server), (map[string]string{"node": "old-password", "server": "old-password", "jane": "hers"}); !maps.Equal(got, want) {
		t.Errorf("passwords: got %v, want %v", got, want)
	}
	c.changesNothing("a second run", func() { c.apply().OK() })
}

func TestHardenedRKE2AtItsRealPaths(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "rke2", 1, 0, lab.Vars{"pki_hardened": true}, lab.HostOptions{Sudo: true, Accounts: []string{"etcd"}})
	server := c.servers[0]
	for _, name := range []string{"pki_root", "pki_state_dir", "pki_cache_dir"} {
		delete(server.Vars, name)
	}
	c.site().Changed(server)

	etcds := []string{
		"tls/etcd/server-ca.crt", "tls/etcd/peer-ca.crt", "tls/etcd/server-client.crt", "tls/etcd/server-client.key",
		"tls/etcd/peer-server-client.crt", "tls/etcd/peer-server-client.key",
	}
	root := server.Outside("/var/lib/rancher/rke2/server")
	tree := c.Snapshot(root)
	hasAll(t, "files", tree.Files(), etcds...)
	for name, entry := range tree {
		var id uint32
		if slices.Contains(etcds, name) {
			id = lab.FirstAccountID
		}
		equal(t, "owner of "+name, [2]uint32{entry.UID, entry.GID}, [2]uint32{id, id})
	}
	c.SSH(server, "sudo cat /etc/rancher/rke2/config.yaml.d/*").OK(`token-file: "/var/lib/rancher/rke2/server/token"`)

	// RKE2 sets these owners by itself, so they stay even if the inventory is silent.
	delete(c.vars, "pki_hardened")
	c.apply().OK()
	sameSet(t, "changes", tree.Diff(c.Snapshot(root)), nil)
}
