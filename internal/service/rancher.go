package service

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/bundle"
	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/secret"
	"github.com/certwright/certwright/internal/shell"
	"github.com/certwright/certwright/internal/store"
)

// program runs k3s or rke2 against this host's server.
func (m *machine) program(ctx context.Context, args ...string) error {
	w := m.Want
	name := w.Layout.Program
	path, err := exec.LookPath(name)
	// sudo's PATH often lacks the folders that their installers use.
	for _, dir := range []string{"/usr/local/bin", "/opt/rke2/bin", "/opt/bin"} {
		if err != nil {
			path, err = exec.LookPath(w.Outside(dir + "/" + name))
		}
	}
	if err != nil {
		return fmt.Errorf("%s is not on the PATH, nor in /usr/local/bin; link it there", name)
	}
	argv := slices.Concat([]string{path}, args, []string{"--data-dir=" + filepath.Dir(w.Host.Root)})
	if port := w.Host.Cluster.APIPort; port != 0 && name == "k3s" {
		argv = append(argv, "--server="+layout.URL("127.0.0.1", port))
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if err := shell.Run(ctx, argv); err != nil {
		return fmt.Errorf("%s %s %s fails: %w", name, args[0], args[1], err)
	}
	return nil
}

// stage has the server put the view's CAs and the sealed keys in its datastore. The live
// files stay as they are; the server replaces them when it next starts.
func (m *machine) stage(ctx context.Context) error {
	key, err := m.SealingKey()
	if err != nil {
		return err
	}
	if m.Sealed == nil {
		m.out.SealingKey, err = key.Public()
		return err
	}
	dir := m.Path("rotate-ca")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	files := map[string][]byte{}
	for rel, sealed := range m.Sealed {
		if it := m.Want.Item(rel); it == nil || !it.Bootstrap {
			return fmt.Errorf("%.200q is not a file of the datastore", rel)
		}
		if files[rel], err = key.Open(m.Want.Host.ID, rel, sealed); err != nil {
			return fmt.Errorf("the sealed copy of %s does not open: %w", rel, err)
		}
	}
	args := []string{"certificate", "rotate-ca", "--path=" + dir}
	for _, row := range m.Want.Layout.CAs {
		// Left out, a CA keeps its files and escapes the check, which a single certificate would fail.
		ca := m.View.CAs[row.Name]
		if ca == nil || files[row.Key] == nil {
			continue
		}
		files[row.Cert] = ca.TrustFile()
		force, err := needsForce(readCerts(m.Want.Abs(row.Cert)), ca, files[row.Key])
		if err != nil {
			return fmt.Errorf("nothing is staged, because of %s: %w", row.Cert, err)
		}
		if force && !slices.Contains(args, "--force") {
			args = append(args, "--force")
		}
	}
	for rel, data := range files {
		path := filepath.Join(dir, rel)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			return err
		}
	}
	if err := m.program(ctx, args...); err != nil {
		return err
	}
	m.out.Changes = append(m.out.Changes, change.Change{Path: "the datastore of " + m.Want.Layout.Program, Action: change.Replace, Reason: change.Content})
	return nil
}

// needsForce reports whether the server's own check would refuse a CA file that is right
// all the same: one for the key that it has already, or the successor of an expired CA.
// Any other file that the check would refuse is an error.
func needsForce(live plan.Certs, ca *plan.Authority, keyFile []byte) (bool, error) {
	staged, err := pki.ParseCerts(ca.TrustFile())
	if err != nil || len(live) == 0 || pair(ca.TrustFile(), keyFile) == nil {
		return false, errors.New("the file on this server cannot be read, or the new one does not match its key")
	}
	roots, intermediates := x509.NewCertPool(), x509.NewCertPool()
	for i, cert := range slices.Concat(live, staged[1:]) {
		if i < len(live) && (len(cert.AuthorityKeyId) == 0 || bytes.Equal(cert.AuthorityKeyId, cert.SubjectKeyId)) {
			roots.AddCert(cert)
		} else if len(cert.AuthorityKeyId) > 0 {
			intermediates.AddCert(cert)
		}
	}
	if _, err = staged[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates}); err == nil && len(staged) > 1 {
		return false, nil
	}
	if live[:1].HasKey(staged[0]) || slices.ContainsFunc(live, func(c *x509.Certificate) bool { return time.Now().After(c.NotAfter) }) {
		return true, nil
	}
	return false, errors.New("the old CA could not sign the new one, so every node would be cut off; abandon the rotation, and choose a parent under the old root")
}

// staleAgent notices CA files that an agent fetched before the servers' changed.
func (m *machine) staleAgent(service string) string {
	if service != layout.ServiceAgent {
		return ""
	}
	for _, name := range []string{"server-ca", "client-ca"} {
		path := m.Want.Abs("../agent/" + name + ".crt")
		if ca, have := m.View.CAs[name], readCerts(path); ca != nil && len(have) > 0 && slices.Contains(m.Expect.CAs, name) && (!have[0].Equal(ca.Signer()) || !ca.Current(have)) {
			return path + " is not the servers' file"
		}
	}
	return ""
}

