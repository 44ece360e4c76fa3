package rotate_test

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
)

const encryptionConfig, encryptionState = "cred/encryption-config.json", "cred/encryption-state.json"

const dynamicCert = "tls/dynamic-cert.json"

// A rancher stands in for servers that have started. It applies the documented checks of
// their commands, and like them takes its files from a datastore at each start. The lab
// has a fuller and slower stand-in, with a real etcd.
type rancher struct {
	*world
	datastore map[string][]byte
	commands  []string
	// deaf is set while the commands cannot reach their server.
	deaf bool
	// noAPI names a server with only etcd.
	noAPI string
	// stubborn is set while servers keep their dynamic certificate in any case.
	stubborn bool
}

func rancherWorld(t *testing.T, program string, extra vars) *rancher {
	k := &rancher{world: newWorld(t, program, "control_plane:a,b", "workers:n"), datastore: map[string][]byte{}}
	k.set(extra)
	k.set(vars{"pki_encrypt_secrets": true})
	k.Site()
	for _, host := range []string{"a", "b"} {
		k.Write(host, "db/state.db", nil)
		script := "#!/bin/sh\n" + k.command("$*", func(args string) error { return k.run(host, strings.Fields(args)) })
		if os.Chmod(moduletest.Write(t, k.Path(host, "../../../../../usr/local/bin/"+program), []byte(script)), 0o755) != nil {
			t.Fatal("cannot install the program")
		}
		k.HostVars[host]["pki_restart_command"] = k.command("server", func(string) error {
			for rel, data := range k.datastore {
				k.Write(host, rel, data)
			}
			// The dynamic certificate is kept, unless the trigger is there (pkg/cluster/https.go of k3s).
			if os.Remove(k.Path(host, "tls/dynamic-cert-regenerate")) == nil && !k.stubborn {
				_ = os.Remove(k.Path(host, dynamicCert))
			}
			k.reissue(host)
			return k.restart(host, "server")
		})
	}
	k.HostVars["n"]["pki_restart_command"] = k.command("agent", func(string) error { return errors.Join(k.restart("n", "agent"), k.join()) })
	if err := k.join(); err != nil {
		t.Fatal(err)
	}
	return k
}

// reissue is what a server that starts does about an API certificate which has expired.
func (k *rancher) reissue(host string) {
	const rel = "tls/serving-kube-apiserver.crt"
	if leaf := k.certs(host, rel)[0]; time.Now().After(leaf.NotAfter) {
		ca := &pki.CA{Cert: k.certs(host, "tls/server-ca.crt")[0], Key: must(pki.ParseKey(k.Read(host, "tls/server-ca.key"), ""))}
		k.Write(host, rel, again(leaf, ca, time.Now()))
	}
}

// again returns the file of a leaf's like, which lasts a day.
func again(leaf *x509.Certificate, ca *pki.CA, now time.Time) []byte {
	profile := pki.Profile{CommonName: leaf.Subject.CommonName, Usage: pki.UsageOf(leaf), Names: pki.NamesOf(leaf), ValidFor: pki.Day}
	return pki.EncodeCerts(must(ca.Issue(profile, leaf.PublicKey, now)), ca.Cert)
}

func isRoot(c *x509.Certificate) bool {
	return len(c.AuthorityKeyId) == 0 || bytes.Equal(c.AuthorityKeyId, c.SubjectKeyId)
}

func chains(cert *x509.Certificate, anchors, others []*x509.Certificate) ([][]*x509.Certificate, error) {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for i, c := range slices.Concat(anchors, others) {
		if !isRoot(c) {
			options.Intermediates.AddCert(c)
		} else if i < len(anchors) {
			options.Roots.AddCert(c)
		}
	}
	return cert.Verify(options)
}

// join is an agent's start: its token must name the servers' CA, which it then fetches.
func (k *rancher) join() error {
	hashed, certs := k.Read("a", "tls/server-ca.crt"), k.certs("a", "tls/server-ca.crt")
	if found, err := chains(certs[0], certs[1:], nil); err == nil {
		hashed = found[0][len(found[0])-1].Raw
	}
	// An agent of format 1 is pointed at a token inside the root.
	token, err := os.ReadFile(k.Path("n", "agent-token"))
	if err != nil {
		token = k.Read("n", "../agent-token")
	}
	if !bytes.HasPrefix(token, fmt.Appendf(nil, "K10%x::", sha256.Sum256(hashed))) {
		return errors.New("the token's CA hash does not match")
	}
	for _, name := range []string{"server-ca.crt", "client-ca.crt"} {
		k.Write("n", "../agent/"+name, k.Read("a", "tls/"+name))
	}
	return nil
}

