package ansible_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/test/lab"
)

// TestTheOutputAloneSaysWhatHappened adopts a cluster, adds a name by a saved plan, and renews.
func TestTheOutputAloneSaysWhatHappened(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	cp, worker, log := l.Host("cp1"), l.Host("w1"), l.Path("renew.log")
	inventory := l.Inventory(lab.Groups{"control_plane": {cp}, "workers": {worker}}, lab.Vars{
		"pki_layout": "kubeadm", "pki_key_type": "ecdsa-p256", "pki_ca_key_type": "ecdsa-p256", "pki_endpoints": []string{},
		"pki_accept_downtime": true, "pki_health_command": "true",
		// The restart succeeds only if the playbook has told of it by then.
		"pki_restart_command": "for i in $(seq 200); do grep -q 'cp1: restart kube-apiserver' " + log + " && exit; sleep .1; done; exit 1",
	})
	l.Certwright("apply", "-i", inventory).OK()
	for _, dir := range []string{l.CADir, cp.State, worker.State} {
		must(t, os.RemoveAll(dir))
	}
	endsWith := func(output, want string) {
		t.Helper()
		t.Log(output)
		if before, _, _ := strings.Cut(output, "PLAY RECAP"); !strings.Contains(before[strings.LastIndex(before, "TASK ["):], want) {
			t.Errorf("the last task does not say %q", want)
		}
	}

	adopted := l.Site(inventory, "-e", "pki_adopt=true").OK("ca.crt, ca.key", ": adopted from the hosts")
	endsWith(adopted.Output, "Back that up: set pki_backup_dir and pki_backup_passphrase, and run certwright.kube.backup")

	name, plan, file := "pki_api_sans=lb.example.com", l.Path("plan.json"), l.Path("report.json")
	saved := l.Site(inventory, "-e", name, "-e", "pki_plan_out="+plan).Unchanged().Says("cp1 would change in ")
	endsWith(saved.Output, "run certwright.kube.site -e pki_plan="+plan)
	applied := playbook(l, inventory, "- {hosts: all, gather_facts: false, serial: 1, roles: [certwright.kube.pki]}",
		"-e", name, "-e", "pki_plan="+plan, "-e", "pki_report="+file).Changed(cp).Says("\n  apiserver.crt: names, +lb.example.com\n")
	first, _, _ := strings.Cut(applied.Output[strings.Index(applied.Output, "TASK ["):], "\nPLAY [")
	endsWith(first, "cp1 needs kube-apiserver restarted: run certwright.kube.renew")
	var run report.Run
	must(t, json.Unmarshal([]byte(l.ReadFile(file)), &run))
	if len(run.Hosts) != 2 || !slices.Equal(run.RestartHosts, []string{"cp1"}) || run.Hosts["cp1"].Changes[0].Detail != "+lb.example.com" {
		t.Errorf("the report is:\n%s", l.ReadFile(file))
	}

	renew := l.AnsibleCommand("ansible-playbook", "-i", inventory, "certwright.kube.renew", "-e", name)
	renew.Path, renew.Args = "/bin/sh", append([]string{"sh", "-c", `exec "$@" >` + log, "sh", renew.Path}, renew.Args[1:]...)
	renew.Env = append(renew.Env, "PYTHONUNBUFFERED=")
	result := l.Exec(renew)
	endsWith(l.ReadFile(log), "No service is waiting for a restart.")
	if result.OK(); !strings.Contains(l.ReadFile(log), "cp1: restarted kube-apiserver") {
		t.Error("the restart is not reported")
	}
	if !strings.Contains(l.ReadFile(log), "cp1: restart kube-apiserver\ncp1: healthy again\n") {
		t.Error("the end of the member's turn is not shown")
	}

	l.Site(inventory, "-e", "pki_addresses={{ansible_default_ipv4.address}}").Fails("pki_addresses", "playbooks gather no facts")
	other := l.WriteFile("other.ini", "[etcd]\nelsewhere ansible_connection=local\n[all:vars]\npki_ca_dir="+l.Path("other-ca"))
	l.Site(inventory, "-i", other).Fails("are of different clusters")
}
