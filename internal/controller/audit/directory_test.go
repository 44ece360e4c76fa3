package audit_test

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/inspect"
)

func TestThresholdsFollowShortLifetimes(t *testing.T) {
	t.Parallel()
	c := served(t, "etcd")
	c.HostVars["w"]["pki_valid_for"] = "7d"
	c.Site()
	c.audit()
	c.Vars["pki_audit_warning"] = "8d"
	c.audit("warning expiring w client.crt")
	delete(c.Vars, "pki_audit_warning")

	// With a week left of a hundred days, renewal is late.
	c.HostVars["w"]["pki_valid_for"] = "100d"
	c.audit("critical expiring w client.crt")
}

func TestCAKeysThatAreStillOnNodes(t *testing.T) {
	t.Parallel()
	c := served(t, "kubeadm")
	c.Vars["pki_ca_keys_on_nodes"] = false
	c.Write("a", "manifests/kube-controller-manager.yaml", []byte("- --cluster-signing-key-file=/etc/kubernetes/pki/ca.key\n"))
	run := func() {
		for _, fix := range c.fixes(audit.Caller{}) {
			_ = exec.Command("sh", "-c", fix).Run() // The audit says what came of it.
		}
	}
	if got := c.fixes(audit.Caller{}); len(got) != 6 {
		t.Fatalf("the fixes are %q", got)
	}
	run()
	c.audit("warning content a ca.key")
	c.check(os.Remove(c.Path("a", "manifests/kube-controller-manager.yaml")))
	run()
	c.audit()
	c.Settled()
}

func TestALoneEncryptionKeyIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	const file = "pki/encryption-config.yaml"
	c := served(t, "kubeadm")
	c.Vars["pki_encrypt_secrets"] = true
	c.Site()
	key := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{7}, 32))
	c.Write("a", file, bytes.Replace(c.Read("a", file), []byte(`"keys":[`), []byte(`"keys":[{"name":"newer","secret":"`+key+`"},`), 1))
	c.follow(c.audit("critical content a encryption-config.yaml").Findings[0].Fix)
	if c.audit(); !bytes.Contains(c.Read("a", file), []byte(key)) || !bytes.Contains(c.Read("b", file), []byte(key)) {
		t.Error("the key is lost")
	}
}

func TestAStaleMemberIsLeftToRenew(t *testing.T) {
	t.Parallel()
	c := served(t, "kubespray")
	pair := must(tls.LoadX509KeyPair(c.Path("a", "member-a.pem"), c.Path("a", "member-a-key.pem")))
	c.HostVars["a"]["pki_extra_sans"] = "new.example"
	c.Site()
	c.untouched().HostVars["a"]["pki_endpoints"] = c.listen(pair, c.cert("a", "ca.pem"))
	if fixes := c.fixes(audit.Caller{}); len(fixes) != 1 || !strings.Contains(fixes[0], "pki_adopt=true && certwright renew") {
		t.Errorf("the fixes are %q", fixes)
	}
}

func TestInspectFindsRevokedLeaves(t *testing.T) {
	t.Parallel()
	c := served(t, "etcd")
	old := c.Read("w", "client.crt")
	c.revoke(wire.Selection{Hosts: []string{"w"}})
	c.Site()
	c.check(os.WriteFile(c.CADir+"/kept.crt", old, 0o600))
	c.Write("w", "kept.crt", old)
	for _, path := range []string{c.CADir, c.CADir + "/kept.crt", c.Path("w", "")} {
		r := must(inspect.Paths(t.Context(), []string{path}, judge.Limits{}, c.cert("w", "client.crt").NotBefore.Add(pki.Day)))
		if len(r.Findings) != 1 || r.Findings[0].Reason != "revoked" || r.Status != finding.Critical {
			t.Errorf("%s has the findings %+v", path, r.Findings)
		}
	}
}
