package site_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

const (
	kubeConf   = "../../../kubernetes/"
	encryption = kubeConf + "ssl/secrets_encryption.yaml"
)

// sprayed has two members that are the control plane too, and a worker. Nothing listens.
func sprayed(t *testing.T, vars sitetest.Vars) sitetest.Kubespray {
	c := cluster(t, t.TempDir(), "kubespray")
	maps.Copy(c.Vars, sitetest.Vars{"pki_endpoints": []string{}, "pki_restart_command": "true", "pki_health_command": "true", "pki_accept_downtime": true})
	closed, err := net.Listen("tcp", "127.0.1.1:0")
	must(t, err)
	_, c.Vars["kube_apiserver_port"], _ = net.SplitHostPort(closed.Addr().String())
	must(t, closed.Close())
	maps.Copy(c.Vars, vars)
	for _, own := range c.HostVars {
		own["ip"] = own["ansible_host"]
	}
	return sitetest.Kubespray{Cluster: c}
}

// next returns the names of the files that kubespray's next run changes.
func next(k sitetest.Kubespray) []string {
	k.T.Helper()
	before := k.Snapshot()
	k.Run()
	var names []string
	for _, path := range k.Differences(before) {
		names = append(names, filepath.Base(path))
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// reachesEtcd fails unless each pair that a program shows to etcd is from the CA directory's CA, and that is all it trusts.
func reachesEtcd(k sitetest.Kubespray) {
	k.T.Helper()
	ca, err := os.ReadFile(k.CADir + "/ca.pem")
	must(k.T, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	check := func(host, dir, trust, cert, key string) {
		pair, err := tls.LoadX509KeyPair(k.File(host, dir+cert), k.File(host, dir+key))
		must(k.T, err)
		_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
		if trusted, _ := os.ReadFile(k.File(host, dir+trust)); err != nil || !bytes.Equal(trusted, ca) {
			k.T.Fatalf("%s: %s%s is refused (%v), or %s is another CA", host, dir, cert, err, trust)
		}
	}
	for _, host := range []string{"a", "b"} {
		// kubeadm's configuration names the first host's pair on all.
		for _, base := range []string{"member-" + host, "admin-" + host, "node-" + host, "node-a"} {
			check(host, "/etc/ssl/etcd/ssl/", "ca.pem", base+".pem", base+"-key.pem")
		}
	}
	for _, host := range []string{"a", "b", "c"} {
		check(host, "/etc/calico/certs/", "ca_cert.crt", "cert.crt", "key.pem")
	}
}

func TestKubespraysNextRun(t *testing.T) {
	for _, management := range []any{"none", nil} {
		t.Run(fmt.Sprint("cert_management ", management), func(t *testing.T) {
			t.Parallel()
			k := sprayed(t, sitetest.Vars{
				"cert_management": management, "calico_datastore": "etcd", "kube_encrypt_secret_data": true, "kube_encryption_resources": []string{"secrets", "configmaps"},
				"pki_api_sans": "api.example.com",
			})
			k.HostVars["b"]["kube_override_hostname"] = "node-7.example.com"
			k.Site()
			k.Run()
			k.Settled()
			survives := func(after string) {
				t.Helper()
				reachesEtcd(k)
				precious := k.Precious()
				changed := slices.DeleteFunc(next(k), func(name string) bool {
					// With its script, kubespray issues etcd's leaves anew on each run.
					return management != "none" && (strings.HasSuffix(name, ".pem") || name == "cert.crt") && name != "ca.pem" && name != "ca-key.pem"
				})
				// It links the plugin's files again, and writes the same key in its own words.
				if left := slices.DeleteFunc(changed, func(name string) bool { return name == "cert.crt" || name == "key.pem" }); len(left) > 0 {
					t.Fatalf("after %s, kubespray changed %q", after, left)
				}
				reachesEtcd(k)
				k.Keeps(precious)
				k.Settled()
				if server := configOf(k.Cluster, "c", kubeConf+"kubelet.conf").Server; !strings.HasPrefix(server, "https://localhost:") {
					t.Fatalf("after %s, the worker's server is %s", after, server)
				}
			}
			survives("site")
			k.Vars["pki_force"] = true
			_, err := sitetest.Try(rotate.Renew, k.Job())
			must(t, err)
			delete(k.Vars, "pki_force")
			survives("renew")
			k.Vars["pki_rotate_cas"] = "etcd-ca"
			if _, err = sitetest.Try(rotate.CAs, k.Job()); err == nil || !strings.Contains(err.Error(), "plugin/network") {
				t.Fatalf("Calico's pods did not hold up the last phase: %v", err)
			}
			k.Vars["pki_accept_dependents"] = "plugin"
			_, err = sitetest.Try(rotate.CAs, k.Job())
			must(t, err)
			survives("rotate_ca")

			k.Add("kube_control_plane", "d")
			k.HostVars["d"]["ip"] = k.HostVars["d"]["ansible_host"]
			k.Site("d")
			k.Run()
			// Kubespray has remade the others' certificates with the new host's names, and without those that only certwright knows.
			equal(t, k.Changes(k.Site()), "a "+k.File("a", "/etc/kubernetes/ssl/apiserver.crt")+" names", "b "+k.File("b", "/etc/kubernetes/ssl/apiserver.crt")+" names")
			survives("a join")
		})
	}
}

func TestKubespraysScriptNeedsTheKey(t *testing.T) {
	k := sprayed(t, sitetest.Vars{"pki_ca_keys_on_nodes": false})
	k.Refused(k.Job(), "ca-key.pem", "cert_management: none")
	k.Vars["cert_management"] = "none"
	k.Site()
	if _, err := os.Stat(k.Path("a", "ca-key.pem")); err == nil {
		t.Fatal("the key was sent although kubespray does not sign")
	}

	// A key that is imported, and that no host had, is not sent for kubespray's sake either.
	must(t, os.Remove(k.CADir+"/"+cadir.StateFile))
	must(t, os.Remove(k.CADir+"/"+cadir.HostsFile))
	k.Vars["cert_management"], k.Vars["pki_ca_keys_on_nodes"] = nil, nil
	_, err := sitetest.Try(site.Site, k.Job())
	if sent, _ := filepath.Glob(k.Dir + "/*/etc/ssl/etcd/ssl/ca-key.pem"); err == nil || !strings.Contains(err.Error(), "cert_management: none") || len(sent) > 0 {
		t.Fatalf("the run gave %v, and sent %q", err, sent)
	}

	k.Vars["cert_management"], k.Vars["force_etcd_cert_refresh"], k.Vars["pki_ca_keys_on_nodes"] = "script", false, true
	k.Refused(k.Job(), "force_etcd_cert_refresh", "cert_management: none")
}

func TestKubespraysVariables(t *testing.T) {
	k := sprayed(t, sitetest.Vars{
		"kube_config_dir": "/etc/kubernetes", "kube_cert_dir": "/etc/kubernetes/certs", "etcd_kubeadm_enabled": true,
		"loadbalancer_apiserver": map[string]any{"port": 8443}, "apiserver_loadbalancer_domain_name": "lb.example.com",
		"pki_key_type": nil, "pki_ca_key_type": nil, "kube_asymmetric_encryption_algorithm": "ECDSA-P256", "kube_cert_validity_period": "2400h", "kube_ca_cert_validity_period": "24000h",
	})
	k.HostVars["a"]["kube_override_hostname"] = "Node-7.example.com"
	k.Site()
	k.Settled()
	api, ca, config := certOf(k.Cluster, "a", kubeConf+"pki/apiserver.crt"), certOf(k.Cluster, "a", kubeConf+"certs/etcd/ca.crt"), configOf(k.Cluster, "a", kubeConf+"kubelet.conf")
	days := func(cert *x509.Certificate) int { return int(cert.NotAfter.Sub(cert.NotBefore) / pki.Day) }
	got := fmt.Sprintln(config.Server, embeddedIn(t, config).Subject.CommonName, api.VerifyHostname("node-7.example.com"), pki.TypeOf(api.PublicKey), days(api), pki.TypeOf(ca.PublicKey), days(ca))
	if want := "https://lb.example.com:8443 system:node:node-7.example.com <nil> ecdsa-p256 100 ecdsa-p256 1000\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	k = sprayed(t, sitetest.Vars{"kube_etcd_cert_file": "cert.pem"})
	k.Refused(k.Job(), "kube_etcd_cert_file", "pki_external_etcd")
}

// prefixes returns what the values start with that a host's API server can read. It writes with the first.
func prefixes(c *sitetest.Cluster, host string) (all []string) {
	var config struct {
		Resources []struct {
			Providers []map[string]struct {
				Keys []struct{ Name, Secret string }
			}
		}
	}
	must(c.T, yaml.Unmarshal(c.Read(host, encryption), &config))
	for _, provider := range config.Resources[0].Providers {
		for kind, p := range provider {
			for _, key := range p.Keys {
				all = append(all, fmt.Sprintf("k8s:enc:%s:v1:%s:%s", kind, key.Name, key.Secret))
			}
		}
	}
	return all
}

// rekey takes the encryption key through a rotation, host by host, and fails if a server cannot read what is stored.
func rekey(c *sitetest.Cluster, stored ...string) (rounds int) {
	c.T.Helper()
	settings, err := config.NewCluster(c.Job().Inventory)
	must(c.T, err)
	settings.Settings.RunKey = bundle.NewKey()
	step := wire.Step{CASettings: settings.Settings, Subject: cadir.Encryption, Lease: cadir.Lease{ID: "test"}}
	take := func(action wire.Action) *wire.Stepped {
		step.Action = action
		out, err := authority.Take(wire.Call{Now: time.Now()}, &step)
		if must(c.T, err); out.Rotation != nil {
			step.From = out.Rotation.Phase
		}
		return out
	}
	for out := take(wire.Begin); out.Rotation != nil; out = take(wire.Advance) {
		for _, host := range []string{"a", "b"} {
			c.Site(host)
			stored = append(stored, prefixes(c, host)[0])
			for _, value := range stored {
				if !slices.Contains(prefixes(c, "a"), value) || !slices.Contains(prefixes(c, "b"), value) {
					c.T.Fatalf("in the phase %s, a server cannot read %.30s", step.From, value)
				}
			}
		}
		if settled := take(wire.Settle); step.From == cadir.Switch {
			stored, rounds = prefixes(c, "a")[:1], rounds+1
			for i, old := range prefixes(c, "a") {
				if scanned := slices.ContainsFunc(settled.Prefixes, func(p string) bool { return strings.HasPrefix(old, p) }); scanned != (i > 0) {
					c.T.Fatalf("etcd is scanned for %q, and the key %d is %.30s", settled.Prefixes, i, old)
				}
			}
		}
	}
	return rounds
}

// findings returns the audit's worrying findings about the files with a name.
func findings(c *sitetest.Cluster, name string) []finding.Finding {
	c.T.Helper()
	r, err := audit.Examine(context.Background(), c.Job(), audit.Caller{})
	must(c.T, err)
	return slices.DeleteFunc(r.Findings, func(f finding.Finding) bool { return filepath.Base(f.Path) != name || f.Severity == finding.OK })
}

func TestTheEncryptionKeySurvivesKubespray(t *testing.T) {
	for name, c := range map[string]struct {
		left   *strings.Replacer
		rounds int
	}{
		"as it was made":     {nil, 2},
		"another name":       {strings.NewReplacer("name: key", "name: key-1700000000"), 1},
		"another provider":   {strings.NewReplacer("secretbox", "aescbc"), 2},
		"another of the two": {strings.NewReplacer("secretbox", "aescbc", "name: key", "name: aescbckey"), 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := sprayed(t, sitetest.Vars{"kube_encrypt_secret_data": true})
			k.Site()
			if c.left != nil {
				for _, host := range []string{"a", "b"} {
					k.Write(host, encryption, []byte(c.left.Replace(string(k.Read(host, encryption)))))
				}
				orphan(k.Cluster)
				sitetest.Warned(t, k.Adopts(), "do not run kubespray")
				if found := findings(k.Cluster, "secrets_encryption.yaml"); len(found) != 2 || !strings.Contains(found[0].Fix, "rotate-secrets") {
					t.Fatalf("the audit found %+v", found)
				}
			}
			old := prefixes(k.Cluster, "a")
			if rounds := rekey(k.Cluster, old...); rounds != c.rounds {
				t.Errorf("it took %d rounds, want %d", rounds, c.rounds)
			}
			stored := prefixes(k.Cluster, "a")
			k.Run()
			if equal(t, prefixes(k.Cluster, "b"), stored...); stored[0] == old[0] || len(findings(k.Cluster, "secrets_encryption.yaml")) > 0 {
				t.Error("the key is the old one, or the finding stays")
			}
			k.Settled()
		})
	}
}

func TestAKeyThatKubesprayHasRenamedGetsItsNameBack(t *testing.T) {
	k := sprayed(t, sitetest.Vars{"kube_encrypt_secret_data": true})
	k.Site()
	for _, host := range []string{"a", "b"} {
		k.Write(host, encryption, bytes.Replace(k.Read(host, encryption), []byte("name: key"), []byte("name: key-1"), 1))
	}
	orphan(k.Cluster)
	k.Adopts()
	stored := prefixes(k.Cluster, "a")
	k.Run()
	stored = append(prefixes(k.Cluster, "a"), stored...)
	k.Refused(k.Job(), "secrets_encryption.yaml", "pki_adopt")
	k.Vars["pki_adopt"] = true
	k.Site()
	delete(k.Vars, "pki_adopt")
	equal(t, prefixes(k.Cluster, "b"), stored...)
	rekey(k.Cluster, stored...)
	if found := findings(k.Cluster, "secrets_encryption.yaml"); len(found) > 0 {
		t.Errorf("the audit found %+v", found)
	}
}
