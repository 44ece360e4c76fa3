package custody_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/test/lab"
)

// A scene is one test's view of the server that all share, since a start takes longer than a test.
type scene struct {
	*lab.Lab
	*testing.T
	vault *lab.Vault
}

func TestVault(t *testing.T) {
	l := lab.New(t)
	vault := l.Vault()
	for _, test := range []struct {
		name string
		run  func(scene)
	}{
		{"key types", keyTypes}, {"smallest policy", smallestPolicy}, {"existing keys", existingKeys}, {"pinning", pinning},
		{"no signer needed", noSignerNeeded}, {"failures", failures}, {"batches", batches}, {"modules", modules},
		{"rotations", rotations}, {"recovery", recovery}, {"refusals", refusals}, {"kubeadm", kubeadm},
		{"transit parent", transitParent}, {"engine parent", engineParent}, {"offline root", offlineRoot}, {"etcd moves", etcdMoves},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(scene{l.With(t), t, vault}) })
	}
}

// etcd returns a cluster whose key is to be the named one, under the manual's policy.
func (s scene) etcd(key string, vars ...lab.Vars) *cluster {
	return newCluster(s.T, s.Lab, "etcd", signer("vault://transit/"+key), s.vault.Login(s.vault.Policy(key))).set(vars...)
}

func (s scene) has(key string) bool {
	_, err := s.vault.Try(http.MethodGet, "transit/keys/"+key, nil)
	return err == nil
}

func (s scene) latest(key string) int {
	return int(s.vault.Read("transit/keys/" + key)["latest_version"].(float64))
}

// shell runs the command that a message ends with, as Vault's administrator.
func (s scene) shell(said, start string) {
	s.Helper()
	command := regexp.MustCompile(`(?m)` + start + `.*$`).FindString(said)
	if command == "" {
		s.Fatalf("there is no %q in: %s", start, said)
	}
	cmd := s.Command("sh", "-c", command)
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(s.Tool("vault"))+":"+os.Getenv("PATH"), "VAULT_ADDR="+s.vault.URL, "VAULT_CACERT="+s.vault.CA, "VAULT_TOKEN="+s.vault.Root)
	s.Exec(cmd).OK()
}

func keyTypes(s scene) {
	for _, kind := range []pki.KeyType{pki.ECDSAP256, pki.ECDSAP384, pki.RSA2048, pki.Ed25519} {
		c := s.etcd(string(kind), lab.Vars{"pki_ca_key_type": kind})
		c.Site()
		c.verified()
		if got, keys := pki.TypeOf(c.ca().PublicKey), holding(s.Lab, c.CADir, "PRIVATE KEY"); got != kind || len(keys) > 0 {
			s.Errorf("asked for %s: got %s, and keys in %q", kind, got, keys)
		}
		if s.vault.Read("transit/keys/" + string(kind))["exportable"] != false {
			s.Errorf("the key %s can be exported", kind)
		}
		if info, err := os.Stat(c.CADir); err != nil || info.Mode().Perm() != 0o700 || s.ReadFile(c.CADir+"/.gitignore") != "*\n" || len(holding(s.Lab, c.CADir, "public_key")) != 1 {
			s.Errorf("the CA directory is not like a new one: %v", s.Snapshot(c.CADir).Files())
		}
	}
}

// Every other test runs under the manual's policy. Without any one of its rights, something fails.
func smallestPolicy(s scene) {
	rights := regexp.MustCompile(`"(read|update)"`)
	for i := range rights.FindAllString(s.vault.Policy("x"), -1) {
		key := fmt.Sprint("less", i)
		policy := s.vault.Policy(key)
		at := rights.FindAllStringIndex(policy, -1)[i]
		c := s.etcd(key, s.vault.Login(policy[:at[0]]+`"list"`+policy[at[1]:]))
		op := site.Operation(site.Site)
		if strings.HasSuffix(strings.Split(policy[:at[0]], "\" {")[strings.Count(policy[:at[0]], "\" {")-1], "rotate") {
			c.Site()
			op = rotate.CAs
		}
		c.fails(op, c.job(), "refuses transit/", key, "policy")
	}
}

