package pki_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/test/lab"
)

// The roles as OpenShift's playbooks call them.
const openshiftPlaybook = `
- hosts: etcd
  gather_facts: false
  roles:
    - role: certwright.kube.etcd_server_certificates
      etcd_ca_host: "{{ groups.etcd.0 }}"
      etcd_cert_subdir: "etcd-{{ etcd_hostname }}"
      etcd_cert_config_dir: "{{ etcd_conf_dir }}"
      etcd_cert_prefix:
  tasks:
    - debug: {msg: "{{ inventory_hostname }} missing={{ etcd_server_certs_missing }} new={{ etcd_server_certs_changed }}"}
- hosts: masters
  gather_facts: false
  roles:
    - role: certwright.kube.etcd_client_certificates
      etcd_ca_host: "{{ groups.etcd.0 }}"
      etcd_cert_subdir: "openshift-master-{{ etcd_hostname }}"
      etcd_cert_config_dir: "{{ master_dir }}"
      etcd_cert_prefix: master.etcd-
  tasks:
    - debug: {msg: "{{ inventory_hostname }} missing={{ etcd_client_certs_missing }}"}
`

// oldConfig has what the old roles' openssl.cnf had: no client usage for servers, no right
// to sign CRLs, and the CA's serial number in every leaf.
const oldConfig = `
[req]
distinguished_name = subject
[subject]
[etcd_v3_req]
subjectAltName = ${ENV::SAN}
[etcd_ca]
dir = %s
certificate = $dir/ca.crt
private_key = $dir/ca.key
database = $dir/index.txt
serial = $dir/serial
new_certs_dir = $dir/certs
default_days = 1825
default_md = sha256
unique_subject = no
copy_extensions = copy
policy = any
[any]
commonName = supplied
[etcd_v3_ca_self]
basicConstraints = critical,CA:TRUE,pathlen:0
keyUsage = critical,digitalSignature,keyEncipherment,keyCertSign
subjectKeyIdentifier = hash
[etcd_v3_ca_server]
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid,issuer:always
[etcd_v3_ca_peer]
extendedKeyUsage = clientAuth,serverAuth
authorityKeyIdentifier = keyid,issuer:always
`

// opensslCA runs commands against a CA directory's own openssl.cnf.
type opensslCA struct {
	*lab.Lab
	dir string
}

func (o opensslCA) run(address, verb, line string) *lab.Result {
	cmd := o.Command(o.Tool("openssl"), append([]string{verb, "-config", o.dir + "/openssl.cnf", "-batch"}, strings.Fields(line)...)...)
	cmd.Env = append(cmd.Env, "SAN=IP:"+address)
	return o.Exec(cmd).OK()
}

func (o opensslCA) issue(base, name, address, profile string) {
	o.run(address, "req", fmt.Sprintf("-new -newkey rsa:2048 -nodes -reqexts etcd_v3_req -subj /CN=%s -keyout %s.key -out %[2]s.csr", name, base))
	o.run(address, "ca", fmt.Sprintf("-name etcd_ca -extensions etcd_v3_ca_%s -in %s.csr -out %[2]s.crt", profile, base))
}

// stillWorks has OpenSSL sign once more, and compares its books with the certificates.
func (o opensslCA) stillWorks(t *testing.T, entries int) {
	t.Helper()
	o.issue(o.Path("by-hand"), "by-hand", "10.9.9.9", "peer")
	o.Verify(o.dir+"/ca.crt", o.Path("by-hand.crt"))
	lines := strings.Split(strings.TrimSpace(o.ReadFile(o.dir+"/index.txt")), "\n")
	if len(lines) != entries+1 {
		t.Errorf("the index has %d entries, want %d", len(lines), entries+1)
	}
	for i, line := range lines {
		fields := strings.Split(line, "\t")
		cert := o.Certificates(fmt.Sprintf("%s/certs/%02X.pem", o.dir, i+1))[0]
		if fields[1] != cert.NotAfter.Format("060102150405Z") || fields[3] != fmt.Sprintf("%02X", cert.SerialNumber) || fields[5] != "/CN="+cert.Subject.CommonName {
			t.Errorf("the entry %q does not describe its certificate", line)
		}
	}
}

