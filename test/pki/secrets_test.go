package pki_test

import (
	"encoding/base64"
	"encoding/pem"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// tempDir is the controller's TMPDIR in a loud run.
const tempDir = "controller-tmp"

// loud runs a playbook with -vvv and --diff.
func loud(l *lab.Lab, inventory, playbook string, args ...string) *lab.Play {
	cmd := l.AnsibleCommand("ansible-playbook", append([]string{"-vvv", "--diff", "-i", inventory, playbook}, args...)...)
	cmd.Env = append(cmd.Env, "TMPDIR="+filepath.Dir(l.WriteFile(tempDir+"/keep", "")))
	return l.Exec(cmd).Play()
}

// wantNoSecrets fails if the output holds one of the files under dirs that are keys or
// tarballs, as text or in base64, or if a temporary folder holds one.
func wantNoSecrets(t *testing.T, l *lab.Lab, output string, hosts []*lab.Host, dirs ...string) {
	t.Helper()
	var secrets []string
	for _, dir := range dirs {
		for name, entry := range l.Snapshot(dir) {
			if ext := filepath.Ext(name); ext == ".key" || ext == ".tgz" {
				secrets = append(secrets, entry.Content)
			}
		}
	}
	if len(secrets) == 0 || strings.Contains(output, "PRIVATE KEY") {
		t.Fatalf("the output holds a key, or there is none in %v to look for", dirs)
	}
	for _, secret := range secrets {
		// Only the private part counts: the rest of a key is in its certificate too.
		forms := []string{secret}
		if block, _ := pem.Decode([]byte(secret)); block != nil && len(block.Bytes) > 500 {
			forms = append(forms, string(block.Bytes[400:]))
		} else if block != nil {
			forms = []string{secret[40:90], string(block.Bytes[7:39])}
		}
		for _, form := range forms {
			// Base64 of a part looks different at each of three offsets.
			for offset := range 3 {
				if strings.Contains(output, base64.StdEncoding.EncodeToString([]byte(form[len(form)/2-12+offset:][:18]))) {
					t.Error("the output holds a key or a tarball")
				}
			}
		}
	}
	temps := []string{l.Path(tempDir), filepath.Join(l.Home, ".ansible")}
	for _, h := range hosts {
		temps = append(temps, h.Temp)
	}
	for _, temp := range temps {
		for name, entry := range l.Snapshot(temp) {
			if slices.Contains(secrets, entry.Content) || strings.Contains(entry.Content, "PRIVATE KEY-----") {
				t.Errorf("%s is left in %s", name, temp)
			}
		}
	}
}