func existingKeys(s scene) {
	s.vault.Write("transit/keys/theirs", lab.Vars{"type": "ecdsa-p384"})
	c := s.etcd("theirs")
	c.Refused(c.job(), "did not make it", "pki_ca_use_existing_key")
	c.set(lab.Vars{"pki_ca_use_existing_key": true, "pki_ca_key_type": nil}).Site()
	if c.verified(); pki.TypeOf(c.ca().PublicKey) != pki.ECDSAP384 || s.latest("theirs") != 1 {
		s.Error("the key that was there is not the CA's")
	}
	if c.rotate(); c.record("ca.signer").Version != 2 {
		s.Error("the option kept a rotation from making a key")
	}

	s.vault.Write("transit/keys/cipher", lab.Vars{"type": "aes256-gcm96"})
	c = s.etcd("cipher", lab.Vars{"pki_ca_use_existing_key": true})
	c.Refused(c.job(), "cannot sign certificates")

	s.Log("a run that fails after it has made the key knows the key again")
	c = s.etcd("orphan")
	c.fails(site.Site, c.job(s.vault.Login(strings.Replace(s.vault.Policy("orphan"), "sign/orphan", "sign/other", 1))), "refuses transit/sign/orphan")
	if c.Site(); s.latest("orphan") != 1 {
		s.Error("a second key was made")
	}
	other := s.etcd("orphan")
	other.Refused(other.job(), "another cluster's")
}

func pinning(s scene) {
	c := s.etcd("pinned")
	c.Site()
	s.vault.Write("transit/keys/pinned/rotate", nil)
	c.renew()
	c.verified()

	s.vault.Write("transit/keys/pinned/config", lab.Vars{"min_encryption_version": 2, "deletion_allowed": true})
	c.fails(rotate.Renew, c.job(force), "vault://transit/pinned", "version")
	s.vault.Delete("transit/keys/pinned")
	c.fails(rotate.Renew, c.job(force), "not found", "pki_ca_key_lost")
	s.vault.Write("transit/keys/pinned", lab.Vars{"type": "ecdsa-p256"})
	c.fails(rotate.Renew, c.job(force), "does not fit the public key")
	c.fails(rotate.CAs, c.job(), "did not make it")

	s.Log("the way out of a lost key")
	if err := os.Rename(c.CADir+"/ca.signer", c.Dir+"/lost"); err != nil {
		s.Fatal(err)
	}
	c.Refused(c.job(), "is missing, but the CA has existed")
	c.rotate(lab.Vars{"pki_ca_key_lost": true}, signer("vault://transit/pinned2"), s.vault.Login(s.vault.Policy("pinned2")))
}

// No login is given, so any call of Vault would fail.
func noSignerNeeded(s scene) {
	c := s.etcd("idle", lab.Vars{"pki_ca_valid_for": "1y"})
	plan := func(op site.Operation, vars ...lab.Vars) {
		s.Helper()
		job, before := c.job(append(vars, noLogin)...), c.Snapshot()
		job.Check = true
		result, err := op(s.Context(), job)
		if err != nil || len(result.Changes)+len(c.Changes(result)) == 0 || len(c.Differences(before)) > 0 {
			s.Fatalf("the plan for %v: %v, with %v, touched %q", vars, err, result, c.Differences(before))
		}
	}
	if plan(site.Site); s.has("idle") {
		s.Fatal("a plan made the key")
	}
	c.Site()
	renewCA := lab.Vars{"pki_renew_ca": true, "pki_ca_valid_for": "10y"}
	plan(rotate.Renew, force)
	plan(site.Site, renewCA)
	plan(site.Site, lab.Vars{"pki_retired_hosts": "b"})
	plan(rotate.CAs)
	c.run(site.Site, c.job(noLogin, signer(nil)))
	c.fails(rotate.Renew, c.job(force, noLogin), "pki_vault_addr")

	old := c.ca()
	c.run(site.Site, c.job(renewCA, signer(nil), lab.Vars{"pki_retired_hosts": "b"}))
	if c.verified(); !c.ca().NotAfter.After(old.NotAfter) || !pki.SameKey(c.ca().PublicKey, old.PublicKey) || s.latest("idle") != 1 {
		s.Error("the CA was not renewed with its key")
	}
	s.Lab.Run(s.Tool("openssl"), "crl", "-inform", "DER", "-noout", "-text", "-in", c.Path("a", "ca.crl")).OK("Serial Number")
}

