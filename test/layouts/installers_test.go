package layouts_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// sprayed is a kubespray cluster of one host, which is etcd and the control plane.
func sprayed(t *testing.T, vars lab.Vars) (*cluster, *lab.Host) {
	c := newCluster(t, "kubespray", 0, 0, vars)
	c.vars["etcd_owner"], c.vars["etcd_cert_group"], c.vars["pki_key_type"], c.vars["pki_ca_key_type"] = os.Getuid(), os.Getgid(), "ecdsa-p256", "ecdsa-p256"
	c.servers = c.add("kube_control_plane", c.Hosts("node", 1))
	h := c.servers[0]
	c.groups["etcd"], h.Vars["ip"] = c.servers, h.Address
	return c, h
}

func TestPlaybooksSeeKubespraysRunTimeGroup(t *testing.T) {
	t.Parallel()
	c, h := sprayed(t, nil)
	for i, version := range []string{lab.AnsibleOldest, lab.AnsibleNewest} {
		inventory, name := c.inventory(), fmt.Sprintf("api-%d.example.com", i)
		c.WriteYAML(filepath.Join(filepath.Dir(inventory), "group_vars/k8s_cluster/k8s-cluster.yml"), lab.Vars{
			"kube_service_addresses": "10.77.0.0/16", "cluster_name": "shop.example", "dns_domain": "{{ cluster_name }}", "supplementary_addresses_in_ssl_keys": []string{name},
			"kube_config_dir": "/etc/kubernetes", "kube_cert_dir": "{{ kube_config_dir }}/ssl", "kube_manifest_dir": "{{ kube_config_dir }}/manifests",
		})
		c.Ansible = version
		c.Site(inventory).Changed(h)
		hasAll(t, "the API server's names", names(c.Certificates(h.FS("/etc/kubernetes/ssl/apiserver.crt"))[0]), "10.77.0.1", "kubernetes.default.svc.shop.example", name)
		c.changesNothing("the command line", func() { c.Certwright("apply", "-i", inventory).OK() })
	}
}

func TestAKubesprayHostWithoutIPHasItsDefaultRoutesAddress(t *testing.T) {
	t.Parallel()
	c, h := sprayed(t, nil)
	h.Vars["ip"], h.Vars["ansible_host"], h.Vars["ansible_connection"], h.Vars["pki_endpoints"] = nil, "203.0.113.9", "local", []string{}
	// The network is the test's own, and leads nowhere.
	c.Run("unshare", "--map-root-user", "--net", "sh", "-ec", `"$1" link add one type veth peer name two; "$1" link set one up; "$1" link set two up
		"$1" address add 198.51.100.7/24 dev one; "$1" address add 192.0.2.7/24 dev one; "$1" route add default via 192.0.2.1
		"$2" apply -i "$3" -e etcd_owner=0 -e etcd_cert_group=0`, "sh", c.Tool("ip"), c.Binary(), c.inventory()).OK()
	for _, file := range []string{h.File("member-" + h.Name + ".pem"), h.FS("/etc/kubernetes/ssl/apiserver.crt")} {
		hasAll(t, "the names of "+file, names(c.Certificates(file)[0]), "192.0.2.7", "203.0.113.9")
	}
	equal(t, "the scheduler calls its own API server", strings.Contains(c.ReadFile(h.FS("/etc/kubernetes/scheduler.conf")), "https://192.0.2.7:6443"), true)
}

