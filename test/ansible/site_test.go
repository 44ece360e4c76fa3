package ansible_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
)

// mixedHosts has one host for each way that arguments can reach the binary. None has Python.
func mixedHosts(l *lab.Lab) (plain, sudo, piped, password, local *lab.Host) {
	plain = l.Host("plain", lab.HostOptions{NoPython: true, Shell: "echo Welcome"})
	sudo = l.Host("sudo", lab.HostOptions{NoPython: true, Sudo: true})
	piped = l.Host("piped", lab.HostOptions{NoPython: true, Sudo: true, SudoPassword: sudoPassword})
	piped.Vars["ansible_pipelining"] = true
	password = l.Host("password", lab.HostOptions{NoPython: true, Sudo: true, SudoPassword: sudoPassword})
	local = l.Host("local", lab.HostOptions{NoPython: true})
	local.Vars["ansible_connection"] = "local"
	local.Stop()
	return plain, sudo, piped, password, local
}

func TestSite(t *testing.T) {
	eachAnsible(t, func(t *testing.T, l *lab.Lab) {
		plain, sudo, piped, password, local := mixedHosts(l)
		members := []*lab.Host{plain, sudo, piped, password, local}
		ca := l.Host("ca", lab.HostOptions{NoPython: true, Sudo: true})
		inventory := l.Inventory(lab.Groups{"etcd": members, "outside": {ca}}, lab.Vars{
			"pki_ca_host": "ca", "pki_extra_sans": []string{"{{ inventory_hostname }}.example"}, "pki_ca_passphrase": "{{ secret }}",
		})
		l.WriteFile(filepath.Dir(inventory)+"/group_vars/all.yml", "secret: "+vaulted(l))

		t.Log("--check says what would be made, and makes nothing")
		l.Site(inventory, "--check").Changed(members...).Says("CA directory would change in "+l.CADir, "plain, sudo, piped, password, local would change:", "peer.crt", "missing, created")
		for _, folder := range []string{l.CADir, plain.Root, plain.State, sudo.Root, sudo.State, local.Root} {
			if made := l.Snapshot(folder); len(made) > 0 {
				t.Errorf("--check made %s", folder)
			}
		}

		t.Log("the first run shows no secret")
		first := l.Site(inventory, "-vvvv", "--diff")
		onlyChanged(t, first, members...)
		first.Says("+++ after: "+piped.File("server.crt")+" (piped)", "CA directory changed in ")
		keptSecrets(t, l, first, append(members, ca)...)
		served(l, l.CADir, members...)
		l.Verify(l.CADir+"/ca.crt", password.File("peer.crt"), "-verify_hostname", "password.example")
		if !strings.Contains(l.ReadFile(l.CADir+"/ca.key"), "ENCRYPTED") {
			t.Error("the passphrase did not reach the CA host")
		}

		t.Log("a second run is quiet, and takes one command a host where it can")
		stale, inUse := l.WriteFile(sudo.Temp+"/certwright-input.killed00", "{}"), l.WriteFile(sudo.Temp+"/certwright-input.running0", "{}")
		must(t, errors.Join(os.Chtimes(stale, time.Time{}, time.Now().Add(-time.Hour)), os.Chown(stale, lab.SudoUserID, -1), os.Chown(inUse, lab.SudoUserID, -1)))
		second := l.Site(inventory).Unchanged()
		must(t, os.Remove(inUse))
		if left := l.Snapshot(sudo.Temp).Files(); len(left) > 0 {
			t.Errorf("a killed run's arguments are still in %q", left)
		}
		lacks(t, "the output", strings.ReplaceAll(second.Output, "[WARNING]: running playbook inside", ""), "WARNING")
		for h, want := range map[*lab.Host]int{plain: 1, piped: 1, sudo: 2, password: 2} {
			if got := len(h.Commands()); got != want {
				t.Errorf("%s ran %d commands, want %d", h.Name, got, want)
			}
		}

		t.Log("--limit changes its hosts alone, and still reaches the CA host")
		loseCertificate(t, sudo, piped, password)
		onlyChanged(t, l.Site(inventory, "--limit", "plain,sudo"), sudo)

		t.Log("serial, a role's condition and an include's choose hosts too, and each host gets its own facts")
		facts := playbook(l, inventory, `
- hosts: plain,password,piped,sudo
  gather_facts: false
  serial: 2
  roles:
    - {role: certwright.kube.pki, when: inventory_hostname != 'password'}
  tasks:
    - assert: {that: ["pki_changed == (inventory_hostname == 'piped')", pki_changed == ansible_facts.pki_changed]}
      when: inventory_hostname != 'password'
- hosts: password,plain
  gather_facts: false
  tasks:
    - {include_role: {name: certwright.kube.pki}, when: inventory_hostname == 'plain'}
`)
		onlyChanged(t, facts, piped)
		lacks(t, "the output", facts.Output, "DEPRECATION")
		if slices.Contains(l.Snapshot(password.Root).Files(), "server.crt") {
			t.Error("a host whose condition was false was changed")
		}

		t.Log("a strategy that lets hosts run ahead is named, and changes nothing")
		playbook(l, inventory, "- {hosts: password, gather_facts: false, strategy: free, roles: [certwright.kube.pki]}").Fails("strategy: free", "strategy: linear")

		t.Log("an unreachable or failing host is alone in that, even as the first host")
		plain.Stop()
		partial := l.Site(inventory, "-e", "ansible_become_password={{ 'wrong' if inventory_hostname == 'piped' else ansible_sudo }}", "-e", "ansible_sudo="+sudoPassword)
		partial.Fails("Incorrect sudo password")
		if r := partial.Recap; r["plain"].Unreachable != 1 || r["plain"].Failed != 0 || r["piped"].Failed != 1 || r["password"].Changed != 1 || r["sudo"] != (lab.Recap{OK: 2}) {
			t.Errorf("the recap is %+v\n%s", r, partial.Output)
		}
		plain.Start()

		t.Log("the direct transport follows with no change")
		keptSecrets(t, l, l.Site(inventory, "-vvv", "-e", "pki_transport=direct").Unchanged(), append(members, ca)...)

		t.Log("an operation's error fails the play once, and quotes no broken secret")
		loseCertificate(t, sudo)
		broken := playbook(l, inventory, "- {hosts: etcd, gather_facts: false, roles: [certwright.kube.pki]}", "-vvv", "-e", "@"+l.WriteFile("broken.yml", `pki_ca_passphrase: "quince-jam{% x"`))
		broken.Fails("pki_ca_passphrase", "!unsafe")
		keptSecrets(t, l, broken)
		if n := strings.Count(broken.Output, "FAILED!"); n != 1 {
			t.Errorf("%d hosts report the error\n%s", n, broken.Output)
		}
	})
}