func failures(s scene) {
	c := s.etcd("troubled")
	c.Site()
	refused := func(vars lab.Vars, texts ...string) {
		s.Helper()
		c.fails(rotate.Renew, c.job(force, vars), texts...)
		for _, secret := range []any{c.Vars["pki_vault_secret_id"], c.Vars["pki_vault_role_id"], "hvs.wrong-token"} {
			if strings.Contains(string(c.Output), secret.(string)) {
				s.Errorf("with %v, a secret was printed", texts)
			}
		}
	}
	token := func(token any) lab.Vars {
		return lab.Vars{"pki_vault_token": token, "pki_vault_role_id": nil, "pki_vault_secret_id": nil}
	}
	refused(token("hvs.wrong-token"), "refuses transit/sign/troubled", "has expired")
	refused(token(nil), "without a login")
	refused(lab.Vars{"pki_vault_secret_id": "wrong"}, "refuses the login")
	refused(lab.Vars{"pki_vault_token": s.vault.Root}, "give one of")
	refused(lab.Vars{"pki_vault_addr": "https://" + s.Address() + ":8200"}, "is down")
	refused(lab.Vars{"pki_vault_addr": "https://me:hvs.wrong-token@" + s.Address()}, "not of the form")
	refused(lab.Vars{"pki_vault_ca_cert": c.Path("a", "none")}, "pki_vault_ca_cert")
	s.Setenv("VAULT_SKIP_VERIFY", "true")
	refused(lab.Vars{"pki_vault_ca_cert": c.Path("a", "ca.crt")}, "is not trusted")

	s.vault.Write("sys/quotas/rate-limit/low", lab.Vars{"path": "transit/", "rate": 1, "interval": "1h"})
	refused(nil, "is over quota", "5 times")
	s.vault.Delete("sys/quotas/rate-limit/low")

	s.vault.Write("sys/seal", nil)
	refused(nil, "is sealed")
	c.Settled()
	s.vault.Unseal()

	s.T.Run("slow", func(t *testing.T) {
		t.Setenv("VAULT_CLIENT_TIMEOUT", "300ms")
		_ = syscall.Kill(s.vault.PID(), syscall.SIGSTOP)
		defer func() { _ = syscall.Kill(s.vault.PID(), syscall.SIGCONT) }()
		refused(nil, "is too slow")
	})

	s.Log("the login as people give it: from a file with its newline, with the CA as text, or from the environment")
	c.renew(token(s.vault.Root+"\n"), lab.Vars{"pki_vault_ca_cert": s.ReadFile(s.vault.CA)})
	s.Setenv("VAULT_ADDR", s.vault.URL)
	s.Setenv("VAULT_TOKEN", s.vault.Root)
	s.Setenv("VAULT_CACERT", s.vault.CA)
	c.renew(noLogin, lab.Vars{"pki_vault_ca_cert": nil})
	for _, secret := range []any{s.vault.Root, c.Vars["pki_vault_secret_id"]} {
		if files := holding(s.Lab, c.Dir, secret.(string)); len(files) > 0 {
			s.Errorf("a login is stored in %q", files)
		}
	}
}

// A quota of far fewer calls than certificates is enough.
func batches(s scene) {
	c := s.etcd("many")
	for i := range 98 {
		c.Add("etcd", fmt.Sprint("host", i))
	}
	s.vault.Write("sys/quotas/rate-limit/few", lab.Vars{"path": "transit/", "rate": 150, "interval": "1h"})
	defer s.vault.Delete("sys/quotas/rate-limit/few")
	c.Site()
	c.verified()
}

