package storedtest

import (
	"os"
	"strings"
	"testing"

	"github.com/certwright/certwright/modules/openshift/host"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/modules/clusterca"
	"github.com/certwright/certwright/modules/etcdcert"
	"github.com/certwright/certwright/modules/openshift"
)

func TestTheFoldersOfEtcdCert(t *testing.T) {
	dir := Unpack(t, "etcd-cert") + "/ca"
	LosesNothing(t, dir)
	args := mt.Args{"ca_path": dir, "valid_for": Lifetime, "hosts": []any{
		mt.Args{"name": "n1", "sans": "10.0.0.1, a.example"}, mt.Args{"name": "backup", "profiles": "client", "prefix": "etcd-"},
	}}
	mt.Untouched(t, dir, func() {
		mt.Call(t, clusterca.Module, mt.Args{"path": dir}).Did()
		mt.Call(t, etcdcert.Module, args).Did()
	})
	tarball := Files(t, dir)["hosts/n1.tgz"]
	must(t, os.Remove(dir+"/hosts/n1.tgz"))
	mt.Call(t, etcdcert.Module, args).Did("n1.tgz:missing")
	equal(t, "the tarball has the same bytes", Files(t, dir)["hosts/n1.tgz"] == tarball, true)

	before := Files(t, dir)
	mt.Call(t, etcdcert.Module, args.With("force", true)).OK()
	after := Files(t, dir)
	equal(t, "the old key is retired", after["retired/hosts/n1/peer.key"] == before["hosts/n1/peer.key"], true)
	equal(t, "the key is the same", after["hosts/n1/peer.key"] == before["hosts/n1/peer.key"], false)
}

func TestTheFoldersOfOpenShift(t *testing.T) {
	d := Unpack(t, "openshift-roles")
	LosesNothing(t, d+"/ca")
	ca := mt.Args{
		"dir": d + "/ca", "cert": d + "/ca/ca.crt", "key": d + "/ca/ca.key", "index": d + "/ca/index.txt", "serial": d + "/ca/serial",
		"certs_dir": d + "/ca/certs", "generated_certs_dir": d + "/generated_certs", "valid_for": 54750,
	}
	config := mt.Args{
		"path": d + "/ca/openssl.cnf", "crl_dir": d + "/ca/crl", "crl_number": d + "/ca/crlnumber", "name": "etcd_ca", "request": "etcd_v3_req",
		"self": "etcd_v3_ca_self", "server": "etcd_v3_ca_server", "peer": "etcd_v3_ca_peer", "client": "etcd_v3_ca_client",
	}
	target := mt.Args{"host": "n1", "dir": d + "/etcd", "profiles": "server,peer", "state_dir": d + "/state"}
	play := func(redeploy bool) *mt.Result {
		survey := mt.Call(t, host.Survey, mt.Args{"target": target}).OK().Values
		mt.Call(t, openshift.CA, mt.Args{"ca": ca, "config": config, "surveys": []any{survey}}).Did()
		issued := mt.Call(t, openshift.Cert, mt.Args{
			"ca": ca, "subdir": "etcd-n1", "hostname": "n1", "ip": "10.0.0.1", "key_type": "ecdsa-p256", "survey": survey["survey"], "redeploy": redeploy,
		})
		return mt.Call(t, host.Install, mt.Args{"target": target, "delivery": issued.OK().Values["delivery"]}).OK()
	}
	before := Files(t, d)
	mt.Untouched(t, d, func() { play(false).Did() })

	must(t, os.Remove(d+"/etcd/peer.key"))
	play(false).Did("peer.key:missing")
	equal(t, "the lost key came back from the CA host", Files(t, d)["etcd/peer.key"] == before["etcd/peer.key"], true)

	play(true)
	after := Files(t, d)
	added, ok := strings.CutPrefix(after["ca/index.txt"], before["ca/index.txt"])
	if peer := firstCert([]byte(after["etcd/peer.crt"])); !ok || strings.Count(added, "\n") != 2 || !pki.IssuedBy(peer, firstCert([]byte(before["ca/ca.crt"]))) {
		t.Errorf("index.txt was\n%s\nand is\n%s", before["ca/index.txt"], after["ca/index.txt"])
	}
	for name, content := range before {
		if strings.HasPrefix(name, "state/") && strings.Contains(name, "/replaced/") && after[name] != content {
			t.Errorf("%s is lost", name)
		}
	}
}
