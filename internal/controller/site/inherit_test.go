package site_test

import (
	"crypto/x509"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
)

func configOf(c *sitetest.Cluster, host, file string) kubeconfig.Config {
	c.T.Helper()
	config, err := kubeconfig.Parse(c.Read(host, file))
	must(c.T, err)
	return config
}

func embeddedIn(t sitetest.TB, config kubeconfig.Config) *x509.Certificate {
	t.Helper()
	certs, err := pki.ParseCerts(config.Cert.Data)
	must(t, err)
	return certs[0]
}

func editConfig(c *sitetest.Cluster, host, file string, edit kubeconfig.Config) {
	c.T.Helper()
	data, err := kubeconfig.UpdateOwn(c.Read(host, file), kubeconfig.Owner{Program: true}, edit)
	must(c.T, err)
	c.Write(host, file, data)
}

// selfRotate points a kubeconfig at a pair of the kubelet's own, and at a server unless that is empty.
func selfRotate(c *sitetest.Cluster, host, file, server string) {
	c.T.Helper()
	config := configOf(c, host, file)
	c.Write(host, "kubelet-client-current.pem", slices.Concat(config.Cert.Data, config.Key.Data))
	pair := kubeconfig.Source{Path: c.Path(host, "kubelet-client-current.pem")}
	editConfig(c, host, file, kubeconfig.Config{Server: server, Cert: pair, Key: pair})
}

func TestANewHostGetsWhatAdoptedHostsAgreeOn(t *testing.T) {
	for _, when := range []string{"after the adoption", "with the adoption"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, t.TempDir(), "kubeadm")
			stated := sitetest.Vars{"pki_api_endpoint": "https://lb.example.com:8443", "pki_service_cidr": "10.200.0.0/16", "pki_kubernetes_version": "1.28"}
			for name, value := range stated {
				c.Vars[name] = value
			}
			c.HostVars["a"]["pki_extra_sans"] = "only-a.example.com"
			c.Site()
			for name := range stated {
				delete(c.Vars, name)
			}
			delete(c.HostVars["a"], "pki_extra_sans")
			orphan(c)
			limit := []string{"d", "e"}
			if when == "with the adoption" {
				limit = nil
			} else if said := warnings(c.Adopts()); strings.Contains(said, "server") && strings.Contains(said, "kubelet.conf") {
				t.Errorf("an inventory that gives no endpoint was warned: %s", said)
			}
			c.Add("control_plane", "d")
			c.Add("workers", "e")
			c.Site(limit...)
			c.Settled()

			names := pki.NamesOf(certOf(c, "d", "pki/apiserver.crt"))
			if !slices.Contains(names, "lb.example.com") || !slices.Contains(names, "10.200.0.1") || slices.Contains(names, "only-a.example.com") ||
				slices.Contains(pki.NamesOf(certOf(c, "d", "pki/etcd/peer.crt")), "only-a.example.com") {
				t.Errorf("the new API server has the names %q", names)
			}
			equal(t, embeddedIn(t, configOf(c, "d", "admin.conf")).Subject.Organization, "system:masters")
			equal(t, certOf(c, "d", "pki/apiserver-kubelet-client.crt").Subject.Organization, "system:masters")
			equal(t, []string{configOf(c, "d", "admin.conf").Server, configOf(c, "e", "kubelet.conf").Server, configOf(c, "d", "scheduler.conf").Server},
				"https://lb.example.com:8443", "https://lb.example.com:8443", "https://127.0.1.4:6443")
			equal(t, []string{embeddedIn(t, configOf(c, "e", "kubelet.conf")).Subject.CommonName}, "system:node:e")

			// The default endpoint is then another host's.
			slices.Reverse(c.Groups["control_plane"])
			c.Site()
			equal(t, []string{configOf(c, "c", "kubelet.conf").Server}, "https://lb.example.com:8443")
		})
	}
}