func (k *rancher) run(host string, args []string) error {
	if args[0] == "--version" {
		return nil // A build that names no release.
	}
	if k.deaf {
		return errors.New("certificate has expired")
	}
	force := slices.Contains(args, "--force")
	k.commands = append(k.commands, args[1]+map[bool]string{true: " --force"}[force])
	if args[0] == "secrets-encrypt" {
		return k.encrypt(host, args[1])
	}
	staged := os.DirFS(strings.TrimPrefix(args[2], "--path="))
	return fs.WalkDir(staged, ".", func(rel string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data := must(fs.ReadFile(staged, rel))
		if base, ok := strings.CutSuffix(rel, ".crt"); ok {
			certs := must(pki.ParseCerts(data))
			_, unchained := chains(certs[0], k.certs(host, rel), certs[1:])
			if _, err := tls.X509KeyPair(data, must(fs.ReadFile(staged, base+".key"))); err != nil || (!force && (unchained != nil || len(certs) == 1)) {
				return fmt.Errorf("%s with %d certificates is refused: %w", rel, len(certs), errors.Join(err, unchained))
			}
		} else if rel == "tls/service.key" && !bytes.Contains(data, must(pki.EncodeKey(must(pki.ParseKey(k.Read(host, rel), ""))))) {
			return errors.New("the new service.key lacks the key that signs")
		}
		k.datastore[rel] = data
		return nil
	})
}

// encrypt follows pkg/server/handlers/secrets-encrypt.go of k3s.
func (k *rancher) encrypt(host, command string) error {
	if host == k.noAPI {
		return errors.New("apiserver disabled")
	}
	stage, _, _ := strings.Cut(string(k.Read(host, encryptionState)), "-")
	if !strings.Contains(map[string]string{"prepare": "start reencrypt_finished", "rotate": "prepare", "reencrypt": "rotate", "rotate-keys": "start"}[command], stage) ||
		!bytes.Equal(k.Read("a", encryptionState), k.Read("b", encryptionState)) {
		return fmt.Errorf("%s is refused in the stage %s, or while the servers differ", command, stage)
	}
	ring, err := secret.OpenKeyring(k.Read(host, encryptionConfig))
	switch stage = command; command {
	case "prepare":
		err = errors.Join(err, ring.Add("theirs"))
	case "rotate":
		err = errors.Join(err, ring.Swap("theirs"))
	case "rotate-keys":
		err = errors.Join(err, ring.Add("theirs"), ring.Swap("theirs"))
		fallthrough
	default:
		_, unsettled := ring.Settle("theirs")
		err = errors.Join(err, unsettled)
		stage = "reencrypt_finished"
	}
	config := must(ring.Bytes())
	for rel, data := range map[string][]byte{encryptionConfig: config, encryptionState: fmt.Appendf(nil, "%s-%x", stage, sha256.Sum256(config))} {
		k.datastore[rel] = data
		k.Write(host, rel, data)
	}
	return err
}

func (k *rancher) ran(want ...string) {
	k.t.Helper()
	if !slices.Equal(k.commands, want) {
		k.t.Fatalf("the commands were %q, want %q", k.commands, want)
	}
	k.commands = nil
	if r := k.Settled(); len(r.Warnings)+len(r.Hosts["b"].Warnings) > 0 {
		k.t.Fatalf("site warns: %q %q", r.Warnings, r.Hosts["b"].Warnings)
	}
}

func TestStartedServersRotateThroughTheirOwnCommands(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"k3s", "rke2"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			k := rancherWorld(t, program, nil)
			old, oldLeaf := k.certs("b", "tls/server-ca.crt"), k.certs("b", "tls/serving-kube-apiserver.crt")[0]
			config := moduletest.Write(t, k.Path("n", "../../../../../etc/rancher/"+program+"/config.yaml"), append([]byte("token: "), k.Read("n", "../agent-token")...))
			k.refuses(rotate.CAs, nil, "config.yaml holds a K10 token")
			moduletest.Write(t, config, nil)

			k.ok(rotate.CAs, pauseAfter(cadir.Switch))
			k.ran("rotate-ca")
			leaf := k.certs("b", "tls/serving-kube-apiserver.crt")
			_, newByOld := chains(leaf[0], old, leaf[1:])
			if _, oldByNew := chains(oldLeaf, k.certs("n", "../agent/server-ca.crt"), nil); errors.Join(newByOld, oldByNew) != nil || pki.IssuedBy(leaf[0], old[0]) {
				t.Fatalf("old and new nodes do not accept each other: %v, %v", newByOld, oldByNew)
			}
			k.ok(rotate.CAs, nil, "is complete")
			k.ran("rotate-ca")
			if _, err := chains(oldLeaf, k.certs("n", "../agent/server-ca.crt"), nil); err == nil {
				t.Fatal("the agent still trusts the old CA")
			}

			k.ok(rotate.Secrets, vars{"pki_token_overlap": 0})
			k.ran("prepare", "rotate", "reencrypt", "rotate-ca", "rotate-ca", "rotate-ca")
			if !bytes.Equal(must(os.ReadFile(filepath.Join(k.CADir, encryptionConfig))), k.Read("b", encryptionConfig)) {
				t.Fatal("the CA directory does not have the servers' key")
			}
		})
	}
}

