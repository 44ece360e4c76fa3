package access_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/access"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/modules/certificate"
	module "github.com/certwright/certwright/modules/kubeconfig"
)

type vars = sitetest.Vars

// A cluster has its files and no API server. The tests with one are in test/access.
type cluster struct {
	*sitetest.Cluster
	t    *testing.T
	dest string
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Cluster: sitetest.New(t, t.TempDir(), "kubeadm", "control_plane:a"), t: t}
	c.dest = filepath.Join(c.Dir, "jo.conf")
	maps.Copy(c.Vars, vars{
		"pki_key_type": "ecdsa-p256", "pki_ca_key_type": "ecdsa-p256", "pki_user_key_type": "ecdsa-p256", "pki_endpoints": []string{},
		"pki_access": "grant", "pki_user": "jo", "pki_user_dest": c.dest,
	})
	return c
}

func (c *cluster) try(op site.Operation, extra vars) (*site.Result, error) {
	usual := maps.Clone(c.Vars)
	defer func() { c.Vars = usual }()
	maps.Copy(c.Vars, extra)
	return sitetest.Try(op, c.Job())
}

func (c *cluster) refuses(op site.Operation, extra vars, want string) {
	c.t.Helper()
	before := c.Snapshot()
	if _, err := c.try(op, extra); err == nil || !strings.Contains(err.Error(), want) || len(c.Differences(before)) > 0 {
		c.t.Errorf("with %v: got %v and changes to %q; want an error with %q", extra, err, c.Differences(before), want)
	}
}

func lifetime(file []byte) time.Duration {
	cert := mt.Must(pki.ParseCerts(file))[0]
	return cert.NotAfter.Sub(cert.NotBefore) - pki.Backdate
}

func (c *cluster) lasts(want time.Duration) {
	c.t.Helper()
	if got := lifetime(mt.Must(kubeconfig.Parse(mt.Must(os.ReadFile(c.dest)))).Cert.Data); got != want {
		c.t.Errorf("the certificate lasts %s, want %s", got, want)
	}
}

func TestWhatIsRefusedChangesNothing(t *testing.T) {
	c := newCluster(t)
	c.Site()
	for want, extra := range map[string]vars{
		"Kubernetes' own names":    {"pki_user": "system:node:a"},
		"no revoke could take":     {"pki_user": " System:admin"},
		"no group but its own":     {"pki_user_groups": "system:masters"},
		"has one role":             {"pki_user_role": "a", "pki_user_cluster_role": "b", "pki_user_namespace": "shop"},
		"pki_user_namespace":       {"pki_user_role": "deployer"},
		"not a namespace's name":   {"pki_user_cluster_role": "view", "pki_user_namespace": "shop,billing"},
		"not a role's name":        {"pki_user_cluster_role": "clusterrole/view"},
		"leave pki_user_merge out": {"pki_user_csr": "jo.csr", "pki_user_merge": true},
		"grant, list or revoke":    {"pki_access": "give"},
		"pki_user is not set":      {"pki_access": "revoke", "pki_user": ""},
		"set pki_layout":           {"pki_layout": "etcd", "pki_access": "list"},
		"no certificate is issued": {"pki_user_cluster_role": "view"},
		"jo keeps every grant":     {"pki_access": "revoke"},
		"only the cluster knows":   {"pki_access": "list"},
		"pki_user_max_valid_for":   {"pki_user_max_valid_for": "soon"},
	} {
		c.refuses(access.Operation, extra, want)
	}
}

func TestAnotherClustersCADirectorySignsForNobody(t *testing.T) {
	production, staging := newCluster(t), newCluster(t)
	production.Site()
	staging.HostVars["a"]["ansible_host"], staging.Vars["pki_ca_dir"] = "127.0.2.1", production.CADir
	before := production.Snapshot()
	staging.refuses(access.Operation, nil, "pki_confirm_ca_dir")
	staging.refuses(site.UserKubeconfig, nil, "pki_confirm_ca_dir")
	if touched := production.Differences(before); len(touched) > 0 {
		t.Errorf("the other cluster's runs touched %q", touched)
	}
	production.Down["a"] = true
	if _, err := production.try(site.UserKubeconfig, nil); err != nil {
		t.Errorf("with its own cluster down: %v", err)
	}
}

func TestTheCapHoldsForEveryWayOfIssuing(t *testing.T) {
	c := newCluster(t)
	c.Site()
	byModule := func() {
		mt.Call(t, module.Module, mt.Args{"ca_path": c.CADir, "dest": c.dest, "server": "https://127.0.1.1:6443", "user": "jo", "key_type": "ecdsa-p256", "force": true}).OK()
	}
	c.Vars["pki_user_max_valid_for"] = "12h"
	if result := mt.Must(c.try(site.UserKubeconfig, nil)); len(result.Warnings) > 0 {
		t.Errorf("nobody asked for more, and the warnings are %q", result.Warnings)
	}
	c.lasts(12 * time.Hour)
	result := mt.Must(c.try(site.UserKubeconfig, vars{"pki_user_valid_for": "2d"}))
	if sitetest.Warned(t, result, "lasts 12h and not 2d"); len(result.Changes) > 0 {
		t.Errorf("a capped certificate is reissued: %v", result.Changes)
	}
	mt.Must(c.try(site.UserKubeconfig, vars{"pki_user_valid_for": "1h"}))
	c.lasts(time.Hour)

	if changes := fmt.Sprint(c.Site().Changes); !strings.Contains(changes, "pki_user_max_valid_for: 12h") {
		t.Errorf("site changed %s", changes)
	}
	c.Settled()
	byModule()
	c.lasts(12 * time.Hour)
	for _, want := range []struct {
		name, ca string
		lasts    time.Duration
	}{{"jo", "kubernetes", 12 * time.Hour}, {"system:kube-scheduler", "kubernetes", pki.Year}, {"backup", "etcd", pki.Year}} {
		dest := filepath.Join(t.TempDir(), "host")
		mt.Call(t, certificate.Module, mt.Args{
			"ca_path": c.CADir, "name": "host", "dest": dest, "ca": want.ca, "usage": "client", "common_name": want.name, "key_type": "ecdsa-p256", "privileged": true,
		}).OK()
		if got := lifetime(mt.Must(os.ReadFile(dest + "/client.crt"))); got != want.lasts {
			t.Errorf("the certificate of %s lasts %s", want.name, got)
		}
	}
	mt.Must(c.try(site.UserKubeconfig, vars{"pki_user_max_valid_for": "1y", "pki_user_force": true}))
	c.lasts(12 * time.Hour)

	delete(c.Vars, "pki_user_max_valid_for")
	c.Site()
	byModule()
	c.lasts(pki.Year)
}
