package ansible_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// moduleTasks needs the modules' namespace, and a date to serve as a string.
const moduleTasks = `
- hosts: member
  gather_facts: false
  tasks:
    - delegate_to: ca
      block:
        - %[1]scluster_ca: {path: "{{ pki_ca_dir }}", passphrase: "{{ secret }}"}
          check_mode: true
          register: checked
        - %[1]scluster_ca: {path: "{{ pki_ca_dir }}", passphrase: "{{ secret }}"}
          register: made
        - %[1]setcd_cert:
            ca_path: "{{ pki_ca_dir }}"
            passphrase: "{{ secret }}"
            name: "{{ inventory_hostname }}"
            sans: "{{ ansible_host }}, extra.example"
            prefix: %[2]s
            valid_for: 30
          diff: true
          register: issued
        - %[1]setcd_cert: {ca_path: "{{ pki_ca_dir }}", name: x, pasphrase: "{{ secret }}"}
          ignore_errors: true
          register: refused
    - assert:
        that:
          - checked is changed and made is changed and issued is changed
          - issued.changes[0].reason == 'missing' and issued.diff | length > 0
          - refused is failed and 'did you mean "passphrase"' in refused.msg
`

func TestModules(t *testing.T) {
	eachAnsible(t, func(t *testing.T, l *lab.Lab) {
		member, ca := l.Host("member"), l.Host("ca", lab.HostOptions{NoPython: true, Sudo: true, SudoPassword: sudoPassword})
		member.Stop()
		inventory := l.Inventory(lab.Groups{"all_hosts": {member, ca}}, nil)
		l.WriteFile(filepath.Dir(inventory)+"/group_vars/all.yml", "secret: "+vaulted(l))

		for way, prefix := range map[string]string{"collection": "certwright.kube.", "library": ""} {
			dir := l.Path(way)
			args, date := []string{"-vvv", "-e", "pki_ca_dir=" + dir}, "2030-01-02"
			if way == "library" {
				// Before 2.19, Ansible itself cannot pass a date to a plain binary.
				date = "'" + date + "'"
				args = append(args, "--module-path", filepath.Join(filepath.Dir(l.Binary()), "modules"))
			}
			play := playbook(l, inventory, fmt.Sprintf(moduleTasks, prefix, date), args...)
			play.OK()
			keptSecrets(t, l, play, ca)
			l.Verify(dir+"/ca.crt", dir+"/hosts/member/2030-01-02server.crt", "-verify_hostname", "extra.example")

			// The command line agrees with what Ansible did, and opens the key with the vault's text.
			same, err := json.Marshal(lab.Vars{
				"ca_path": dir, "passphrase": passphrase, "name": "member", "sans": []string{member.Address, "extra.example"},
				"prefix": "2030-01-02", "valid_for": "30d", "profiles": "server,peer,client",
			})
			must(t, err)
			out := l.Certwright("module", "etcd_cert", l.WriteFile("args.json", string(same))).OK("2030-01-02client.crt")
			lacks(t, "the result", out.Stdout, `server.crt","action"`)
		}
		if len(l.Snapshot(ca.Cache).Files()) != 1 || len(l.Snapshot(member.Cache)) != 0 {
			t.Error("the binary is not in the cache of the delegate")
		}
	})
}

func TestAnsibleDocReadsEveryModuleAndTheRole(t *testing.T) {
	eachAnsible(t, func(t *testing.T, l *lab.Lab) {
		stubs, err := filepath.Glob(l.Checkout("plugins/modules/*.py"))
		must(t, err)
		names := make([]string, len(stubs))
		for i, stub := range stubs {
			names[i] = "certwright.kube." + strings.TrimSuffix(filepath.Base(stub), ".py")
		}
		text := l.Exec(l.AnsibleCommand("ansible-doc", names...)).OK("renew_before", "tarball", "EXAMPLES:")
		if n := strings.Count(text.Stdout, "RETURN VALUES:"); n != len(names) || text.Stderr != "" {
			t.Errorf("%d of %d pages are whole: %s", n, len(names), text.Stderr)
		}
		l.Exec(l.AnsibleCommand("ansible-doc", "-t", "role", "certwright.kube.pki")).OK("pki_ca_host", "pki_cache_dir")
	})
}
