package site_test

import (
	"crypto/x509"
	"testing"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/wire"
)

func TestUndoTakesBackOnlyTheLastRun(t *testing.T) {
	c := ready(t, "etcd")
	c.HostVars["b"]["pki_extra_sans"] = "db.example"
	c.Site()
	c.HostVars["a"]["pki_extra_sans"] = "mistake.example"
	c.Site()
	undo := func(limit ...string) []string {
		r, err := sitetest.Try(site.Undo, c.Job(limit...))
		must(t, err)
		return c.Changes(r)
	}
	c.Down["a"] = true
	_, err := sitetest.Try(site.Undo, c.Job())
	says(t, err, "nothing is undone", "--limit")
	clear(c.Down)
	equal(t, undo(), "a peer.crt forced", "a server.crt forced")
	equal(t, undo())
	equal(t, undo("b"), "b peer.crt forced", "b server.crt forced")
}

func TestUndoBringsBackNothingRevoked(t *testing.T) {
	c := ready(t, "kubeadm")
	rewind := c.Checkpoint()
	refused := func() {
		t.Helper()
		before := c.Snapshot()
		_, err := sitetest.Try(site.Undo, c.Job("a"))
		says(t, err, "is revoked")
		equal(t, c.Differences(before))
	}
	for _, file := range []string{"pki/apiserver.crt", "pki/etcd/peer.crt"} {
		leaked := wire.Selection{Certs: []*x509.Certificate{certOf(c, "a", file)}}
		// The host remembers why it replaced the pair.
		_, err := revoke(t, c, leaked)
		must(t, err)
		c.Site()
		c.Down["localhost"] = true
		refused()
		clear(c.Down)
		rewind()

		// Only the CA host knows of a revocation that came later.
		c.Vars["pki_key_type"] = "ecdsa-p384"
		c.Site()
		_, err = revoke(t, c, leaked)
		must(t, err)
		refused()
		c.Vars["pki_key_type"] = "ecdsa-p256"
		rewind()
	}
}
