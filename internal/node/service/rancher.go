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
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/distro/rancher"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/shell"
)

// binary finds k3s or rke2.
func (m *machine) binary() (string, error) {
	name := m.Want.Layout.Program
	path, err := exec.LookPath(name)
	// sudo's PATH often lacks the folders that their installers use.
	for _, dir := range []string{"/usr/local/bin", "/opt/rke2/bin", "/opt/bin"} {
		if err != nil {
			path, err = exec.LookPath(m.Want.Outside(dir + "/" + name))
		}
	}
	if err != nil {
		return "", fmt.Errorf("%s is not on the PATH, nor in /usr/local/bin; link it there", name)
	}
	return path, nil
}

func checkRelease(ctx context.Context, _ wire.CheckRelease, m *machine) error {
	if m.Want.Layout.Secret(layout.EncryptionState) == nil {
		return fmt.Errorf("this release of %s has no command that changes a started server's CAs; upgrade it, and set pki_layout to match", m.Want.Layout.Program)
	}
	path, err := m.binary()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	printed, _ := exec.CommandContext(ctx, path, "--version").Output() // A program that cannot run fails at its first command, which changes nothing.
	return rancher.CheckRelease(string(printed))
}

// program runs k3s or rke2 against this host's server.
func (m *machine) program(ctx context.Context, args ...string) error {
	path, err := m.binary()
	if err != nil {
		return err
	}
	argv := slices.Concat([]string{path}, args, rancher.ServerFlags(m.Want))
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if err := shell.Run(ctx, argv); err != nil {
		return fmt.Errorf("%s %s %s fails: %w", m.Want.Layout.Program, args[0], args[1], err)
	}
	return nil
}

func sealingKey(_ context.Context, _ wire.SealingKey, m *machine) ([]byte, error) {
	key, err := m.SealingKey()
	if err != nil {
		return nil, err
	}
	return key.Public()
}

// stage hands the next CAs to the server, which stores them in its datastore.
func stage(ctx context.Context, s wire.StageCAs, m *machine) error {
	key, err := m.SealingKey()
	if err != nil {
		return err
	}
	dir := m.Path("rotate-ca")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	files := map[string][]byte{}
	for rel, sealed := range s.Sealed {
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
		force, err := needsForce(listener.ReadCerts(m.Want.Abs(row.Cert)), ca, files[row.Key], m.now())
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
	m.changed("the datastore of " + m.Want.Layout.Program)
	return nil
}

// needsForce reports whether the server's own check would refuse a CA file that is right
// all the same: one for the key that it has already, or the successor of an expired CA.
// Any other file that the check would refuse is an error.
func needsForce(live plan.Certs, ca *plan.Authority, keyFile []byte, now time.Time) (bool, error) {
	staged, err := pki.ParseCerts(ca.TrustFile())
	if err != nil || len(live) == 0 || listener.Pair(ca.TrustFile(), keyFile) == nil {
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
	if live[:1].HasKey(staged[0]) || slices.ContainsFunc(live, func(c *x509.Certificate) bool { return now.After(c.NotAfter) }) {
		return true, nil
	}
	return false, errors.New("the old CA could not sign the new one, so every node would be cut off; abandon the rotation, and choose a parent under the old root")
}

// encryptionStage reads how far the server's own rotation has come.
func (m *machine) encryptionStage() string {
	stage, _, _ := strings.Cut(string(listener.Read(m.Want.Abs(m.Want.Layout.Secret(layout.EncryptionState).Path))), "-")
	return stage
}

func encrypt(ctx context.Context, e wire.StepEncryption, m *machine) (map[string][]byte, error) {
	err := m.encrypt(ctx, e)
	sealed := map[string][]byte{}
	for _, name := range []string{layout.EncryptionConfig, layout.EncryptionState} {
		if err == nil {
			sealed[name], err = bundle.Seal(e.SealTo, m.Want.Host.ID, name, listener.Read(m.Want.Abs(m.Want.Layout.Secret(name).Path)))
		}
	}
	return sealed, err
}

func (m *machine) encrypt(ctx context.Context, e wire.StepEncryption) error {
	if m.Want.Layout.Secret(layout.EncryptionState) == nil {
		return errors.New("this release has no secrets-encrypt command")
	}
	path := m.Want.Abs(m.Want.Layout.Secret(layout.EncryptionConfig).Path)
	ring, err := secret.OpenKeyring(listener.Read(path))
	if err != nil {
		return fmt.Errorf("cannot rotate the key in %s: %w", path, err)
	}
	parts, _ := secret.Parts(secret.Encryption, listener.Read(path), e.Salt) // It has just been read.
	stage, command := m.encryptionStage(), ""
	switch idle := stage == "start" || stage == "reencrypt_finished"; {
	case ring.Provider() == "secretbox":
		// It takes this provider only in one step.
		if idle && e.Phase == cadir.Drop && slices.Equal(parts, m.View.Secrets[layout.EncryptionConfig].Parts) {
			command = "rotate-keys"
		}
	case idle && e.Phase == cadir.Trust:
		command = "prepare"
	case stage == "prepare" && e.Phase == cadir.Switch:
		command = "rotate"
	case stage == "rotate" && e.Phase == cadir.Drop:
		command = "reencrypt"
	}
	if command != "" {
		if err := m.NeedRestart(m.now(), layout.ServiceServer); err != nil {
			return err
		}
		if err := m.program(ctx, "secrets-encrypt", command); err != nil {
			return err
		}
		m.out.Changes = append(m.out.Changes, change.Change{Path: path, Action: change.Replace, Reason: change.Forced})
	}
	finished := within(ctx, commandTimeout, func() bool {
		now, _ := secret.Parts(secret.Encryption, listener.Read(path), e.Salt) // A file that is being written is tried again.
		return (e.Phase != cadir.Drop || m.encryptionStage() == "reencrypt_finished") && (command == "" || !slices.Equal(now, parts))
	})
	if !finished {
		return fmt.Errorf("%s has not finished this step after %s, and must not restart before; run again later: its stage is %q", m.Want.Layout.Program, commandTimeout, m.encryptionStage())
	}
	return nil
}