func modules(s scene) {
	c := s.etcd("modules")
	c.module("cluster_ca", lab.Vars{"path": c.CADir, "signer": "vault://transit/modules"})
	c.module("etcd_cert", lab.Vars{"ca_path": c.CADir, "name": "one"})
	s.Verify(c.CADir+"/ca.crt", c.CADir+"/hosts/one/server.crt")
	c.module("certificate", lab.Vars{"ca_path": c.CADir, "name": "two", "ca": "etcd", "usage": "client"})
	c.module("etcd_cert", lab.Vars{"ca_path": c.CADir, "name": "two", "state": "revoked", "dest": c.CADir + "/hosts/two"})
	if err := c.Module("etcd_cert", lab.Vars{"ca_path": c.CADir, "name": "one"}); err != nil {
		s.Errorf("with nothing to sign and no login: %v", err)
	}
}

func rotations(s scene) {
	c := s.etcd("first", s.vault.Login(s.vault.Policy("first", "second")))
	c.Site()
	is := func(address string, version int) {
		s.Helper()
		if r := c.record("ca.signer"); r.Signer != address || r.Version != version || slices.Contains(holding(s.Lab, c.CADir, "PRIVATE KEY"), "ca.key") {
			s.Fatalf("the key is %+v, want version %d of %s", r, version, address)
		}
	}
	s.Log("with no address, the next key is where the last one was")
	said := c.rotate(signer(nil))
	is("vault://transit/first", 2)
	s.shell(said, "vault write")
	if versions := s.vault.Read("transit/keys/first")["keys"].(map[string]any); len(versions) != 1 {
		s.Errorf("the command has left %v", versions)
	}
	c.renew()

	c.run(rotate.CAs, c.job(lab.Vars{"pki_rotation_pause_after": "switch"}))
	is("vault://transit/first", 3)
	contains(s.T, c.run(rotate.CAs, c.job(lab.Vars{"pki_rotation_abandon": true})), "version 3", "which is in use")
	is("vault://transit/first", 2)
	c.fails(rotate.CAs, c.job(lab.Vars{"pki_ca_key_type": "ecdsa-p384"}), "a new name")

	contains(s.T, c.run(site.Site, c.job(signer("vault://transit/second"))), "keeps its key at vault://transit/first", "rotate_ca")
	contains(s.T, c.rotate(signer("vault://transit/second")), "vault delete transit/keys/first")
	is("vault://transit/second", 1)
	c.rotate(signer("file"))
	if files := s.Snapshot(c.CADir).Files(); !slices.Contains(files, "ca.key") || slices.Contains(files, "ca.signer") {
		s.Fatalf("the key is not in a file: %q", files)
	}
	s.Log("a key that the CA once had is its own")
	c.rotate()
	is("vault://transit/first", 4)
	c.Settled()
}

func recovery(s scene) {
	c := s.etcd("saved", signer("file"))
	c.Site()
	identity := s.Path("identity")
	recipient := regexp.MustCompile(`age1\w+`).FindString(s.Lab.Run(s.Tool("age-keygen"), "-o", identity).OK().Output)
	s.Lab.Run("cp", "-a", c.CADir, c.Dir+"/older").OK()
	c.set(signer("vault://transit/saved")).rotate()
	s.Certwright("backup", "--ca-dir", c.CADir, "--out", c.Dir+"/backup", "--recipient", recipient).OK("does not hold", "vault://transit/saved")
	for _, dir := range []string{"older", "empty"} {
		c.CADir = filepath.Join(c.Dir, dir)
		s.Certwright("restore", "--ca-dir", c.CADir, "--in", c.Dir+"/backup", "--identity", identity).OK("vault://transit/saved")
		if _, err := os.Stat(c.CADir + "/ca.key"); err == nil {
			s.Errorf("the %s directory has the old key", dir)
		}
		c.set(lab.Vars{"pki_ca_dir": c.CADir}).Settled()
	}
	c.renew(signer(nil))

	s.Log("with no backup, adoption finds the key, although it is not the latest version")
	s.vault.Write("transit/keys/saved/rotate", nil)
	c.CADir = filepath.Join(c.Dir, "adopted")
	c.set(lab.Vars{"pki_ca_dir": c.CADir})
	c.Refused(c.job(), "no second one is made")
	c.Refused(c.job(signer(nil), lab.Vars{"pki_adopt": true}), "no host has its key", "pki_ca_signer")
	c.run(site.Site, c.job(lab.Vars{"pki_adopt": true}))
	c.renew()
	if c.verified(); c.record("ca.signer").Version != 1 {
		s.Error("another version was adopted")
	}
}

