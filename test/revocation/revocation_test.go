package revocation_test

import (
	"path/filepath"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestEtcdRefusesWhatIsRevoked(t *testing.T) {
	l := lab.New(t)
	member, clients := l.Host("etcd1"), l.Hosts("client", 2)
	groups := lab.Groups{"etcd": {member}, "etcd_clients": clients}
	vars := lab.Vars{"pki_ca_passphrase": "open sesame"}
	inventory := l.Inventory(groups, vars)
	l.Site(inventory).OK()

	config := member.Node("etcd").Etcd()
	config.Flags = []string{"--client-crl-file", member.File("ca.crl"), "--peer-crl-file", member.File("ca.crl")}
	etcd := l.EtcdFrom(config)
	put := func(as lab.Credentials) *lab.Result { return l.Etcdctl(etcd, as, "put", "k", "v") }
	leaked, leaving := clients[0].Node("etcd").Credentials("ca", "client"), clients[1].Node("etcd").Credentials("ca", "client")
	stolen := lab.Credentials{CA: leaked.CA, Cert: l.WriteFile("stolen.crt", l.ReadFile(leaked.Cert)), Key: l.WriteFile("stolen.key", l.ReadFile(leaked.Key))}
	put(stolen).OK()
	put(leaving).OK()

	revoke := []string{"revoke", "--ca-dir", l.CADir, "--passphrase-file", l.WriteFile("passphrase", "open sesame\r\n")}
	before := l.Snapshot(l.CADir)
	l.Certwright("revoke", "--ca-dir", l.CADir, "--host", "client1").Fails("passphrase")
	l.Certwright(append(revoke, "--host", "client1", "--host", "clinet2")...).Fails("nothing is revoked", "clinet2")
	l.Certwright(append(revoke, "--host", "client1", "--check")...).OK("would revoke")
	if changed := before.Diff(l.Snapshot(l.CADir)); len(changed) > 0 {
		t.Fatalf("changed: %q", changed)
	}
	l.Certwright(append(revoke, "--cert", stolen.Cert)...).OK("client1 client.crt", "--client-crl-file")
	l.Certwright(append(revoke, "--host", "client1")...).OK("Nothing to do")

	clients[1].Stop()
	vars["pki_retired_hosts"] = []string{"client2"}
	l.Site(l.Inventory(groups, vars)).Changed(member, clients[0])
	put(stolen).Fails()
	put(leaving).Fails()
	put(leaked).OK()
	if starts := etcd.Members[0].Starts(); starts != 1 {
		t.Errorf("etcd started %d times", starts)
	}

	l.Certwright("audit", "-i", l.Inventory(groups, vars)).OK()

	openssl, crl := l.Tool("openssl"), l.Path("crl.pem")
	l.Run(openssl, "crl", "-inform", "DER", "-in", member.File("ca.crl"), "-out", crl).OK()
	l.Verify(leaked.CA, leaked.Cert, "-crl_check", "-CRLfile", crl)
	l.Run(openssl, "verify", "-CAfile", leaked.CA, "-crl_check", "-CRLfile", crl, stolen.Cert).Fails("revoked")
}

func TestTheAuditFindsAnEtcdWithoutAList(t *testing.T) {
	l := lab.New(t)
	member, client := l.Host("etcd1"), l.Host("client1")
	groups := lab.Groups{"etcd": {member}, "etcd_clients": {client}}
	inventory := l.Inventory(groups, nil)
	l.Certwright("apply", "-i", inventory).OK()
	etcd := l.EtcdFrom(member.Node("etcd").Etcd())
	l.Certwright("audit", "-i", inventory).OK()
	l.Certwright("revoke", "--ca-dir", l.CADir, "--host", "client1").OK()
	l.Certwright("apply", "-i", inventory).OK()
	l.Certwright("audit", "-i", inventory).Fails("--client-crl-file", "--peer-crl-file", "certwright rotate-ca")

	member.Vars["pki_restart_command"] = etcd.Members[0].RestartCommand()
	inventory = l.Inventory(groups, lab.Vars{"pki_accept_downtime": true, "pki_accept_dependents": "client"})
	l.Certwright("rotate-ca", "-i", inventory).OK()
	l.Certwright("audit", "-i", inventory).OK()
}

func TestCAsThatOpenSSLMade(t *testing.T) {
	for usage, signs := range map[string]bool{"keyUsage=critical,keyCertSign": false, "subjectKeyIdentifier=none": true} {
		t.Run(usage, func(t *testing.T) {
			l := lab.New(t)
			index := l.WriteFile("old/index.txt", "")
			l.WriteFile("old/serial", "01")
			l.WriteFile("old/certs/.keep", "")
			dir := filepath.Dir(index)
			l.Run(l.Tool("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=old", "-days", "900",
				"-addext", usage, "-addext", "authorityKeyIdentifier=none", "-keyout", dir+"/ca.key", "-out", dir+"/ca.crt").OK()
			issue := []string{"module", "etcd_cert", l.WriteFile("args.json", `{"ca_path": "`+dir+`", "name": "app", "profiles": ["client"]}`)}
			l.Certwright(issue...).OK()

			if result := l.Certwright("revoke", "--ca-dir", dir, "--host", "app"); signs {
				result.OK("revoked 1 ")
				l.Run(l.Tool("openssl"), "crl", "-inform", "DER", "-in", dir+"/ca.crl", "-CAfile", dir+"/ca.crt", "-noout", "-text").OK("verify OK", "Serial Number: 01")
			} else {
				result.Fails("revoked 1 ", "does not allow it to sign revocation lists", "rotate_ca")
			}
			if got := l.ReadFile(index); got[0] != 'R' {
				t.Errorf("index.txt is %q", got)
			}
			l.Certwright(issue...).OK(`"revoked"`)
		})
	}
}
