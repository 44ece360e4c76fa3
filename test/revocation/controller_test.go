package revocation

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// The steps of "Move the CA to another host" in docs/tasks/recover.md, and then the record and a revocation, all from the controller.
func TestTheControllerMovesTheCAAndRevokes(t *testing.T) {
	l := lab.New(t)
	members, client, keepers := l.Hosts("etcd", 2), l.Host("client1"), l.Hosts("ca", 2)
	groups := lab.Groups{"etcd": members, "etcd_clients": {client}, "keepers": keepers}
	oldDir, newDir := keepers[0].FS("ca"), keepers[1].FS("ca")
	vars := lab.Vars{"pki_ca_host": "ca1", "pki_ca_dir": oldDir, "pki_backup_dir": l.Path("backups"), "pki_backup_passphrase": "open sesame\n"}
	inventory := l.Inventory(groups, vars)
	l.Certwright("apply", "-i", inventory, "--reason", "CHG-1 {{ as typed }}").OK("Saved ")
	// With this, the backup takes more than one message each way.
	filler := make([]byte, 9<<20)
	_, _ = rand.Read(filler)
	l.WriteFile(oldDir+"/filler", string(filler))

	var kept struct{ Head string }
	if err := json.Unmarshal([]byte(l.Certwright("ledger", "verify", "-i", inventory, "--format", "json").OK().Stdout), &kept); err != nil {
		t.Fatal(err)
	}
	l.Certwright("backup", "-i", inventory, "--out", "move.tar.age").OK("Saved ")
	vars["pki_ca_host"], vars["pki_ca_dir"] = "ca2", newDir
	inventory = l.Inventory(groups, vars)
	l.Certwright("restore", "-i", inventory, "--in", "move.tar.age", "--passphrase-file", l.WriteFile("passphrase", "open sesame"), "--reason", "CHG-2").OK("Files restored", "on ca2")
	l.Certwright("ledger", "verify", "-i", inventory, "--head", kept.Head).OK()
	l.Certwright("plan", "-i", inventory).OK("No changes")
	if err := os.RemoveAll(oldDir); err != nil || l.ReadFile(newDir+"/filler") != string(filler) {
		t.Fatalf("the filler differs, or %v", err)
	}
	_ = os.Remove(newDir + "/filler")

	var configs []lab.EtcdConfig
	for _, m := range members {
		config := m.Node("etcd").Etcd()
		config.Flags = []string{"--client-crl-file", m.File("ca.crl"), "--peer-crl-file", m.File("ca.crl")}
		configs = append(configs, config)
	}
	etcd := l.EtcdFrom(configs...)
	put := func(as lab.Credentials) *lab.Result {
		return l.Etcdctl(etcd, as, "put", "k", "v", "--command-timeout=1s")
	}
	own := members[1].Node("etcd").Credentials("ca", "peer")
	stolen := lab.Credentials{CA: own.CA, Cert: l.WriteFile("stolen.crt", l.ReadFile(own.Cert)), Key: l.WriteFile("stolen.key", l.ReadFile(own.Key))}
	put(stolen).OK()
	l.Certwright("revoke", "-i", inventory, "--host", "etcd2", "--reason", "INC-3").OK("revoked ")
	put(stolen).Fails()
	// Both members are needed for a write, and the restart of one makes the other connect anew.
	etcd.Members[0].Restart()
	l.Eventually("a write", func() error {
		_, err := own.Request("POST", "https://"+strings.TrimPrefix(strings.Split(etcd.Endpoints(), ",")[0], "https://")+"/v3/kv/put", `{"key": "aw==", "value": "dg=="}`)
		return err
	})

	// Playbooks and modules record their caller too.
	l.Playbook(inventory, l.WriteFile("play.yml", `
- import_playbook: certwright.kube.revoke
- import_playbook: certwright.kube.backup
- hosts: etcd1
  gather_facts: false
  tasks:
    - certwright.kube.etcd_cert: {ca_path: "{{ pki_ca_dir }}", name: outsider, profiles: [client]}
      delegate_to: ca2
`), "-e", "pki_revoke_hosts=client1 pki_reason=INC-4 awx_job_id=12 awx_user_name=jo").OK()
	var valid []struct{ Host, Actor, Reason string }
	if err := json.Unmarshal([]byte(l.Certwright("ledger", "list", "-i", inventory, "--valid", "--format", "json").OK().Stdout), &valid); err != nil || len(valid) != 8 {
		t.Fatalf("the valid certificates are %v; %v", valid, err)
	}
	for _, e := range valid {
		why := map[string]string{"etcd1": "CHG-1 {{ as typed }}", "etcd2": "INC-3", "client1": "INC-4", "outsider": "INC-4"}[e.Host]
		if e.Reason != why || (e.Actor == "jo (AWX job 12)") != (why == "INC-4") || e.Actor == "" {
			t.Errorf("the ledger has %+v", e)
		}
	}
	if saved, _ := filepath.Glob(l.Path("backups/*.tar.age")); len(saved) != 4 {
		t.Errorf("the backups are %q, want one of the first run, of each revocation and of the playbook", saved)
	}

	delete(groups, "etcd_clients")
	l.Certwright("audit", "-i", l.Inventory(groups, vars)).Fails("client1 has left the inventory", "pki_retired_hosts=client1")
}