func refusals(s scene) {
	const address, agent = "vault://transit/refused", "ssh-agent://SHA256:jrNq0Ea1nXkYc5Qm3hV8wZ2uTtL4oB7dPs9fGx6KiRA"
	root := lab.Vars{"pki_vault_addr": s.vault.URL, "pki_vault_ca_cert": s.vault.CA, "pki_vault_token": s.vault.Root}
	for _, row := range []struct {
		layout string
		vars   lab.Vars
		want   string
	}{
		{"k3s", signer(address), "pki_parent_signer"},
		{"rke2", signer(lab.Vars{"etcd": address}), "pki_ca_keys_on_nodes"},
		{"kubeadm", signer(address), "pki_ca_keys_on_nodes: false"},
		{"kubeadm", lab.Vars{"pki_ca_signer": agent, "pki_ca_keys_on_nodes": false}, "would share the key"},
		{"kubeadm", signer(lab.Vars{"etcd": address, "etcd/ca": "file"}), "are one CA"},
		{"etcd", signer(lab.Vars{"ectd": address}), `no CA "ectd"`},
		{"etcd", signer("vault://refused"), "vault://MOUNT/NAME"},
		{"etcd", signer("vault://transit/../sys/refused"), "vault://MOUNT/NAME"},
		{"etcd", signer("vault-pki://pki"), "not the address of a key"},
		{"etcd", signer([]string{address}), "neither an address"},
		{"etcd", signer("vault://nowhere/refused"), "has no such engine"},
		{"etcd", lab.Vars{"pki_parent_signer": address}, "pki_parent_cert"},
		{"etcd", lab.Vars{"pki_ca_singer": address}, "pki_ca_signer"},
	} {
		c := newCluster(s.T, s.Lab, row.layout, root, row.vars)
		c.Refused(c.job(), row.want)
	}
	if keys, _ := s.vault.Try(http.MethodGet, "transit/keys?list=true", nil); strings.Contains(fmt.Sprint(keys), "refused") {
		s.Errorf("a key was made: %v", keys)
	}
}

func kubeadm(s scene) {
	keysOn := func(c *cluster) []string {
		return slices.DeleteFunc(s.Snapshot(c.Path("a", "")).Files(), func(name string) bool { return !strings.HasSuffix(name, "ca.key") })
	}
	c := newCluster(s.T, s.Lab, "kubeadm", signer("vault://transit/kube"), lab.Vars{"pki_ca_keys_on_nodes": false},
		s.vault.Login(s.vault.Policy("kube-ca", "kube-etcd-ca", "kube-front-proxy-ca")))
	c.Site()
	s.Verify(c.Path("a", "pki/etcd/ca.crt"), c.Path("a", "pki/apiserver-etcd-client.crt"))
	if got := c.record("pki/etcd/ca.signer").Signer; len(keysOn(c)) > 0 || got != "vault://transit/kube-etcd-ca" {
		s.Errorf("etcd's key is %s, and the node has %q", got, keysOn(c))
	}
	c.module("kubeconfig", lab.Vars{"ca_path": c.CADir, "user": "jo", "server": "https://127.0.0.1:6443", "dest": c.Dir + "/jo.conf"})
	c.Refused(c.job(signer(nil), lab.Vars{"pki_ca_keys_on_nodes": nil}), "pki_ca_keys_on_nodes: false")

	s.Log("no program reads the key of etcd's CA")
	c = newCluster(s.T, s.Lab, "kubeadm", signer(lab.Vars{"etcd": "vault://transit/only"}), s.vault.Login(s.vault.Policy("only")))
	if c.Site(); !slices.Equal(keysOn(c), []string{"pki/ca.key", "pki/front-proxy-ca.key"}) {
		s.Errorf("the node has %q", keysOn(c))
	}
	c.Settled()
}