func TestKubespraysEventsClusterIsRestartedToo(t *testing.T) {
	t.Parallel()
	c, h := sprayed(t, lab.Vars{"etcd_events_cluster_enabled": true, "pki_accept_downtime": true, "pki_rotate_cas": "etcd-ca"})
	delete(c.groups, "kube_control_plane")
	c.apply().OK()
	files, units, script := h.Node("kubespray").Etcd(), map[string]*lab.Process{}, ""
	healthy := func(port int) error {
		_, err := files.Client.Request(http.MethodGet, fmt.Sprintf("https://%s:%d/health", h.Address, port), "")
		return err
	}
	ports := map[string][2]int{"etcd": {2379, 2380}, "etcd-events": {2383, 2382}}
	for unit, port := range ports {
		// Kubespray's units take all from their environment.
		client, peer := fmt.Sprintf("https://%s:%d", h.Address, port[0]), fmt.Sprintf("https://%s:%d", h.Address, port[1])
		settings := []string{
			"ETCD_DATA_DIR=" + c.Path(unit), "ETCD_LISTEN_CLIENT_URLS=" + client, "ETCD_ADVERTISE_CLIENT_URLS=" + client,
			"ETCD_LISTEN_PEER_URLS=" + peer, "ETCD_INITIAL_ADVERTISE_PEER_URLS=" + peer, "ETCD_INITIAL_CLUSTER=default=" + peer,
		}
		for _, side := range []string{"ETCD_", "ETCD_PEER_"} {
			settings = append(settings, side+"CLIENT_CERT_AUTH=true", side+"TRUSTED_CA_FILE="+files.Server.CA, side+"CERT_FILE="+files.Server.Cert, side+"KEY_FILE="+files.Server.Key)
		}
		units[unit] = c.Server(unit, func() error { return healthy(port[0]) }, "/usr/bin/env", append(settings, c.Tool("etcd"))...)
		script += fmt.Sprintf("'restart %s') %s;;\n", unit, units[unit].RestartCommand())
	}
	h.Install("systemctl", "case \"$*\" in\n"+script+"*) exit 5;; esac")
	old := c.ReadFile(files.Server.CA)
	c.Certwright("rotate-ca", "-i", c.inventory()).OK("restarted etcd, etcd-events")
	equal(t, "the CA is another", c.ReadFile(files.Server.CA) != old, true)
	for unit, port := range ports {
		must(t, healthy(port[0]))
		equal(t, "starts of "+unit, units[unit].Starts(), units["etcd"].Starts())
	}
}

func TestTheAuditsFixSavesSecretsFromKubespray(t *testing.T) {
	t.Parallel()
	c, h := sprayed(t, lab.Vars{"kube_encrypt_secret_data": true, "pki_accept_downtime": true, "pki_rotate_older_than": "90d"})
	c.apply().OK()
	file := h.FS("/etc/kubernetes/ssl/secrets_encryption.yaml")
	c.WriteFile(file, strings.NewReplacer("secretbox", "aescbc", "name: key", "name: aescbckey").Replace(c.ReadFile(file)))
	must(t, os.Chmod(file, 0o600))
	c.Certwright("apply", "-i", c.inventory(), "-e", "pki_adopt=true").OK()
	p := c.start(c.servers, lab.KubeNewest)
	p.admin("create", "secret", "generic", "db", "--from-literal=value=kept").OK()
	h.Vars["pki_restart_command"] = p.api.RestartCommand()

	inventory, fix := c.inventory(), regexp.MustCompile(`certwright (rotate-secrets [^"]*)`)
	offered := fix.FindStringSubmatch(c.Certwright("audit", "-i", inventory, "--format", "json").Stdout)
	if offered == nil {
		t.Fatal("the audit offers no rotation")
	}
	c.Run("sh", "-c", lab.Quote(c.Binary())+" "+offered[1]).OK("No value in etcd needs the old key")
	equal(t, "the finding stays", fix.MatchString(c.Certwright("audit", "-i", inventory, "--format", "json").Stdout), false)

	// This is kubespray's template, which keeps only the first key's bytes.
	c.WriteFile(file, "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n  providers:\n"+
		"  - secretbox: {keys: [{name: key, "+regexp.MustCompile(`secret: \S+`).FindString(c.ReadFile(file))+"}]}\n  - identity: {}\n")
	p.api.Restart()
	equal(t, "the Secret", p.await("secret/db", ".data.value"), "kept")
}