func TestOpenShiftRolesTakeOverAnOldCluster(t *testing.T) {
	l := lab.New(t)
	l.Ansible = lab.AnsibleOldest
	members, master := l.Hosts("etcd", 2, lab.HostOptions{NoPython: true}), l.Host("master", lab.HostOptions{NoPython: true})
	first, second := members[0], members[1]
	ca, generated := opensslCA{l, first.File("ca")}, first.File("generated_certs")
	l.WriteFile(ca.dir+"/openssl.cnf", fmt.Sprintf(oldConfig, ca.dir))
	l.WriteFile(ca.dir+"/index.txt", "")
	l.WriteFile(ca.dir+"/serial", "01")
	l.Run("/bin/mkdir", "-p", ca.dir+"/certs", generated+"/etcd-etcd1").OK()
	ca.run(first.Address, "req", fmt.Sprintf("-x509 -newkey rsa:2048 -nodes -days 1825 -extensions etcd_v3_ca_self -subj /CN=etcd-signer@1 -keyout %s/ca.key -out %[1]s/ca.crt", ca.dir))
	for _, profile := range []string{"server", "peer"} {
		ca.issue(generated+"/etcd-etcd1/"+profile, first.Name, first.Address, profile)
	}
	l.Run("/bin/sh", "-ec", `cd "$0"; ln ca/ca.crt $1; tar -czf $1.tgz -C $1 .; tar -xzf $1.tgz`, first.Root, "generated_certs/etcd-etcd1").OK()

	for _, h := range members {
		h.Vars["etcd_conf_dir"], h.Vars["etcd_ip"] = h.Root, h.Address
	}
	playbook := l.WriteFile("openshift.yml", openshiftPlaybook)
	play := func(args ...string) *lab.Play {
		return l.Playbook(l.Inventory(lab.Groups{"etcd": members, "masters": {master}}, lab.Vars{
			"etcd_ca_dir": ca.dir, "etcd_generated_certs_dir": generated, "master_dir": master.Root, "etcd_is_containerized": true,
		}), playbook, args...)
	}
	untouched := func(dir string, do func()) {
		t.Helper()
		before := l.Snapshot(dir)
		if do(); len(before.Diff(l.Snapshot(dir))) > 0 {
			t.Errorf("%s changed: %v", dir, before.Diff(l.Snapshot(dir)))
		}
	}

	old := l.ReadFile(first.File("server.crt"))
	play().Changed(second, master).Unchanged(first).Says("etcd1 missing=False new=False", "etcd2 missing=True new=True", "master missing=True")
	if l.ReadFile(first.File("server.crt")) != old {
		t.Error("a good certificate of the old roles was replaced")
	}
	listing := strings.Fields(l.Run("/bin/tar", "-tzf", generated+"/openshift-master-master.tgz").OK().Stdout)
	if want := "./master.etcd-ca.crt ./master.etcd-client.crt ./master.etcd-client.csr ./master.etcd-client.key"; strings.Join(listing, " ") != want {
		t.Errorf("the tarball holds %v", listing)
	}
	l.Verify(master.File("master.etcd-ca.crt"), master.File("master.etcd-client.crt"), "-purpose", "sslclient")
	client := lab.Credentials{CA: master.File("master.etcd-ca.crt"), Cert: master.File("master.etcd-client.crt"), Key: master.File("master.etcd-client.key")}
	var configs []lab.EtcdConfig
	for _, h := range members {
		node := h.Node("openshift")
		configs = append(configs, lab.EtcdConfig{Name: h.Name, Address: h.Address, Server: node.Credentials("ca", "server"), Peer: node.Credentials("ca", "peer"), Client: client})
	}
	l.Etcdctl(l.EtcdFrom(configs...), client, "put", "old", "and new").OK()
	ca.stillWorks(t, 5)

	// A new address, a certificate that OpenSSL revoked, and a wiped host.
	first.Vars["etcd_ip"] = "10.0.0.9"
	ca.run("", "ca", "-name etcd_ca -revoke "+second.File("peer.crt"))
	served := l.Snapshot(master.Root)
	l.Run("/bin/rm", "-r", master.Root, master.State).OK()
	untouched(first.Root, func() {
		play("--check", "--diff", "-v").Changed(first, second, master).Says(`"names"`, `"revoked"`, "10.0.0.9")
	})
	play().Changed(first, second, master).Says("etcd1 missing=False new=True", "etcd_extra_sans")
	if diff := served.Diff(l.Snapshot(master.Root)); len(diff) > 0 {
		t.Errorf("the wiped host got other files: %v", diff)
	}
	if names := pki.NamesOf(l.Certificates(first.File("server.crt"))[0]); !slices.Equal(names, []string{"10.0.0.9", first.Address, "etcd1"}) {
		t.Errorf("the moved host has the names %v", names)
	}
	ca.stillWorks(t, 9)
	play("-e", "pki_drop_names=true", "--limit", first.Name).Changed(first)
	if names := pki.NamesOf(l.Certificates(first.File("server.crt"))[0]); !slices.Equal(names, []string{"10.0.0.9", "etcd1"}) {
		t.Errorf("with pki_drop_names the moved host has the names %v", names)
	}

	// The CA is lost, and the run is limited to a host that has nothing.
	l.Run("/bin/rm", "-r", ca.dir, generated, second.Root).OK()
	untouched(first.Root, func() { play("--limit", second.Name).Fails("etcd1 has "+first.File("ca.crt"), "none is made") })
}