func TestStartedServersSurviveInterruptionsAndAbandoning(t *testing.T) {
	t.Parallel()
	k := rancherWorld(t, "k3s", nil)
	k.crawl(rotate.Secrets, vars{"pki_rotate_secrets": "encryption"}, cadir.Encryption, func() {})
	k.ran("prepare", "rotate", "reencrypt")
	k.crawl(rotate.CAs, vars{"pki_rotate_cas": "server-ca"}, cadir.CAs, func() {})
	k.commands = nil

	old := k.Read("b", "tls/client-ca.crt")
	k.ok(rotate.CAs, pauseAfter(cadir.Switch))
	k.ok(rotate.CAs, abandon, "is abandoned")
	if k.ran("rotate-ca", "rotate-ca", "rotate-ca --force"); !bytes.Equal(old, k.Read("n", "../agent/client-ca.crt")) {
		t.Fatal("the old CA's file did not come back")
	}
}

func TestSecretboxIsRotatedInOneCommand(t *testing.T) {
	t.Parallel()
	k := rancherWorld(t, "k3s", nil)
	config := bytes.Replace(k.Read("a", encryptionConfig), []byte(`"aescbc"`), []byte(`"secretbox"`), 1)
	moduletest.Write(t, filepath.Join(k.CADir, encryptionConfig), config)
	k.Write("a", encryptionConfig, config)
	k.Write("b", encryptionConfig, config)
	k.crawl(rotate.Secrets, vars{"pki_rotate_secrets": "encryption"}, cadir.Encryption, func() {})
	if k.ran("rotate-keys"); bytes.Contains(k.Read("b", encryptionConfig), []byte("aescbckey")) {
		t.Fatal("the second server has the old key")
	}
}

func TestARenewedCAIsHandedToStartedServers(t *testing.T) {
	t.Parallel()
	k := rancherWorld(t, "k3s", vars{"pki_ca_valid_for": "2y"})
	old := k.certs("b", "tls/server-ca.crt")[0]
	k.set(vars{"pki_ca_valid_for": nil})
	k.ok(rotate.Renew, vars{"pki_renew_ca": true})
	k.ran("rotate-ca --force")
	if now := k.certs("n", "../agent/server-ca.crt")[0]; !pki.SameKey(now.PublicKey, old.PublicKey) || !now.NotAfter.After(old.NotAfter) {
		t.Fatalf("the agent has %s", pki.Describe(now))
	}
	k.ok(rotate.Renew, nil)
	k.restarted()
}

// expire makes the CAs, and the leaves that they signed, what they will be ten years on.
func (k *rancher) expire(names ...string) {
	past := time.Now().Add(-2 * pki.Day)
	for _, name := range names {
		rel := "tls/" + name + ".crt"
		was := k.certs("a", rel)[0]
		old := must(pki.NewCA(was.Subject.CommonName, must(pki.ParseKey(k.Read("a", "tls/"+name+".key"), "")), pki.Day, nil, past))
		file := pki.EncodeCerts(old.Cert)
		pins := strings.NewReplacer(secret.Pin(k.Read("a", rel)), secret.Pin(file), string(k.Read("a", rel)), string(file))
		for path := range k.Snapshot() {
			data, err := os.ReadFile(path)
			if err != nil {
				continue
			}
			aged := []byte(pins.Replace(string(data)))
			if certs, _ := pki.ParseCerts(data); len(certs) > 0 && !certs[0].IsCA && pki.IssuedBy(certs[0], was) {
				aged = again(certs[0], old, past)
			}
			if !bytes.Equal(aged, data) {
				moduletest.Write(k.t, path, aged)
			}
		}
	}
}

