package rotate_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ca/storedtest"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
)

// storedWorld runs on an archive's files.
func storedWorld(t *testing.T, layout, archive string) *world {
	if layout == "k3s" {
		w := rancherWorld(t, layout, nil).world
		// All goes but the stand-in's program.
		for _, pattern := range []string{"ca", "*.state", "*/var", "*/etc"} {
			for _, dir := range must(filepath.Glob(filepath.Join(w.Dir, pattern))) {
				if err := os.RemoveAll(dir); err != nil {
					t.Fatal(err)
				}
			}
		}
		storedtest.Load(t, w.Cluster, archive)
		return w
	}
	w := newWorld(t, layout, "control_plane:a,b", "workers:n")
	w.set(vars{"pki_external_etcd": true, "pki_encrypt_secrets": true})
	storedtest.Load(t, w.Cluster, archive)
	w.serve("kube-apiserver", "pki/apiserver", "pki/ca.crt", "a", "b")
	w.secrets()
	return w
}

// keysIn names the CAs, the token keys or the encryption keys in a file, in its order.
func keysIn(subject cadir.Subject, data []byte) (names []string) {
	switch subject {
	case cadir.CAs:
		for _, cert := range must(pki.ParseCerts(data)) {
			names = append(names, pki.KeyID(cert.PublicKey))
		}
	case cadir.ServiceAccount:
		for _, key := range must(pki.ParsePublicKeys(data)) {
			names = append(names, pki.KeyID(key))
		}
	case cadir.Encryption:
		for _, match := range keyName.FindAllSubmatch(data, -1) {
			names = append(names, string(match[1]))
		}
	}
	return names
}

func TestAStoredRotationResumesFromEveryPhase(t *testing.T) {
	t.Parallel()
	for layout, files := range map[string]map[cadir.Subject]string{
		"kubeadm": {cadir.CAs: "pki/ca.crt", cadir.ServiceAccount: "pki/sa.pub", cadir.Encryption: "pki/encryption-config.yaml"},
		"k3s":     {cadir.CAs: "tls/server-ca.crt", cadir.ServiceAccount: "tls/service.key", cadir.Encryption: encryptionConfig},
	} {
		for subject, file := range files {
			archive := func(phase cadir.Phase) string { return fmt.Sprint("rotation-", layout, "-", subject, "-", phase) }
			// The archives are of one rotation, so the first and the last show where it came from and was going.
			stored := func(phase cadir.Phase, file string) string {
				return keysIn(subject, must(os.ReadFile(filepath.Join(storedtest.Unpack(t, archive(phase)), "ca", file))))[0]
			}
			phases, oldFile := []cadir.Phase{cadir.Trust, cadir.Switch, cadir.Drop}, file
			if layout == "k3s" && subject == cadir.CAs {
				phases, oldFile = phases[1:], "rotation/"+file // Its rotation begins with switch.
			}
			old, next := stored(phases[0], oldFile), stored(cadir.Drop, file)
			for _, phase := range phases {
				t.Run(archive(phase), func(t *testing.T) {
					t.Parallel()
					w := storedWorld(t, layout, archive(phase))
					storedtest.LosesNothing(t, w.CADir)
					if phase != cadir.Drop {
						w.Settled()
					}
					op := site.Operation(rotate.CAs)
					if subject != cadir.CAs {
						op = rotate.Secrets
						w.set(vars{"pki_rotate_secrets": subject, "pki_token_overlap": 0})
					}
					result := w.ok(op, nil, "phase "+string(phase), "is complete")
					if phase != cadir.Trust && strings.Contains(strings.Join(result.Report, "\n"), "phase trust") {
						t.Errorf("the rotation began again: %q", result.Report)
					}
					for _, host := range []string{"a", "b"} {
						if keys := keysIn(subject, w.Read(host, file)); keys[0] != next || slices.Contains(keys, old) {
							t.Errorf("%s has %q, want %s without %s", host, keys, next, old)
						}
					}
					if w.Settled(); w.phase(subject) != "" {
						t.Error("the rotation is still on record")
					}
				})
			}
		}
	}
}

func TestAStoredRotationCanBeAbandoned(t *testing.T) {
	t.Parallel()
	w := storedWorld(t, "kubeadm", "rotation-kubeadm-ca-switch")
	storedtest.LosesNothing(t, w.CADir)
	old, key := w.certs("a", "pki/ca.crt")[1], must(os.ReadFile(w.CADir+"/rotation/pki/ca.key"))
	w.ok(rotate.CAs, abandon, "is abandoned")
	if w.endsWith(true, old, "pki/ca.crt"); !bytes.Equal(w.Read("b", "pki/ca.key"), key) {
		t.Error("the old key is not back")
	}
}