func TestOpenShiftRolesFromNothingUnderBecome(t *testing.T) {
	l := lab.New(t)
	members := l.Hosts("etcd", 2, lab.HostOptions{Sudo: true, Accounts: []string{"etcd"}, Shell: "umask 000"})
	for _, h := range members {
		h.Vars["etcd_ip"] = h.Address
	}
	first, second := members[0], members[1]
	inventory := l.Inventory(lab.Groups{"etcd": members, "masters": {second}}, lab.Vars{
		"ansible_become": true, "master_dir": "/etc/origin/master", "etcd_ca_key_type": "rsa-2048",
	})
	playbook := l.WriteFile("openshift.yml", openshiftPlaybook)

	l.Playbook(inventory, playbook, "--check", "--limit", first.Name).Changed(first)
	if files := l.Snapshot(first.Outside("/etc/etcd")).Files(); len(files) > 0 {
		t.Errorf("check mode wrote %v", files)
	}

	// The run fails on the last host, after its keys have arrived.
	l.SSH(second, "sudo mkdir -p /etc/origin/master/.master.etcd-client.key.certwright-new/in-the-way").OK()
	run := loud(l, inventory, playbook).Fails("cannot install")
	wantNoSecrets(t, l, run.Output, members, first.Outside("/etc/etcd"))
	if _, warning, found := strings.Cut(run.Output, "[DEPRECATION"); found {
		t.Errorf("Ansible says %.300s", warning)
	}
	l.SSH(second, "sudo rm -r /etc/origin/master/.master.etcd-client.key.certwright-new").OK()
	l.Playbook(inventory, playbook).Changed(second).Unchanged(first)

	l.SSH(first, "sudo stat -c '%n %U:%G %a' /etc/etcd /etc/etcd/peer.key /etc/etcd/ca.crt /etc/etcd/ca/ca.key /etc/etcd/generated_certs/etcd-etcd2.tgz").OK(
		"/etc/etcd etcd:etcd 700", "peer.key etcd:etcd 600", "ca.crt etcd:etcd 600", "ca.key root:root 600", "tgz root:root 600")
	l.SSH(second, "sudo stat -c '%U:%G %a' /etc/origin/master/master.etcd-client.key").OK("root:root 600")
	l.Verify(second.Outside("/etc/etcd/ca.crt"), second.Outside("/etc/etcd/peer.crt"), "-verify_ip", second.Address)

	// OpenSSL works from the openssl.cnf that the role wrote.
	copied := opensslCA{l, l.Path("ca")}
	l.Run("/bin/cp", "-r", first.Outside("/etc/etcd/ca"), copied.dir).OK()
	l.WriteFile("ca/openssl.cnf", strings.ReplaceAll(l.ReadFile("ca/openssl.cnf"), "/etc/etcd/ca", copied.dir))
	copied.stillWorks(t, 5)
	copied.run("", "ca", "-gencrl").Says("BEGIN X509 CRL")
}
