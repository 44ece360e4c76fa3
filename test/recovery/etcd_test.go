package recovery

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/test/lab"
)

// An etcdSite is three etcd members with data, and the CA directory that serves them.
type etcdSite struct {
	*lab.Lab
	t         *testing.T
	hosts     []*lab.Host
	etcd      *lab.Etcd
	inventory string
}

func newSite(t *testing.T) *etcdSite {
	s := &etcdSite{Lab: lab.New(t), t: t}
	s.hosts = s.Hosts("etcd", 3)
	s.inventory = s.Inventory(lab.Groups{"etcd": s.hosts}, nil)
	s.apply().OK()
	s.etcd = s.Etcd(lab.Nodes("etcd", s.hosts...)...)
	s.Etcdctl(s.etcd, s.etcd.Members[0].Client, "put", "answer", "still here").OK()
	for i, h := range s.hosts {
		h.Vars["pki_restart_command"], h.Vars["pki_health_command"] = s.etcd.Members[i].RestartCommand(), s.etcd.Members[i].HealthCommand()
	}
	s.inventory = s.Inventory(lab.Groups{"etcd": s.hosts}, nil)
	return s
}

func (s *etcdSite) apply(args ...string) *lab.Result {
	s.t.Helper()
	return s.Certwright(append([]string{"apply", "-i", s.inventory}, args...)...)
}

func (s *etcdSite) stop() {
	for _, m := range s.etcd.Members {
		m.Stop()
	}
}

// serves starts the members that are down, and reads the data through each.
func (s *etcdSite) serves() {
	s.t.Helper()
	for _, m := range s.etcd.Members {
		m.Launch()
	}
	for _, m := range s.etcd.Members {
		m.Wait()
		s.Etcdctl(&lab.Etcd{Members: []*lab.EtcdMember{m}}, m.Client, "get", "answer").OK("still here")
	}
}

// refuses checks that a client cannot reach the member any more.
func (s *etcdSite) refuses(m *lab.EtcdMember, why string) {
	s.t.Helper()
	_, err := m.Client.Request("GET", m.URL+"/health", "")
	if err == nil || !strings.Contains(err.Error(), why) {
		s.t.Fatalf("%s answered %v, want %q", m.Name, err, why)
	}
}

// backdate signs the CA, or else every leaf, again as it would be had it been made two years ago for one.
func (s *etcdSite) backdate(theCA bool) {
	then := time.Now().Add(-2 * pki.Year)
	key, err := pki.ParseKey([]byte(s.ReadFile(s.CADir+"/ca.key")), "")
	must(s.t, err)
	ca := &pki.CA{Cert: s.Certificates(s.CADir + "/ca.crt")[0], Key: key}
	if theCA {
		ca, err = ca.Renew(pki.Year, nil, then)
		must(s.t, err)
		s.WriteFile(s.CADir+"/ca.crt", string(pki.EncodeCerts(ca.Cert)))
	}
	for _, h := range s.hosts {
		s.WriteFile(h.File("ca.crt"), s.ReadFile(s.CADir+"/ca.crt"))
		for _, file := range []string{"server.crt", "peer.crt", "client.crt"} {
			if old := s.Certificates(h.File(file))[0]; !theCA {
				cert, err := ca.Issue(pki.Profile{CommonName: old.Subject.CommonName, Names: pki.NamesOf(old), Usage: pki.UsageOf(old), ValidFor: pki.Year}, old.PublicKey, then)
				must(s.t, err)
				s.WriteFile(h.File(file), string(pki.EncodeCerts(cert)))
			}
		}
	}
}

