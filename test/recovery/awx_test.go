package recovery

import (
	"os"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestTwoJobsFromFreshControllers(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	ca, hosts := l.Host("ca1"), l.Hosts("etcd", 3)
	// The example's inventory, and then the lab's, which says where its hosts really are.
	for _, h := range append(hosts, ca) {
		h.Vars["ansible_become"] = false
	}
	inventory := l.Inventory(lab.Groups{"etcd": hosts, "other": {ca}}, lab.Vars{"pki_ca_host": nil, "pki_ca_dir": "~/ca"})
	job := func(args ...string) *lab.Play {
		t.Helper()
		disk := t.TempDir()
		defer func() { must(t, os.RemoveAll(disk)) }()
		defer l.CloseConnections()
		cmd := l.AnsibleCommand("ansible-playbook", append([]string{
			"-i", l.Checkout("examples/awx/inventory.yml"), "-i", inventory, l.Checkout("examples/awx/site.yml"),
			"-e", `{"awx_job_id": 7, "pki_ca_passphrase": "open sesame"}`,
		}, args...)...)
		cmd.Dir, cmd.Env = disk, append(cmd.Env, "HOME="+disk, "AWX_PRIVATE_DATA_DIR="+disk, "AWX_ISOLATED_DATA_DIR="+disk)
		play := l.Exec(cmd).Play()
		for path, entry := range l.Snapshot(disk) {
			if strings.Contains(entry.Content, "PRIVATE KEY") || strings.Contains(entry.Content, "open sesame") {
				t.Errorf("the job left a secret in %s", path)
			}
		}
		return play
	}

	job("-e", "pki_ca_host=localhost").Fails("whose disk is lost", "pki_ca_dir_persistent")
	job().Changed(hosts...)
	untouched := watch(t, l, hosts)
	job().Unchanged()
	untouched()
	l.Verify(ca.Home+"/ca/ca.crt", hosts[0].File("server.crt"))
}