// pin matches the part of a secure token that is a hash of the server CA.
var pin = regexp.MustCompile(`K10[0-9a-f]{64}::`)

func (m *machine) tokenFiles() (paths []string) {
	for i := range m.Want.Items {
		if it := &m.Want.Items[i]; it.Kind == layout.Shared && m.Want.Layout.Secret(it.Secret).Pins != "" {
			paths = append(paths, it.Path)
		}
	}
	return paths
}

// repinTokens gives the token files the hash of the CA that the node is about to meet.
func (m *machine) repinTokens() error {
	ca := m.View.CAs["server-ca"]
	if ca == nil || !slices.Contains(m.Expect.CAs, "server-ca") {
		return nil
	}
	for _, path := range m.tokenFiles() {
		old := read(path)
		if token := pin.ReplaceAllLiteral(old, []byte(secret.Pin(ca.TrustFile())+"::")); !bytes.Equal(token, old) {
			if err := m.rewriteFile(path, token); err != nil {
				return err
			}
		}
	}
	return nil
}

// tokenObstacles finds secure tokens in files that are not ours to edit.
func (m *machine) tokenObstacles() (obstacles []string) {
	w := m.Want
	if !slices.Contains(m.Expect.CAs, "server-ca") {
		return nil
	}
	for _, pattern := range []string{
		w.Abs(layout.InConfig + "config.yaml"), w.Abs(layout.InConfig + "config.yaml.d/*"),
		w.Outside("/etc/systemd/system/" + w.Layout.Program + "*"), w.Outside("/etc/default/" + w.Layout.Program + "*"), w.Outside("/etc/sysconfig/" + w.Layout.Program + "*"),
	} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			if pin.Match(read(path)) {
				obstacles = append(obstacles, path+" holds a K10 token, which names the old CA and would keep the node out; leave only the password, the part after the last colon")
			}
		}
	}
	return obstacles
}

// encryptionStage reads how far the server's own rotation has come.
func (m *machine) encryptionStage() string {
	stage, _, _ := strings.Cut(string(read(m.Want.Abs(m.Want.Layout.Secret(layout.EncryptionState).Path))), "-")
	return stage
}

// encrypt runs the secrets-encrypt command for a phase, unless the server's stage shows that it has run.
func (m *machine) encrypt(ctx context.Context) error {
	if m.Want.Layout.Secret(layout.EncryptionState) == nil {
		return errors.New("this release has no secrets-encrypt command")
	}
	path := m.Want.Abs(m.Want.Layout.Secret(layout.EncryptionConfig).Path)
	ring, err := secret.OpenKeyring(read(path))
	if err != nil {
		return fmt.Errorf("cannot rotate the key in %s: %w", path, err)
	}
	parts, _ := secret.Parts(secret.Encryption, read(path), m.Salt) // It has just been read.
	stage, command := m.encryptionStage(), ""
	switch idle := stage == "start" || stage == "reencrypt_finished"; {
	case ring.Provider() == "secretbox":
		// It takes this provider only in one step.
		if idle && m.Phase == store.Drop && slices.Equal(parts, m.View.Secrets[layout.EncryptionConfig].Parts) {
			command = "rotate-keys"
		}
	case idle && m.Phase == store.Trust:
		command = "prepare"
	case stage == "prepare" && m.Phase == store.Switch:
		command = "rotate"
	case stage == "rotate" && m.Phase == store.Drop:
		command = "reencrypt"
	}
	if command != "" {
		if err := m.NeedRestart(layout.ServiceServer); err != nil {
			return err
		}
		if err := m.program(ctx, "secrets-encrypt", command); err != nil {
			return err
		}
		m.out.Changes = append(m.out.Changes, change.Change{Path: path, Action: change.Replace, Reason: change.Forced})
	}
	err = poll(ctx, commandTimeout, func(context.Context) error {
		now, _ := secret.Parts(secret.Encryption, read(path), m.Salt) // A file that is being written is tried again.
		if (m.Phase == store.Drop && m.encryptionStage() != "reencrypt_finished") || (command != "" && slices.Equal(now, parts)) {
			return fmt.Errorf("its stage is %q", m.encryptionStage())
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s has not finished this step, and must not restart before; run again later: %w", m.Want.Layout.Program, err)
	}
	m.out.Sealed = map[string][]byte{}
	for _, name := range []string{layout.EncryptionConfig, layout.EncryptionState} {
		if m.out.Sealed[name], err = bundle.Seal(m.SealTo, m.Want.Host.ID, name, read(m.Want.Abs(m.Want.Layout.Secret(name).Path))); err != nil {
			return err
		}
	}
	return nil
}
