package audit_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/test/lab"
)

// findings compares a JSON report's findings with lines of "severity reason host file".
func findings(t *testing.T, text string, want ...string) *finding.Report {
	t.Helper()
	r := &finding.Report{}
	check(t, json.Unmarshal([]byte(text), r))
	var got []string
	for _, f := range r.Findings {
		got = append(got, strings.TrimSuffix(fmt.Sprint(f.Severity, " ", f.Reason, " ", f.Host, " ", filepath.Base(f.Path)), " ."))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("findings are %q, want %q\n%s", got, want, strings.Join(report.Brief(r, 50), "\n"))
	}
	return r
}

func audit(t *testing.T, l *lab.Lab, inventory string, status int, want ...string) *finding.Report {
	t.Helper()
	result := l.Certwright("audit", "-i", inventory, "--format", "json")
	if result.Stdout == "" {
		t.Fatal(result.Output)
	}
	r := findings(t, result.Stdout, want...)
	if result.Code != status {
		t.Fatalf("exit status %d, want %d", result.Code, status)
	}
	return r
}

func states(r *finding.Report) string {
	var all []string
	for _, l := range r.Listeners {
		all = append(all, string(l.State))
	}
	return strings.Join(all, " ")
}

// opensslServer loads a pair once, as most servers do, and demands a client certificate.
func opensslServer(l *lab.Lab, ca, pair string) (*lab.Process, string) {
	address := l.Address() + ":8443"
	return l.Server("s_server", func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	}, l.Tool("openssl"), "s_server", "-www", "-accept", address, "-cert", pair+".crt", "-key", pair+".key", "-CAfile", ca, "-Verify", "2", "-verify_return_error"), address
}

func TestEtcdCluster(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Hosts("etcd", 3, lab.HostOptions{NoPython: true})
	for _, h := range hosts {
		h.Vars["pki_endpoints"] = []string{h.Address + ":2379", h.Address + ":2380"}
	}
	groups, one, two := lab.Groups{"etcd": hosts}, hosts[0], hosts[1]
	l.Certwright("apply", "-i", l.Inventory(groups, lab.Vars{"pki_ca_passphrase": "not given to the audit"})).OK()
	inventory := l.Inventory(groups, nil)
	etcd := l.Etcd(lab.Nodes("etcd", hosts...)...)

	dirs := []string{l.CADir, one.Root, one.State}
	var before []lab.Tree
	for _, dir := range dirs {
		before = append(before, l.Snapshot(dir))
	}
	one.Commands()
	if got := states(audit(t, l, inventory, 0)); got != strings.TrimSpace(strings.Repeat("current ", 6)) {
		t.Errorf("listeners: %s", got)
	}
	if commands := one.Commands(); len(commands) != 1 {
		t.Errorf("the audit ran %d commands on a host", len(commands))
	}
	l.Ansible = lab.AnsibleOldest
	play := l.Playbook(inventory, "certwright.kube.audit", "-vvv").Unchanged(hosts...)
	if l.Ansible = lab.AnsibleNewest; strings.Contains(play.Output, "PRIVATE KEY") {
		t.Error("a key is in the playbook's output")
	}
	findings(t, l.ReadFile("pki-audit/audit.json"))
	for i, dir := range dirs {
		if changed := before[i].Diff(l.Snapshot(dir)); len(changed) > 0 {
			t.Errorf("the audit changed %s: %q", dir, changed)
		}
	}
	if log := etcd.Members[0].Log(); strings.Contains(log, "didn't provide a certificate") {
		t.Errorf("the audit left errors in etcd's log:\n%s", log)
	}
	if result := l.Certwright("audit", "-i", inventory, "--warning", "2y").Says("WARNING: 9 warning", "certwright renew -i "+inventory+" --limit etcd1 -e pki_force=true"); result.Code != 1 {
		t.Errorf("exit status %d with a warning", result.Code)
	}

	t.Log("a process keeps its old certificate, while etcd picks up the new one")
	server, address := opensslServer(l, one.File("ca.crt"), one.File("server"))
	one.Vars["pki_endpoints"], one.Vars["pki_extra_sans"] = []string{address, one.Address + ":2379"}, "new.example"
	inventory = l.Inventory(groups, nil)
	audit(t, l, inventory, 1, "warning names etcd1 server.crt", "warning names etcd1 peer.crt")
	l.Certwright("apply", "-i", inventory, "-e", `{"pki_ca_passphrase": "not given to the audit"}`).OK()
	audit(t, l, inventory, 1, "warning not_served etcd1 server.crt")
	server.Restart()
	audit(t, l, inventory, 0)

	t.Log("etcd serves a new CA's leaves at once, but trusts that CA only after a restart")
	other := lab.Vars{"pki_ca_dir": l.Path("other-ca"), "pki_overwrite": true}
	l.Run(l.Binary(), "module", "cluster_ca", l.WriteFile("ca.json", `{"path": "`+l.Path("other-ca")+`"}`)).OK()
	hosts[2].Vars["pki_restart_command"] = etcd.Members[2].RestartCommand()
	alone := l.Inventory(lab.Groups{"etcd": hosts[2:]}, other)
	l.Certwright("apply", "-i", alone).OK()
	r := audit(t, l, alone, 1, "warning not_served etcd3 ca.crt", "warning not_served etcd3 ca.crt")
	l.Certwright(append(strings.Fields(r.Findings[0].Fix)[1:], "--check", "-e", "pki_accept_downtime=true")...).OK("etcd3", "restart")

	t.Log("the rest of the report comes despite a dead host, a hanging listener and damaged files")
	hanging, err := net.Listen("tcp", l.Address()+":0")
	check(t, err)
	defer hanging.Close()
	two.Vars["pki_endpoints"], two.Vars["pki_audit_timeout"] = hanging.Addr().String(), "1s"
	check(t, os.Truncate(two.File("client.crt"), 90))
	stateFiles, err := filepath.Glob(two.State + "/*/state.json")
	check(t, err)
	check(t, os.Truncate(stateFiles[0], 5))
	hosts[2].Stop()
	inventory = l.Inventory(groups, lab.Vars{"pki_audit_dir": l.Path("reports")})
	want := []string{"critical unreadable etcd2 client.crt", "warning unreadable etcd2", "warning unreachable etcd2 " + hanging.Addr().String(), "unknown unreachable etcd3"}
	audit(t, l, inventory, 2, want...)
	l.Playbook(inventory, "certwright.kube.audit").Fails("CRITICAL: 1 critical", "ansible-playbook certwright.kube.site -i "+inventory)
	findings(t, l.ReadFile("reports/audit.json"), want...)
	checkMetrics(l, l.ReadFile("reports/audit.prom"))
	check(t, os.Remove(l.Path("reports/audit.html")))
	l.Playbook(inventory, "certwright.kube.audit", "-e", "pki_audit_fail_on=never").Unchanged(hosts...)
	if !strings.Contains(l.ReadFile("reports/audit.html"), "client.crt") {
		t.Error("the page lacks the finding")
	}
	for _, args := range [][]string{{"-i", inventory, "--limit", "etcd3"}, {"-i", l.Path("absent.yml")}, {"--no-such-flag"}} {
		if result := l.Certwright(append([]string{"audit"}, args...)...); result.Code != 3 {
			t.Errorf("%q: exit status %d, want 3", args, result.Code)
		}
	}
}
