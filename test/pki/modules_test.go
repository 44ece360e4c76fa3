package pki_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/test/lab"
)

func arguments(l *lab.Lab, name string, args lab.Vars) string {
	return l.WriteFile(name+".json", string(must(json.Marshal(args))))
}

func TestFortyCallsAtOnce(t *testing.T) {
	l := lab.New(t)
	makeCA := arguments(l, "ca", lab.Vars{"path": l.CADir})
	var waits []func() *lab.Result
	for i := range 40 {
		name := fmt.Sprint("host-", i)
		_, wait := l.Background(l.Command("/bin/sh", "-ec", `"$0" module cluster_ca "$1"; "$0" module etcd_cert "$2"`,
			l.Binary(), makeCA, arguments(l, name, lab.Vars{"ca_path": l.CADir, "name": name})))
		waits = append(waits, wait)
	}
	for _, wait := range waits {
		wait().OK()
	}
	for i := range 40 {
		name := fmt.Sprint("host-", i)
		l.Run("/bin/sh", "-ec", `mkdir "$1"; tar -xzf "$0/hosts/$1.tgz" -C "$1"; cmp "$0/ca.crt" "$1/ca.crt"`, l.CADir, name).OK()
		l.Verify(l.CADir+"/ca.crt", l.Path(name+"/peer.crt"), "-verify_hostname", name, "-purpose", "sslclient")
	}
	if n := strings.Count(l.ReadFile(l.CADir+"/ledger.jsonl"), `"event":"issued"`); n != 80 {
		t.Errorf("the ledger has %d entries, want 80", n)
	}
}

func TestKubectlReadsTheSameText(t *testing.T) {
	l := lab.New(t)
	l.Certwright("module", "cluster_ca", arguments(l, "ca", lab.Vars{"path": l.CADir, "layout": "kubeadm", "key_type": "ecdsa-p256"})).OK()
	dest := l.WriteFile("config", "# Mine.\nusers:\n- {name: sso, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: login}}}\n"+
		"extensions:\n- {name: tool, extension: {colour: green}}\n")
	names := []string{"system:a", "a #b", `"a" 'b'`, "yes", "No", "123", "1e3", "0o17", "1:30", "2030-01-01", "null", "~", "é: [x]", "<<", "a:"}
	for _, name := range names {
		l.Certwright("module", "kubeconfig", arguments(l, "args", lab.Vars{
			"dest": dest, "merge": true, "server": "https://api.example", "ca_path": l.CADir, "user": name, "groups": []string{name}, "context": name,
		})).OK()
	}
	view := l.Run(l.Tool("kubectl"), "--kubeconfig", dest, "config", "view", "--raw", "-o", "json").OK(`"login"`, `"green"`).Stdout
	var read struct{ Contexts []struct{ Name string } }
	if err := json.Unmarshal([]byte(view), &read); err != nil || len(read.Contexts) != len(names) {
		t.Fatalf("kubectl sees %d contexts: %v", len(read.Contexts), err)
	}
	for _, c := range must(kubeconfig.ParseAll([]byte(view))) {
		subject := must(pki.ParseCerts(c.Cert.Data))[0].Subject
		if c.User != c.Context || subject.CommonName != c.User || subject.Organization[0] != c.User {
			t.Errorf("kubectl has the context %q and the user %q for %s", c.Context, c.User, subject)
		}
	}
}

func TestExamplePlaybook(t *testing.T) {
	l := lab.New(t)
	// The oldest unarchive is the one that does not compare content.
	l.Ansible = lab.AnsibleOldest
	members := l.Hosts("etcd", 2, lab.HostOptions{Sudo: true})
	first, second := members[0], members[1]
	caDir := first.FS("/ca")
	inventory := l.Inventory(lab.Groups{"etcd": members}, lab.Vars{"ansible_become": true, "pki_ca_host": first.Name, "pki_ca_dir": caDir})
	playbook := l.Checkout("examples/etcd_cert.yml")

	// No CA is made while a member cannot be asked.
	second.Stop()
	l.Playbook(inventory, playbook, "--limit", first.Name).Fails("cannot be asked: " + second.Name)
	second.Start()
	l.Playbook(inventory, playbook, "--limit", first.Name).Changed(first)

	// One host turns out to be down when the tarballs are on the controller.
	second.Stop()
	wantNoSecrets(t, l, loud(l, inventory, playbook).Fails("Connection refused").Output, members, caDir)

	// It is then like a wiped host, for which the CA host has no news.
	second.Start()
	l.Playbook(inventory, playbook).Changed(second).Unchanged(first)
	l.Verify(second.File("ca.crt"), second.File("server.crt"), "-verify_ip", second.Address)

	// A forced certificate has the old one's size, and may have its second.
	l.Certwright("module", "etcd_cert", arguments(l, "force", lab.Vars{
		"ca_path": caDir, "name": second.Name, "sans": []string{second.Address, "localhost", "127.0.0.1"}, "force": true,
	})).OK()
	l.Playbook(inventory, playbook, "--limit", second.Name).Changed(second)
	if l.ReadFile(second.File("peer.key")) != l.ReadFile(caDir+"/hosts/etcd2/peer.key") {
		t.Error("the new key did not arrive")
	}

	// Only a member outside the limit still shows that there has been a CA.
	l.Run("/bin/rm", "-r", caDir, second.File("ca.crt")).OK()
	l.Playbook(inventory, playbook, "--limit", second.Name).Fails("no CA", "cannot be asked: "+first.Name)
	l.Run("/bin/sh", "-c", `test ! -e "$0"`, caDir).OK()
}

