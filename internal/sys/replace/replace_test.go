package replace

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/sys/disk"
)

func TestWhatMayBeReplaced(t *testing.T) {
	dir := t.TempDir()
	ca := mt.WriteCA(t, dir+"/ca/pki/ca", pki.Year, nil)
	leafKey := mt.Must(pki.GenerateKey(pki.ECDSAP256))
	leaf := mt.Must(ca.Issue(pki.Profile{CommonName: "a", Usage: pki.ClientAuth, ValidFor: pki.Day}, leafKey.Public(), time.Now()))
	cert, key := pki.EncodeCerts(ca.Cert), mt.Must(pki.EncodeKey(ca.Key))
	locked := mt.Must(pki.EncryptKey(ca.Key, "sesame"))
	for name, data := range map[string][]byte{
		"ca/certwright.json": []byte("{}"), "ca/notes": []byte("mine"), "ca/retired/1/ca.crt": cert,
		"other/root.crt": cert, "other/root.key": key, "other/both.pem": append(key, cert...), "cfssl/ca.pem": cert, "cfssl/ca-key.pem": key,
		"locked/ca.crt": cert, "locked/ca.key": locked, "easy/ca.crt": cert, "easy/private/ca.key": key,
		"host/ca.crt": cert, "host/a.crt": pki.EncodeCerts(leaf, ca.Cert), "host/a.key": mt.Must(pki.EncodeKey(leafKey)), "host/a.der": leaf.Raw, "host/locked.key": locked,
		"config": kubeconfig.Render(kubeconfig.Config{Server: "https://a"}), "notes": []byte("mine"), "empty": nil,
		"host/enc.json": mt.Must(secret.New(secret.Encryption, nil)), "host/enc.yaml": []byte("kind: EncryptionConfiguration\n"),
		"host/join": []byte(secret.Pin(cert) + "::server:x\n"), "host/users": mt.Must(secret.SetPasswords(nil, secret.Passwords{}, "k3s")),
		"host/token": []byte("x"), "host/agent-token": []byte("x"), "host/ipsec.psk": []byte("00"), "host/sealing.key": {1, 2}, "host/config.yaml": []byte("token: x"),
	} {
		mt.Write(t, filepath.Join(dir, name), data)
	}
	for link, target := range map[string]string{"to-key": "other/root.key", "to-folder": "ca/pki", "dangling": "ca/revoked.json", "loop": "loop"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	// A letter for each of Document, Kubeconfig, Pair and an earlier version: refused, kept or written.
	for want, names := range map[string]string{
		"rrrr": "ca/pki/ca.key ca/pki/sa.key ca/certwright.json ca/ledger.jsonl ca/.lock ca/retired/1/ca.crt ca/rotation/x to-folder/ca.crt dangling " +
			"other/root.crt other/root.key other/both.pem cfssl/ca.pem cfssl/ca-key.pem locked/ca.crt locked/ca.key easy/ca.crt easy/private/ca.key to-key loop host",
		"rrkw": "host/ca.crt host/a.crt host/a.key host/a.der host/locked.key " +
			"host/enc.json host/enc.yaml host/join host/users host/token host/agent-token host/ipsec.psk host/sealing.key host/config.yaml",
		"rkkw": "config ca/notes",
		"kkkw": "notes",
		"wwww": "empty absent ca/hosts/a/ca.crt ca/admin.conf",
	} {
		for name := range strings.FieldsSeq(names) {
			got := ""
			for _, o := range []Output{{Kind: Document}, {Kind: Kubeconfig}, {Kind: Pair}, {Ours: func(string) bool { return true }}} {
				switch keep, err := o.Check(filepath.Join(dir, name)); {
				case err != nil:
					got += "r"
				case keep:
					got += "k"
				default:
					got += "w"
				}
			}
			if got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
		}
	}
}

func TestACopyNeverReplacesAnother(t *testing.T) {
	path, now := mt.Write(t, t.TempDir()+"/out", []byte("1")), time.Now()
	for _, text := range []string{"2", "3"} {
		mt.Must(Output{}.Write(disk.File{Path: path, Data: []byte(text), Mode: 0o600}, now))
	}
	got := ""
	for _, name := range mt.Must(filepath.Glob(path + "*")) {
		got += string(mt.Must(os.ReadFile(name)))
	}
	if got != "312" {
		t.Errorf("the files hold %s", got)
	}
}
