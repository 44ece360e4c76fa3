package backup_test

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
)

// closedPort returns an address that the test holds and that refuses connections.
func closedPort(t *testing.T) string {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(fd)
	must(t, err)
	return fmt.Sprint("127.0.0.1:", address.(*syscall.SockaddrInet4).Port)
}

// rotates runs a rotation on hosts where nothing is running.
func rotates(t *testing.T, c *sitetest.Cluster, op site.Operation, pauseAfter string) {
	t.Helper()
	c.Vars["pki_restart_command"], c.Vars["pki_health_command"], c.Vars["pki_endpoints"] = "true", "true", []string{}
	c.Vars["pki_accept_downtime"], c.Vars["pki_accept_dependents"], c.Vars["pki_rotation_pause_after"] = true, "all", pauseAfter
	c.Vars["pki_api_endpoint"] = closedPort(t)
	_, err := sitetest.Try(op, c.Job())
	must(t, err)
}

func TestBackupsAroundARotation(t *testing.T) {
	c, before := served(t, "etcd")
	rotates(t, c, rotate.CAs, "trust")
	during := take(t, c)
	must(t, os.RemoveAll(c.CADir))
	restore(t, during, c)
	rotates(t, c, rotate.CAs, "")
	after := take(t, c)

	refused(t, before, c, "different CA")
	if got := restore(t, during, c); len(got) > 0 {
		t.Fatalf("the finished rotation came back: %q", got)
	}
	must(t, os.Remove(c.CADir+"/ca.key"))
	refused(t, during, c, "replaced after the backup")

	// The hosts notice an older backup, and a newer one puts that right.
	for _, older := range []*backup.Snapshot{before, during} {
		must(t, os.RemoveAll(c.CADir))
		restore(t, older, c)
		c.Refused(c.Job(), "older copy", "restore a newer backup")
		restore(t, after, c)
		c.Settled()
		if _, err := os.Stat(c.CADir + "/rotation/ca.key"); err == nil {
			t.Fatal("the rotation's key is still in place")
		}
	}
}

func TestAControlPlaneWhoseCAKeysAreAllGone(t *testing.T) {
	c, _ := served(t, "kubeadm")
	old, account := c.Read("a", "pki/ca.crt"), c.Read("a", "pki/sa.key")
	for _, path := range []string{c.CADir, c.Path("a", "pki/ca.key"), c.Path("a", "pki/etcd/ca.key"), c.Path("a", "pki/front-proxy-ca.key")} {
		must(t, os.RemoveAll(path))
	}
	c.Vars["pki_adopt"], c.Vars["pki_ca_key_lost"] = true, true
	c.Adopts()
	take(t, c)
	delete(c.Vars, "pki_ca_key_lost")
	rotates(t, c, rotate.CAs, "")
	c.Settled()
	c.Sound()
	if bytes.Contains(c.Read("a", "pki/ca.crt"), old) || len(c.Read("a", "pki/ca.key")) == 0 || !bytes.Equal(c.Read("a", "pki/sa.key"), account) {
		t.Error("the old CA is still trusted, or the service-account key changed")
	}
}
