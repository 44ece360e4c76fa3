package openshift

import (
	"os"
	"strings"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
)

func (f *fixture) signByHand(ca *pki.CA, validFor time.Duration) {
	key := mt.Must(pki.ParseKey(f.read("etcd/server.key"), ""))
	profile := pki.Profile{CommonName: "n1", Names: []string{"10.0.0.1", "lb.example"}, Usage: pki.ServerAuth | pki.ClientAuth, ValidFor: validFor}
	mt.Write(f, f.dir+"/etcd/server.crt", pki.EncodeCerts(mt.Must(ca.Issue(profile, key.Public(), time.Now()))))
}

func (f *fixture) serves(want string) {
	f.Helper()
	if got := strings.Join(pki.NamesOf(mt.Must(pki.ParseCerts(f.read("etcd/server.crt")))[0]), " "); got != want {
		f.Errorf("the names are %s, want %s", got, want)
	}
}

func TestNamesFromAnotherToolStayUntilDropped(t *testing.T) {
	f := served(t)
	ca := mt.Must(pki.LoadCA(mt.Must(pki.ParseCerts(f.read("ca/signer.pem"))), mt.Must(pki.ParseKey(f.read("ca/private/signer.key"), ""))))
	f.signByHand(ca, 4*pki.Year)
	mt.Untouched(t, f.dir, func() { f.issue().Did().Warns("keeps the names lb.example"); f.play().Did() })

	f.signByHand(ca, pki.Day)
	f.play().OK()
	f.serves("10.0.0.1 lb.example n1")
	f.play().Did()
	f.play("redeploy", true, "extra_sans", "own.example").OK()
	f.serves("10.0.0.1 lb.example n1 own.example")
	f.play().OK()
	f.serves("10.0.0.1 lb.example n1")
	f.remove("etcd", "generated")
	f.play().OK()
	f.serves("10.0.0.1 lb.example n1")

	f.play("drop_names", true).OK()
	f.play("redeploy", true).OK()
	f.serves("10.0.0.1 n1")
}

func TestNamesOfAnotherCAAreNeitherSignedNorDroppedUnasked(t *testing.T) {
	f := served(t)
	f.signByHand(mt.WriteCA(t, t.TempDir()+"/ca", pki.Year, nil), pki.Year)
	mt.Untouched(t, f.dir, func() { f.issue().Fails("lb.example", "pki_drop_names") })
	f.play("drop_names", true).OK()
	f.serves("10.0.0.1 n1")
}

func TestInstallNeverWritesOverTheCA(t *testing.T) {
	f := served(t)
	f.remove("etcd/peer.key")
	_ = os.Symlink(f.dir+"/ca/private/signer.key", f.dir+"/etcd/peer.key")
	mt.Untouched(t, f.dir+"/ca/private", func() { f.play().Fails("left as it is") })
}