// The steps are the runbooks of docs/tasks/recover.md, one after the other on one cluster.
func TestRecoveries(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.etcd.Members[0]
	step := func(name string, do func(s *etcdSite)) {
		if !t.Run(name, func(t *testing.T) {
			sub := *s
			sub.Lab, sub.t = s.With(t), t
			do(&sub)
			sub.serves()
			sub.Certwright("plan", "-i", s.inventory, "--exit-code").OK()
		}) {
			t.FailNow()
		}
	}

	step("every leaf has expired", func(s *etcdSite) {
		s.backdate(false)
		s.refuses(first, "expired")
		s.stop()
		s.Site(s.inventory).Changed(s.hosts...)
		s.Certwright("undo", "-i", s.inventory).Fails("nothing is undone", "expired")
	})

	step("the CA has expired", func(s *etcdSite) {
		s.backdate(true)
		s.refuses(first, "expired")
		s.stop()
		s.apply().Fails("expired", "pki_renew_ca")
		before := s.Snapshot(s.hosts[0].Root)
		s.apply("-e", "pki_renew_ca=true").OK()
		if diff := before.Diff(s.Snapshot(s.hosts[0].Root)); !slices.Equal(diff, []string{"ca.crl: content", "ca.crt: content"}) {
			s.t.Fatalf("renewal changed %q", diff)
		}
		s.Verify(s.hosts[0].File("ca.crt"), s.hosts[1].File("server.crt"))
	})

	step("the last change must be undone", func(s *etcdSite) {
		untouched := watch(s.t, s.Lab, s.hosts)
		s.apply("--limit", "etcd1", "-e", "pki_addresses=192.0.2.1").OK()
		s.refuses(first, "192.0.2.1")
		s.Certwright("undo", "-i", s.inventory, "--limit", "etcd1", "--check", "--diff").OK("192.0.2.1", "as it was until")
		s.Playbook(s.inventory, "certwright.kube.undo", "--limit", "etcd1").Changed(s.hosts[0])
		untouched()
	})

	step("the CA host is lost, and there is a backup", func(s *etcdSite) {
		untouched := watch(s.t, s.Lab, s.hosts)
		passphrase := s.WriteFile("passphrase", "correct horse\n")
		s.Certwright("backup", "--ca-dir", s.CADir, "--out", "ca.tar.age", "--passphrase-file", passphrase).OK()
		must(s.t, os.RemoveAll(s.CADir))
		s.apply().Fails("already has a CA", "certwright restore")
		s.Certwright("restore", "--ca-dir", s.CADir, "--in", "ca.tar.age", "--passphrase-file", passphrase).OK()
		s.apply().OK()
		untouched()
		s.apply("--limit", "etcd2", "-e", "pki_key_type=ecdsa-p384").OK()
	})

	step("the CA host is lost, and a member has the key", func(s *etcdSite) {
		must(s.t, os.Rename(s.CADir+"/ca.key", s.hosts[2].File("ca.key")))
		must(s.t, os.RemoveAll(s.CADir))
		untouched := watch(s.t, s.Lab, s.hosts)
		s.apply("-e", "pki_adopt=true").OK()
		untouched()
		s.apply("--limit", "etcd3", "-e", "pki_key_type=ecdsa-p384").OK()
		must(s.t, os.Remove(s.hosts[2].File("ca.key")))
	})

	step("the CA host is lost, and the key with it", func(s *etcdSite) {
		old := s.Certificates(filepath.Join(s.CADir, "ca.crt"))[0]
		must(s.t, os.RemoveAll(s.CADir))
		s.apply("-e", "pki_adopt=true").Fails("no host has its key", "pki_ca_key_lost")
		s.apply("-e", "pki_adopt=true", "-e", "pki_ca_key_lost=true").OK("rotate_ca")
		s.Playbook(s.inventory, "certwright.kube.rotate_ca").Changed(s.hosts...)
		for _, h := range s.hosts {
			if trusted := s.Certificates(h.File("ca.crt")); len(trusted) != 1 || pki.SameKey(trusted[0].PublicKey, old.PublicKey) {
				s.t.Fatalf("%s still trusts the lost key", h.Name)
			}
		}
	})
}