func TestANewHostStopsWhereAdoptedHostsDisagree(t *testing.T) {
	c := ready(t, "kubeadm")
	editConfig(c, "a", "admin.conf", kubeconfig.Config{Server: "https://one.example.com:6443"})
	editConfig(c, "b", "admin.conf", kubeconfig.Config{Server: "https://two.example.com:6443"})
	orphan(c)
	c.Adopts()
	c.Add("workers", "d")
	if _, err := sitetest.Try(site.Site, c.Job("d")); err == nil || !strings.Contains(err.Error(), "set pki_api_endpoint") {
		t.Fatalf("got %v", err)
	}
	if _, err := os.Stat(c.Path("d", "")); err == nil {
		t.Fatal("the host got files")
	}
	c.Vars["pki_api_endpoint"] = "https://one.example.com:6443"
	c.Site("d")
}

func TestSubjectsThatEtcdReliesOn(t *testing.T) {
	for name, members := range map[string][]string{"several members": {"alpha", "beta"}, "one member": {"alpha"}} {
		t.Run(name, func(t *testing.T) {
			c := sitetest.New(t, t.TempDir(), "etcd", "etcd:"+strings.Join(members, ","), "etcd_clients:proxy")
			c.Site()
			subject := func(host, base, commonName string, groups ...string) {
				resign(c, c.CADir+"/ca", host, base, time.Now(), func(p *pki.Profile) { p.CommonName, p.Groups, p.ExactName = commonName, groups, true })
			}
			for _, host := range members {
				subject(host, "peer", "etcd-peers")
				subject(host, "server", host+".example.com", "servers")
			}
			subject("proxy", "client", "", "proxies")
			key, err := os.ReadFile(c.CADir + "/ca.key")
			must(t, err)
			c.Write("alpha", "ca.key", key)
			orphan(c)
			c.Adopts()

			c.Add("etcd", "gamma")
			c.Add("etcd_clients", "app")
			c.Vars["pki_key_type"] = "ecdsa-p384"
			c.Site()
			c.Settled()
			var got []string
			for _, file := range [][2]string{{"alpha", "peer"}, {"gamma", "peer"}, {"gamma", "server"}, {"proxy", "client"}, {"app", "client"}} {
				got = append(got, certOf(c, file[0], file[1]+".crt").Subject.String())
			}
			equal(t, got, "CN=etcd-peers", "CN=etcd-peers", "CN=gamma,O=servers", "O=proxies", "CN=app")
		})
	}
}

func TestAdoptionIssuesEveryStatedName(t *testing.T) {
	// Each is in another of the host's certificates.
	for variable, name := range map[string]string{"pki_api_sans": "localhost", "pki_extra_sans": "127.0.0.1", "pki_etcd_sans": "kubernetes"} {
		c := ready(t, "kubeadm")
		orphan(c)
		c.Vars[variable] = name
		c.Site()
		c.Settled()
		file := map[bool]string{false: "pki/apiserver.crt", true: "pki/etcd/server.crt"}[variable == "pki_etcd_sans"]
		if names := pki.NamesOf(certOf(c, "b", file)); !slices.Contains(names, name) {
			t.Errorf("with %s, %s has %q", variable, file, names)
		}
	}
}

func TestAKubeletFollowsTheInventoryOnlyFromItsOwnServer(t *testing.T) {
	c := cluster(t, t.TempDir(), "kubeadm")
	c.Add("workers", "local")
	c.Add("workers", "other")
	c.Site()
	selfRotate(c, "c", "kubelet.conf", "")
	selfRotate(c, "local", "kubelet.conf", "https://localhost:6443")
	selfRotate(c, "other", "kubelet.conf", "https://zone-b.example.com:6443")
	if said := warnings(c.Settled()); said != "" {
		t.Errorf("warned: %s", said)
	}
	for _, endpoint := range []string{"https://one.example.com:6443", "https://two.example.com:6443"} {
		c.Vars["pki_api_endpoint"] = endpoint
		c.Site()
		var got []string
		for _, host := range []string{"c", "local", "other"} {
			got = append(got, configOf(c, host, "kubelet.conf").Server)
		}
		equal(t, got, endpoint, "https://localhost:6443", "https://zone-b.example.com:6443")
	}
}