func TestAnExpiredCAOnStartedServers(t *testing.T) {
	t.Parallel()
	all := []string{"server-ca", "client-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca"}
	for name, c := range map[string]struct {
		program  string
		expired  []string
		op       site.Operation
		extra    vars
		sameKey  bool
		commands []string
	}{
		"replaced":     {"k3s", all, rotate.CAs, nil, false, []string{"rotate-ca --force", "rotate-ca"}},
		"one replaced": {"rke2", all[:1], rotate.CAs, nil, false, []string{"rotate-ca --force", "rotate-ca"}},
		"renewed":      {"rke2", all, rotate.Renew, vars{"pki_renew_ca": true}, true, []string{"rotate-ca --force"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := rancherWorld(t, c.program, nil)
			k.expire(c.expired...)
			old := k.certs("b", "tls/server-ca.crt")[0]
			k.refuses(rotate.Renew, nil, "expired")

			// The command goes through the server, which may no longer take it.
			k.deaf = true
			before := k.Snapshot()
			k.fails(c.op, c.extra, "certificate rotate-ca fails", "-ca.crt has expired")
			if touched := slices.DeleteFunc(k.Differences(before), func(path string) bool { return strings.HasPrefix(path, k.CADir) }); len(touched)+len(k.restarts) > 0 {
				t.Fatalf("without the datastore, the run touched %q and restarted %q", touched, k.restarts)
			}

			// One case has listeners, since a run gives those that are unwell some seconds to recover.
			if k.deaf = false; name == "replaced" {
				k.serve("server", "tls/serving-kube-apiserver", "tls/client-ca.crt", "a", "b")
				k.lenient = true
			}
			k.ok(c.op, c.extra)
			k.ran(c.commands...)
			trusted := k.certs("n", "../agent/server-ca.crt")
			for _, host := range []string{"a", "b"} {
				leaf := k.certs(host, "tls/serving-kube-apiserver.crt")
				if _, err := chains(leaf[0], trusted, leaf[1:]); err != nil {
					t.Errorf("the agent does not accept %s: %v", host, err)
				}
			}
			if pki.SameKey(trusted[0].PublicKey, old.PublicKey) != c.sameKey || slices.ContainsFunc(trusted, old.Equal) {
				t.Errorf("the agent has %s, and %d more", pki.Describe(trusted[0]), len(trusted)-1)
			}
		})
	}
}

func TestSecretsAreRotatedOnAServerWithAnAPI(t *testing.T) {
	t.Parallel()
	k := rancherWorld(t, "k3s", nil)
	k.Write("a", "../../../../../etc/rancher/k3s/config.yaml", []byte("disable-apiserver: true"))
	k.noAPI = "a"
	k.ok(rotate.Secrets, vars{"pki_rotate_secrets": "encryption", "pki_accept_downtime": true})
	k.ran("prepare", "rotate", "reencrypt")
}

func TestATokenForARenewedCAHoldsUpNothing(t *testing.T) {
	t.Parallel()
	k := rancherWorld(t, "k3s", vars{"pki_ca_valid_for": "2y"})
	k.set(vars{"pki_ca_valid_for": nil})
	const config = "../../../../../etc/rancher/k3s/config.yaml"
	k.Write("n", config, append([]byte("token: "), k.Read("n", "../agent-token")...))
	k.refuses(rotate.Renew, vars{"pki_renew_ca": true}, "no CA is renewed", "config.yaml holds a K10 token")
	k.Write("n", config, nil)
	k.ok(rotate.Renew, vars{"pki_renew_ca": true})
	k.Write("n", config, append([]byte("token: "), k.Read("n", "../agent-token")...))
	k.ok(rotate.Renew, nil)
}

func TestADynamicCertificateOfTheOldCAIsNeverAccepted(t *testing.T) {
	t.Parallel()
	k := rancherWorld(t, "k3s", nil)
	old := must(json.Marshal(map[string]any{"data": map[string][]byte{"tls.crt": k.Read("b", "tls/serving-kube-apiserver.crt")}}))
	k.Write("b", dynamicCert, old)
	k.stubborn = true
	k.fails(rotate.CAs, vars{"pki_rotate_cas": "server-ca", "pki_accept_dependents": "all", "pki_restart_timeout": "2s"}, "stays in its phase switch", "is from the old CA")
	k.stubborn = false
	k.set(vars{"pki_restart_timeout": "20s"})
	k.ok(rotate.CAs, nil, "is complete")

	// An earlier release may have left one behind.
	k.Write("b", dynamicCert, old)
	k.ok(rotate.Renew, nil)
	k.restarted("b server")
}
