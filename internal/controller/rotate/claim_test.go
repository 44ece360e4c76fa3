package rotate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/cadir"
)

// bare is a cluster whose commands do nothing, and succeed.
func bare(t *testing.T) *world {
	w := newWorld(t, "kubeadm", "control_plane:a,b,c")
	for _, v := range w.HostVars {
		v["pki_restart_command"] = "true"
	}
	w.set(vars{"pki_health_command": "true", "pki_accept_downtime": true, "pki_encrypt_secrets": true, "pki_accept_dependents": "all"})
	return w
}

func TestAnotherClusterWithTheSameNamesRotatesNothing(t *testing.T) {
	t.Parallel()
	production, staging := bare(t), bare(t)
	production.Site()
	move := func(w *world, to string) {
		for _, v := range w.HostVars {
			v["ansible_host"] = strings.Replace(fmt.Sprint(v["ansible_host"]), "127.0.1", to, 1)
		}
	}
	move(staging, "127.0.2")
	staging.Vars["pki_ca_dir"] = production.CADir
	refused := func(op site.Operation, extra vars) {
		t.Helper()
		before := production.Snapshot()
		staging.refuses(op, extra, "pki_confirm_ca_dir")
		if touched := production.Differences(before); len(touched) > 0 {
			t.Fatalf("the other cluster's run touched %q", touched)
		}
	}
	for _, op := range []site.Operation{rotate.CAs, rotate.Secrets, rotate.Renew} {
		refused(op, nil)
	}
	// Hosts that have moved are known by their files.
	move(production, "127.0.3")
	production.ok(rotate.CAs, vars{"pki_rotation_pause_after": cadir.Trust, "pki_rotate_cas": "etcd/ca"}, "Paused")
	refused(rotate.CAs, abandon)
}

func TestAReplacedKeyIsNotWarnedOf(t *testing.T) {
	t.Parallel()
	w := bare(t)
	w.Site()
	w.set(vars{"pki_retired_hosts": "c"})
	check := func(r *site.Result, gone string) {
		t.Helper()
		if said := strings.Join(r.Warnings, "\n"); strings.Contains(said, "c held "+gone) {
			t.Errorf("%s was replaced, and the warnings are:\n%s", gone, said)
		}
		sitetest.Warned(t, r, "c held the key of the CA ca,")
	}
	check(w.ok(rotate.CAs, vars{"pki_rotate_cas": "etcd/ca"}, "complete"), "the key of the CA etcd/ca")
	check(w.Site(), "the key of the CA etcd/ca")
	check(w.ok(rotate.Secrets, vars{"pki_rotate_secrets": cadir.ServiceAccount, "pki_token_overlap": 0}, "complete"), "the service-account key")
	check(w.Site(), "the service-account key")
}
