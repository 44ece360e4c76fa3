package custody_test

import (
	"bytes"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/test/lab"
)

// renews gives the CA a new end, under which the hosts' certificates must still verify up to the root.
func (c *cluster) renews(root string) {
	c.t.Helper()
	old, leaf := c.ca(), c.Read("a", "peer.key")
	longer := lab.Vars{"pki_renew_ca": true, "pki_ca_valid_for": "8y"}
	plan := c.job(longer, noLogin)
	plan.Check = true
	c.run(site.Site, plan)
	c.run(site.Site, c.job(longer))
	if !c.ca().NotAfter.After(old.NotAfter) || !pki.SameKey(old.PublicKey, c.ca().PublicKey) || !bytes.Equal(leaf, c.Read("a", "peer.key")) {
		c.t.Error("the CA was not renewed with its key")
	}
	c.lab.Verify(root, c.Path("a", "peer.crt"), "-untrusted", c.Path("a", "ca.crt"))
}

var twoYears = lab.Vars{"pki_ca_valid_for": "2y"}

func transitParent(s scene) {
	root := s.etcd("company")
	root.Site()
	s.vault.Write("transit/keys/company/rotate", nil)
	parent := lab.Vars{"pki_parent_signer": "vault://transit/company", "pki_parent_cert": root.CADir + "/ca.crt"}
	login := s.vault.Login(`path "transit/keys/company" { capabilities = ["read"] }` + "\n" + `path "transit/sign/company" { capabilities = ["update"] }`)
	c := newCluster(s.T, s.Lab, "etcd", parent, login, twoYears)
	c.Refused(c.job(lab.Vars{"pki_parent_cert": s.vault.CA}), "does not have the key of")
	c.Site()
	c.renews(root.CADir + "/ca.crt")
	c.renew(noLogin)

	k3s := newCluster(s.T, s.Lab, "k3s", parent, login)
	k3s.Refused(k3s.job(), "pki_accept_shared_root")
	k3s.set(lab.Vars{"pki_accept_shared_root": true}).Site()
	s.Verify(root.CADir+"/ca.crt", k3s.Path("a", "tls/server-ca.crt"))
}

func engineParent(s scene) {
	s.vault.Write("sys/mounts/pki", lab.Vars{"type": "pki", "config": lab.Vars{"max_lease_ttl": "100000h"}})
	made := s.vault.Write("pki/root/generate/internal", lab.Vars{"common_name": "company", "key_type": "ec", "ttl": "100000h"})
	root := s.WriteFile("engine.crt", made["certificate"].(string)+"\n")
	s.vault.Write("sys/mounts/pki/tune", lab.Vars{"max_lease_ttl": "768h"})

	parent := lab.Vars{"pki_parent_signer": "vault-pki://pki"}
	inFile := newCluster(s.T, s.Lab, "etcd", parent, twoYears, s.vault.Login(s.vault.EnginePolicy()))
	inFile.Refused(inFile.job(), "cut the CA's life short", "-max-lease-ttl")
	s.vault.Write("sys/mounts/pki/tune", lab.Vars{"max_lease_ttl": "100000h"})
	for _, c := range []*cluster{inFile, s.etcd("below", parent, twoYears, s.vault.Login(s.vault.EnginePolicy()+s.vault.Policy("below")))} {
		c.Site()
		c.renews(root)
		c.rotate()
		s.Verify(root, c.Path("a", "peer.crt"), "-untrusted", c.Path("a", "peer.crt"))
	}
}

func offlineRoot(s scene) {
	root := newCluster(s.T, s.Lab, "etcd")
	root.Site()
	answer := root.Dir + "/answer.crt"
	c := s.etcd("requested", lab.Vars{"pki_ca_csr": true, "pki_ca_signed_certs": answer})
	c.fails(site.Site, c.job(), "has yet to sign")
	signed := s.Lab.Run(s.Tool("openssl"), "x509", "-req", "-in", c.CADir+"/requests/ca.csr", "-copy_extensions", "copy", "-days", "800",
		"-CA", root.CADir+"/ca.crt", "-CAkey", root.CADir+"/ca.key").OK().Output
	s.WriteFile(answer, signed+s.ReadFile(root.CADir+"/ca.crt"))
	if c.Site(); s.latest("requested") != 1 || len(holding(s.Lab, c.CADir, "public_key")) != 1 {
		s.Errorf("the key of the request is not the only one: %q", holding(s.Lab, c.CADir, "public_key"))
	}
	c.verified()
}
