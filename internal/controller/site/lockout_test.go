package site_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/secret"
)

func TestADamagedCAIsNeverReplaced(t *testing.T) {
	other := ready(t, "etcd")
	for _, file := range []string{"ca.crt", "ca.key"} {
		for name, damage := range map[string]func(path string, data []byte) error{
			"missing":   func(path string, _ []byte) error { return os.Remove(path) },
			"empty":     func(path string, _ []byte) error { return os.WriteFile(path, nil, 0o600) },
			"cut short": func(path string, data []byte) error { return os.WriteFile(path, data[:len(data)/2], 0o600) },
			"mismatched": func(path string, _ []byte) error {
				return errors.Join(os.Remove(path), os.Link(filepath.Join(other.CADir, file), path))
			},
			"both gone": func(path string, _ []byte) error {
				return errors.Join(os.Remove(filepath.Dir(path)+"/ca.crt"), os.Remove(filepath.Dir(path)+"/ca.key"))
			},
		} {
			t.Run(file+" "+name, func(t *testing.T) {
				c := ready(t, "etcd")
				path := filepath.Join(c.CADir, file)
				data, err := os.ReadFile(path)
				must(t, err)
				must(t, damage(path, data))
				if name == "both gone" {
					path = filepath.Join(c.CADir, "ca.crt")
				}
				c.Refused(c.Job(), path, "backup")
			})
		}
	}
}

func TestTheLedgerAloneShowsThatACAExisted(t *testing.T) {
	c := ready(t, "etcd")
	for _, path := range []string{"ca/ca.crt", "ca/ca.key", "ca/certwright.json", "ca/known-hosts.json", "host1", "host2", "host3"} {
		must(t, os.RemoveAll(filepath.Join(c.Dir, path)))
	}
	c.Refused(c.Job(), "ledger.jsonl", "No second CA")
}

func TestAnEmptyCAHostMakesNoSecondCA(t *testing.T) {
	for _, layoutName := range []string{"etcd", "kubeadm", "k3s"} {
		c := ready(t, layoutName)
		c.Vars["pki_ca_dir"] = filepath.Join(c.Dir, "new", "ca")
		c.Refused(c.Job(), "a, b", "pki_adopt", "restore", "rotate")

		c.Add(map[bool]string{true: "etcd", false: "control_plane"}[layoutName == "etcd"], "d")
		c.Refused(c.Job("d"), "a, b", "pki_adopt", "restore", "rotate")

		c.Down["a"], c.Down["b"], c.Down["c"] = true, true, true
		c.Refused(c.Job("d"), "a: a is unreachable", "pki_ignore_unreachable")
		c.Vars["pki_ignore_unreachable"] = true
		c.Site("d")
	}
}

func TestLeavesAloneShowThatACAExists(t *testing.T) {
	c := ready(t, "etcd")
	must(t, os.RemoveAll(c.CADir))
	for _, host := range c.Groups["all"] {
		must(t, os.Remove(c.Path(host, "ca.crt")))
		must(t, os.Remove(c.Path(host, "ca.crl")))
	}
	c.Refused(c.Job(), "already has a CA", "server.crt")
}

func TestAnotherClustersDirectory(t *testing.T) {
	first := cluster(t, t.TempDir(), "etcd")
	first.Vars["pki_cluster_name"] = "prod"
	first.Site()

	c := sitetest.New(t, t.TempDir(), "etcd", "etcd:x,y")
	c.Vars["pki_ca_dir"] = first.CADir
	c.Refused(c.Job(), "a, b, c", "x, y", "pki_confirm_ca_dir")
	c.Vars["pki_confirm_ca_dir"], c.Vars["pki_cluster_name"] = true, "test"
	c.Refused(c.Job(), `"prod"`, `"test"`)
	c.Vars["pki_cluster_name"], c.Vars["pki_layout"] = "prod", "openshift"
	c.Refused(c.Job(), "layout etcd, not openshift")
	c.Vars["pki_layout"] = "etcd"
	c.Site()
}

func TestNoCAIsMadeOnAJobsOwnDisk(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	c.Vars["awx_job_id"] = 7
	c.Refused(c.Job(), "AWX", "pki_ca_dir_persistent")
	delete(c.Vars, "awx_job_id")
	t.Setenv("AWX_ISOLATED_DATA_DIR", "/runner")
	c.Refused(c.Job(), "AWX_ISOLATED_DATA_DIR")
	c.Vars["pki_ca_dir_persistent"] = true
	c.Site()
	delete(c.Vars, "pki_ca_dir_persistent")
	c.Settled()
}

func TestAStartedServerKeepsItsBootstrapFiles(t *testing.T) {
	c := cluster(t, t.TempDir(), "k3s")
	c.Vars["pki_token"] = "first"
	c.Site()
	c.Vars["pki_token"] = "K10" + strings.Repeat("0", 64) + "::server:second"
	c.Write("a", "cred/passwd", append(c.Read("a", "cred/passwd"), "theirs,alice,alice,admins\n"...))
	c.Site()
	got, err := secret.ReadPasswords(c.Read("a", "cred/passwd"))
	must(t, err)
	if got != (secret.Passwords{Server: "second", Node: "second"}) || !strings.Contains(string(c.Read("a", "cred/passwd")), "alice") {
		t.Fatalf("before the first start: %s", c.Read("a", "cred/passwd"))
	}

	c.Write("b", "db/state.db", nil)
	c.Vars["pki_token"] = "third"
	c.Refused(c.Job("a"), "b: ", "k3s token rotate")
	delete(c.Vars, "pki_token")
	c.Vars["pki_encrypt_secrets"] = true
	c.Refused(c.Job(), "encryption-config.json", "k3s secrets-encrypt")
	delete(c.Vars, "pki_encrypt_secrets")
	c.Settled()
}
