package direct_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestViaAnsibleResolvesWhatOnlyAnsibleCan(t *testing.T) {
	t.Parallel()
	for _, version := range []string{lab.AnsibleOldest, lab.AnsibleNewest} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			l.Ansible = version
			if err := os.RemoveAll(l.Path("collections")); err != nil {
				t.Fatal(err)
			}
			certwright := func(args ...string) *lab.Result {
				t.Helper()
				cmd := l.Command(l.Binary(), args...)
				cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(l.Tool("ansible-playbook", version))+":"+os.Getenv("PATH"))
				return l.Exec(cmd)
			}
			hosts := l.Hosts("etcd", 2)
			inventory := l.Inventory(lab.Groups{"etcd": hosts}, lab.Vars{"pki_extra_sans": "{{ zones | map('regex_replace', '^', inventory_hostname ~ '.') | list }}"})
			id := "prod@" + l.WriteFile("password", "open sesame\n")
			l.Exec(l.AnsibleCommand("ansible-vault", "encrypt", "--vault-id", id, l.WriteFile(filepath.Dir(inventory)+"/group_vars/all.yml", "zones: [a.example.com]\n"))).OK()

			certwright("plan", "-i", inventory).Fails("--vault-id")
			certwright("plan", "-i", inventory, "--vault-id", id).Fails("pki_extra_sans", "--via-ansible")
			via := []string{"-i", inventory, "--vault-id", id, "--via-ansible"}
			if plan := certwright(append([]string{"plan", "--exit-code", "--limit", "etcd2"}, via...)...); plan.Code != 3 || strings.Contains(plan.Stdout, "etcd1") {
				t.Errorf("the plan for etcd2 ends with %d:\n%s", plan.Code, plan.Output)
			}
			certwright(append([]string{"apply"}, via...)...).OK()
			l.Run(l.Tool("openssl"), "x509", "-noout", "-text", "-in", hosts[1].File("server.crt")).OK("DNS:etcd2.a.example.com")

			broken := certwright("audit", "--via-ansible", "-i", inventory, "--vault-id", id, "-i", l.WriteFile("more.yml", "all:\n  vars:\n    pki_ca_passphrase: quince: jam\n"))
			if broken.Fails("more.yml"); broken.Code != 3 || strings.Contains(broken.Output, "quince") {
				t.Errorf("the audit of a broken inventory ends with %d:\n%s", broken.Code, broken.Output)
			}
			certwright("plan", "-i", inventory, "--via-ansible").Fails("--vault-id")
		})
	}
}
