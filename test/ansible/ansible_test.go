// Package ansible_test runs the collection under the oldest and the newest ansible-core,
// over real sshd and sudo.
package ansible_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

const (
	sudoPassword = "sudo-Wn4xq8" //nolint:gosec // Of an account that exists only in the test.
	passphrase   = `pass 'quince-jam "k$2v`
)

// eachAnsible runs a scenario in a lab of its own for each version. The variable
// ANSIBLE_VERSIONS names others, as scripts/tools.sh knows them.
func eachAnsible(t *testing.T, scenario func(*testing.T, *lab.Lab)) {
	t.Helper()
	t.Parallel()
	versions := strings.Fields(os.Getenv("ANSIBLE_VERSIONS"))
	if len(versions) == 0 {
		versions = []string{lab.AnsibleOldest, lab.AnsibleNewest}
	}
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			l.Ansible = version
			scenario(t, l)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// playbook runs a playbook that is given as text.
func playbook(l *lab.Lab, inventory, text string, args ...string) *lab.Play {
	return l.Playbook(inventory, l.WriteFile("play.yml", text), args...)
}

// vaulted returns the passphrase as a YAML value that the lab's Ansible can open.
func vaulted(l *lab.Lab) string {
	config := l.ReadFile("ansible.cfg")
	l.WriteFile("ansible.cfg", strings.Replace(config, "\n", "\nvault_password_file = "+l.WriteFile("vault-password", "open")+"\n", 1))
	return strings.TrimSpace(l.Exec(l.AnsibleCommand("ansible-vault", "encrypt_string", passphrase)).OK().Stdout)
}

func lacks(t *testing.T, what, text string, unwanted ...string) {
	t.Helper()
	for _, word := range unwanted {
		if at := strings.Index(text, word); at >= 0 {
			t.Errorf("%s has %q: %s", what, word, text[max(0, at-300):min(len(text), at+300)])
		}
	}
}

// keptSecrets checks a run's output, the hosts' command lines, and all temporary folders.
func keptSecrets(t *testing.T, l *lab.Lab, play *lab.Play, hosts ...*lab.Host) {
	t.Helper()
	// The passphrase's middle survives any quoting. The last three are a PEM key in base64.
	secrets := []string{sudoPassword, "quince-jam", "PRIVATE KEY", "UFJJVkFURSBLRVk", "BSSVZBVEUgS0VZ", "QUklWQVRFIEtFW"}
	lacks(t, "the output", play.Output, secrets...)
	temporary := []string{filepath.Join(l.Home, ".ansible/tmp")}
	for _, h := range hosts {
		lacks(t, "a command on "+h.Name, strings.Join(h.Commands(), "\n"), secrets...)
		temporary = append(temporary, h.Temp)
	}
	for _, folder := range temporary {
		if left := l.Snapshot(folder).Files(); len(left) > 0 {
			t.Errorf("%s still holds %q", folder, left)
		}
	}
}

// served checks that each host has a certificate for its own address under the CA.
func served(l *lab.Lab, caDir string, hosts ...*lab.Host) {
	for _, h := range hosts {
		l.Verify(filepath.Join(caDir, "ca.crt"), h.File("server.crt"), "-verify_ip", h.Address)
	}
}

// onlyChanged checks that a run changed these hosts and no other.
func onlyChanged(t *testing.T, play *lab.Play, hosts ...*lab.Host) {
	t.Helper()
	want := map[string]int{}
	for _, h := range hosts {
		want[h.Name] = 1
	}
	play.Changed(hosts...)
	for name, recap := range play.Recap {
		if recap.Changed != want[name] {
			t.Fatalf("host %s has changed=%d\n%s", name, recap.Changed, play.Output)
		}
	}
}

func loseCertificate(t *testing.T, hosts ...*lab.Host) {
	t.Helper()
	for _, h := range hosts {
		must(t, os.Remove(h.File("server.crt")))
	}
}
