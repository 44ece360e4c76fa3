package replace

import (
	"crypto"
	"crypto/x509"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Directories returns the CA directories above a path without links, innermost first.
func Directories(path string) (dirs []string) {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		if disk.Exists(filepath.Join(dir, cadir.StateFile)) || disk.Exists(filepath.Join(dir, cadir.LedgerFile)) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// reserved holds the files and folders that a CA directory of any layout keeps for itself.
var reserved = sync.OnceValue(func() []string {
	names := []string{
		cadir.StateFile, cadir.LedgerFile, cadir.ExtentFile, cadir.HostsFile, cadir.RevokedFile, cadir.ExposedFile, cadir.LeaseFile, cadir.KeptNamesFile,
		cadir.RotationDir, cadir.RetiredDir, cadir.RequestsDir, cadir.UnusedDir, cadir.DeployedDir, "index.txt", "index.txt.attr", "serial",
	}
	for _, l := range layout.All() {
		for _, ca := range l.CAs {
			names = append(names, ca.Cert, ca.Key, cadir.SignerFile(ca.Key), layout.CRLPath(ca.Cert))
		}
		for _, secret := range l.Secrets {
			names = append(names, secret.Path)
		}
	}
	return names
})

// Keeper returns the outermost CA directory that has path as one of its own files, or "".
// The file need not exist.
func Keeper(path string) string {
	path = disk.Real(path)
	for _, dir := range slices.Backward(Directories(path)) {
		rel, _ := filepath.Rel(dir, path) // One is above the other.
		top, _, _ := strings.Cut(rel, "/")
		if slices.Contains(reserved(), rel) || slices.Contains(reserved(), top) || disk.Own(top) || slices.Contains(made(dir), rel) {
			return dir
		}
	}
	return ""
}

// Maker returns the CA directory that made or adopted the CA file or secret at path, or "".
// A folder of another tool's CAs, which a module merely signs from, has made none.
func Maker(path string) string {
	if dir := Keeper(path); dir != "" && len(made(dir)) > 0 {
		return dir
	}
	return ""
}

func made(dir string) []string {
	var state cadir.State
	data, _, _ := disk.Read(filepath.Join(dir, cadir.StateFile), pki.MaxFileSize)
	_ = json.Unmarshal(data, &state) // Whoever opens the directory reports damage.
	return state.Made
}

// halfOfCA reports whether a file is the key or the certificate of a CA whose other half is
// in one of the usual places. A CA's certificate without its key is only a trust file.
func halfOfCA(path string, data []byte) bool {
	cas, key, locked := read(data)
	if len(cas) == 0 && key == nil && !locked {
		return false
	}
	stem := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), "-key")
	// An encrypted key cannot be compared, so only its name pairs it with a certificate.
	namesakes := []string{stem + ".crt", stem + ".pem", stem + ".cer", "../" + stem + ".crt"}
	others := []string{"ca.crt", "ca.pem", "../ca.crt", "../cacert.pem"}
	if len(cas) > 0 {
		namesakes, others = []string{filepath.Base(path), stem + ".key", stem + "-key.pem", "private/" + stem + ".key"}, []string{"private/cakey.pem"}
	}
	for i, name := range slices.Concat(namesakes, others) {
		other, _, err := disk.Read(filepath.Join(filepath.Dir(path), name), pki.MaxFileSize)
		if err != nil {
			continue
		}
		certs, key, locked := cas, key, locked
		if len(cas) == 0 {
			certs, _, _ = read(other)
		} else {
			_, key, locked = read(other)
		}
		if slices.ContainsFunc(certs, func(c *x509.Certificate) bool { return locked && i < len(namesakes) || pki.SameKey(c.PublicKey, key) }) {
			return true
		}
	}
	return false
}

// read returns a file's CA certificates and the public half of its private key, unless that is locked.
func read(data []byte) (cas []*x509.Certificate, key crypto.PublicKey, locked bool) {
	cas, _ = pki.ParseCerts(data) // Most files hold only one of the two.
	if len(cas) > 0 && !cas[0].IsCA && cas[0].Version >= 3 {
		cas = nil // They are the chain of a leaf.
	}
	if private, err := pki.ParseKey(data, ""); err == nil {
		key = private.Public()
	}
	return slices.DeleteFunc(cas, func(c *x509.Certificate) bool { return !pki.CanSign(c) }), key, key == nil && pki.IsEncrypted(data)
}
