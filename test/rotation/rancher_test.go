package rotation_test

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
)

// A ranch is a started cluster of the lab's stand-in for k3s or RKE2, with a real etcd.
type ranch struct {
	*lab.Lab
	*lab.Rancher
	t         *testing.T
	inventory string
}

// newRanch has one agent, and a server for each configuration.
func newRanch(t *testing.T, program string, configs ...string) *ranch {
	l := lab.New(t)
	servers, agents := l.Hosts("s", len(configs)), l.Hosts("a", 1)
	r := &ranch{l, l.Rancher(program, servers, agents), t, l.Inventory(lab.Groups{"server": servers, "agent": agents}, lab.Vars{"pki_restart_timeout": "90s"})}
	for i, config := range configs {
		r.Nodes[i].Configure("20-role", strings.ReplaceAll(config, "$FS", servers[i].FS("/")))
	}
	r.run("apply").OK()
	r.Start()
	return r
}

func (r *ranch) run(command string, vars ...string) *lab.Result {
	r.t.Helper()
	args := []string{command, "-i", r.inventory}
	for _, v := range vars {
		args = append(args, "-e", v)
	}
	return r.Certwright(args...)
}

// saw compares the events since the last call, other than leaves that a server reissued.
func (r *ranch) saw(want string) {
	r.t.Helper()
	events := slices.DeleteFunc(r.Events(), func(e string) bool { return strings.HasSuffix(e, " reissue") })
	if got := strings.Join(events, ", "); got != want {
		r.t.Fatalf("the events were\n%s, want\n%s", got, want)
	}
}

// rotation returns the events of replacing the server CA. In the last round, the leaves that the
// servers reissued lose the old CA that they carry.
func rotation(servers ...string) string {
	var round []string
	for _, s := range servers {
		round = append(round, s+" start", s+" trigger")
	}
	phase := slices.Concat([]string{servers[0] + " rotate-ca"}, round, []string{"a1 start"})
	return strings.Join(slices.Concat(phase, phase, round), ", ")
}

// reaches returns nil if a client with only this file of CAs can use the port on which nodes join.
func (r *ranch) reaches(n *lab.RancherNode, port, cas string) error {
	config, err := lab.Credentials{CA: cas}.TLS()
	if err != nil {
		return err
	}
	config.ServerName = "kubernetes"
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Get("https://" + n.Address + ":" + port + "/version")
	if err == nil {
		err = response.Body.Close()
	}
	return err
}

func TestK3sWithEmbeddedEtcd(t *testing.T) {
	t.Parallel()
	r := newRanch(t, "k3s", "cluster-init: true", "", "data-dir: $FS/srv/cluster")
	agent := r.Nodes[3]
	if _, err := os.Stat(agent.File("server")); err == nil {
		t.Error("the agent has a folder server, by which k3s would take it for one")
	}
	r.run("renew").OK()
	r.run("audit").OK()
	r.saw("")

	t.Log("certificates that only a start renews get one")
	agent.Age(300 * 24 * time.Hour)
	r.Nodes[1].Age(300 * 24 * time.Hour)
	r.run("renew").OK()
	r.saw("s2 start, a1 start")

	t.Log("members whose client port has only gRPC are healthy, and go one at a time")
	r.run("renew", "pki_force=true").OK()
	r.saw("s1 start, s2 start, s3 start, a1 start")
	r.Nodes[2].Stop()
	r.Certwright("renew", "-i", r.inventory, "--limit", "s1", "-e", "pki_force=true").Fails("would cost etcd its quorum", "s3")
	r.run("renew", "pki_force=true").OK()
	r.saw("s3 start, s1 start, s2 start, a1 start")

	t.Log("a release whose rotate-ca is unsound is refused before anything changes")
	before := r.Snapshot(r.CADir)
	r.Version = "v1.31.1+k3s1"
	r.run("rotate-ca").Fails("does not start", "v1.31.1+k3s1", "v1.31.2")
	if r.saw(""); r.ReadFile(r.CADir+"/tls/server-ca.crt") != before["tls/server-ca.crt"].Content {
		t.Fatal("the refused run changed the CA")
	}

	t.Log("every server makes its dynamic certificate anew")
	r.Version = "v1.31.2+k3s1"
	r.run("rotate-ca").OK("is complete")
	r.saw(rotation("s1", "s2", "s3"))
	r.run("audit").OK()
}

func TestRKE2WithEtcdApartFromTheAPIServers(t *testing.T) {
	t.Parallel()
	r := newRanch(t, "rke2", "disable-etcd: true", "disable-apiserver: true", "disable-apiserver: true", "disable-apiserver: true")
	r.Triggers = true
	r.run("renew").OK()
	r.run("audit").OK()
	r.saw("")

	t.Log("etcd has a quorum to spare, but there is no second API server")
	r.run("renew", "pki_force=true").Fails("s1", "leave no API server")
	r.saw("s2 start, s3 start, s4 start, a1 start")

	t.Log("a token that names the old CA is found where the unit has it")
	agent := r.Nodes[4]
	env := r.WriteFile(agent.FS("/usr/local/lib/systemd/system/rke2-agent.env"), "HOME=/root\nRKE2_TOKEN="+r.ReadFile(r.Nodes[1].File("server/agent-token")))
	r.run("rotate-ca", "pki_accept_downtime=true").Fails("does not start", env+" holds a K10 token")
	r.WriteFile(env, "HOME=/root\n")

	old := r.WriteFile("old-ca.crt", r.ReadFile(agent.File("agent/server-ca.crt")))
	r.run("rotate-ca", "pki_accept_downtime=true", "pki_rotate_cas=server-ca").OK("is complete")
	r.saw(rotation("s2", "s3", "s4", "s1"))
	if err, oldErr := r.reaches(r.Nodes[0], "9345", r.CADir+"/tls/server-ca.crt"), r.reaches(r.Nodes[0], "9345", old); err != nil || oldErr == nil {
		t.Fatalf("a client of the new CA gets %v, and one of the old %v", err, oldErr)
	}
}

func TestK3sServerWithOnlyEtcdIsNotTakenToLag(t *testing.T) {
	t.Parallel()
	r := newRanch(t, "k3s", "disable-apiserver: true", "disable-etcd: true", "disable-etcd: true")
	r.run("renew").OK()
	r.run("audit").OK()
	r.saw("")
	r.run("renew", "pki_force=true").Fails("s1", "would cost etcd its quorum, which is 1 of 1")
	r.saw("s2 start, s3 start, a1 start")
}