func TestUserKubeconfig(t *testing.T) {
	l := lab.New(t)
	node := l.Host("cp")
	node.UseLayout("kubeadm")
	inventory := l.Inventory(lab.Groups{"control_plane": {node}}, lab.Vars{"pki_layout": "kubeadm", "pki_ca_host": node.Name, "pki_key_type": "ecdsa-p256"})
	l.Site(inventory).OK()
	api := l.APIServer(node.Node("kubeadm"), l.Etcd(node.Node("kubeadm")), lab.KubeOptions{})
	const playbook = "certwright.kube.user_kubeconfig"
	give := func(vars string) *lab.Play { return l.Playbook(inventory, playbook, "-e", vars) }
	whoAmI := func(args ...string) *lab.Result {
		return l.Run(l.Tool("kubectl"), append(args, "auth", "whoami")...)
	}

	const jo = "pki_user=jo pki_user_groups=developers,oncall pki_user_valid_for=12h"
	dest := l.Home + "/.kube/jo@kubernetes.conf"
	run := loud(l, inventory, playbook, "-e", jo).OK(dest)
	whoAmI("--kubeconfig", dest).OK("jo", "developers", "oncall")
	config := must(kubeconfig.Parse([]byte(l.ReadFile(dest))))
	l.WriteFile("keys/jo.key", string(config.Key.Data))
	wantNoSecrets(t, l, run.Output, []*lab.Host{node}, l.Path("keys"))
	if cert := must(pki.ParseCerts(config.Cert.Data))[0]; pki.FormatDuration(cert.NotAfter.Sub(cert.NotBefore)-pki.Backdate) != "12h" {
		t.Errorf("the certificate is\n%s", pki.Describe(cert))
	}
	give(jo).Unchanged()

	l.Ansible = lab.AnsibleOldest
	l.WriteFile(l.Home+"/.kube/config", "# Mine.\n"+l.ReadFile(dest))
	give("pki_user=root pki_user_groups=system:masters pki_user_merge=true").OK("system:masters", "revoked")
	whoAmI().OK("jo")
	l.Run(l.Tool("kubectl"), "--context", "root@kubernetes", "--server", api.URL, "get", "secrets").OK()
}

const keyOnMember = `
- hosts: all
  gather_facts: false
  module_defaults:
    group/certwright.kube.all: {passphrase: open sesame}
  tasks:
    - certwright.kube.cluster_ca: {path: "{{ ca_dir }}", layout: kubeadm, key_type: ecdsa-p256}
      delegate_to: localhost
    - certwright.kube.certificate_request: {key: "{{ dest }}/client.key", force: "{{ new_key | default(false) }}"}
      register: request
    - certwright.kube.certificate: {ca_path: "{{ ca_dir }}", name: jo, ca: kubernetes, usage: client, csr: "{{ request.csr }}"}
      delegate_to: localhost
      register: certs
    - certwright.kube.cert_deploy: {src: "{{ certs.tarball }}", ca_host: localhost, dest: "{{ dest }}"}
    - certwright.kube.cert_info: {paths: "{{ dest }}"}
      register: info
      failed_when: info.status != 'ok' or info.certificates | length != 2
`

func TestAKeyThatStaysOnItsMember(t *testing.T) {
	l := lab.New(t)
	l.Ansible = lab.AnsibleOldest
	member := l.Host("member", lab.HostOptions{NoPython: true})
	inventory := l.Inventory(lab.Groups{"members": {member}}, lab.Vars{"ca_dir": l.CADir, "dest": member.Root})
	playbook := l.WriteFile("play.yml", keyOnMember)
	l.Playbook(inventory, playbook).Changed(member)
	old := l.ReadFile(member.File("client.key"))
	l.Playbook(inventory, playbook, "-e", "new_key=true").Changed(member)
	l.Verify(l.CADir+"/pki/ca.crt", member.File("client.crt"), "-purpose", "sslclient")
	key := l.ReadFile(member.File("client.key"))
	if key == old || !pki.SameKey(must(pki.ParseKey([]byte(key), "")).Public(), l.Certificates(member.File("client.crt"))[0].PublicKey) {
		t.Error("the key and its certificate did not switch together")
	}
	if !pki.IsEncrypted([]byte(l.ReadFile(l.CADir + "/pki/ca.key"))) {
		t.Error("the group's passphrase did not reach cluster_ca")
	}
}