func TestOtherUsersOfAKubeconfigAreLeftAlone(t *testing.T) {
	for _, file := range []string{"admin.conf", "scheduler.conf"} {
		c := ready(t, "kubeadm")
		own, viewer := configOf(c, "a", file), configOf(c, "c", "kubelet.conf")
		viewer.User, viewer.Context = "viewer", "viewer"
		write := func(entries ...kubeconfig.Config) {
			var data []byte
			for _, entry := range entries {
				var err error
				data, err = kubeconfig.Merge(data, entry) // The first is the current context.
				must(t, err)
			}
			c.Write("a", file, data)
		}
		renewsOnlyItsOwn := func(keyType pki.KeyType) {
			t.Helper()
			c.Vars["pki_key_type"] = keyType
			c.Site("a")
			all, err := kubeconfig.ParseAll(c.Read("a", file))
			must(t, err)
			last := embeddedIn(t, all[len(all)-1])
			if !slices.Equal(all[0].Cert.Data, viewer.Cert.Data) || last.Subject.String() != embeddedIn(t, own).Subject.String() ||
				pki.TypeOf(last.PublicKey) != keyType || configOf(c, "a", file).User != "viewer" {
				t.Fatalf("%s: the viewer or the context changed, or its own user is %s with a key of %s", file, last.Subject, pki.TypeOf(last.PublicKey))
			}
		}
		write(viewer, own)
		c.Settled()
		orphan(c)
		c.Adopts()
		renewsOnlyItsOwn(pki.ECDSAP384)

		own.User = "renamed"
		write(viewer, own)
		renewsOnlyItsOwn(pki.ECDSAP384)
		if file == "admin.conf" {
			second := viewer
			second.User, second.Context = "second", "second"
			write(viewer, second)
			renewsOnlyItsOwn(pki.ECDSAP384)
		}

		write(viewer)
		c.Site("a")
		if user := configOf(c, "a", file).User; user == "viewer" {
			t.Errorf("%s: the entry viewer was given another identity", file)
		}
	}
}

func TestNamesAreNotDroppedWithALostKey(t *testing.T) {
	c := cluster(t, t.TempDir(), "kubeadm")
	c.Vars["pki_api_sans"], c.HostVars["a"]["pki_extra_sans"] = "lb.example.com", "only-a.example.com"
	c.Site()
	c.Vars["pki_api_sans"], c.HostVars["a"]["pki_extra_sans"] = nil, nil
	orphan(c)
	must(t, os.Remove(c.Path("a", "pki/apiserver.key")))
	for range 2 {
		if _, err := sitetest.Try(site.Site, c.Job()); err == nil || !strings.Contains(err.Error(), "would lack its names only-a.example.com;") {
			t.Fatalf("got %v", err)
		}
	}
	c.HostVars["a"]["pki_extra_sans"] = "only-a.example.com"
	c.Site()
	must(t, certOf(c, "a", "pki/apiserver.crt").VerifyHostname("lb.example.com"))
}

func TestAKubeletThatCannotRenewItselfIsRenewed(t *testing.T) {
	c := ready(t, "kubeadm")
	config := configOf(c, "c", "kubelet.conf")
	selfRotate(c, "c", "kubelet.conf", "")
	c.Write("c", "own.crt", config.Cert.Data)
	for _, row := range []struct{ age, changes int }{{320, 0}, {345, 1}} {
		resign(c, c.CADir+"/pki/ca", "c", "own", time.Now().AddDate(0, 0, -row.age), nil)
		c.Write("c", "kubelet-client-current.pem", slices.Concat(c.Read("c", "own.crt"), config.Key.Data))
		if got := c.Changes(c.Site()); len(got) != row.changes {
			t.Errorf("after %d days of a year, the changes are %q", row.age, got)
		}
	}
	c.Settled()
}
