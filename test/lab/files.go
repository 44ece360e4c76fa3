package lab

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// A Tree is a snapshot: what is at each path, relative to the folder that it was taken of.
type Tree map[string]Entry

// An Entry is a file, a folder, or a link with its target as Content.
type Entry struct {
	Content  string
	Mode     fs.FileMode
	UID, GID uint32
}

// Snapshot reads a folder and all below it. One that does not exist gives an empty Tree.
func (l *Lab) Snapshot(root string) Tree {
	l.t.Helper()
	tree := Tree{}
	root, err := filepath.EvalSymlinks(root)
	if errors.Is(err, fs.ErrNotExist) {
		return tree
	}
	l.check(err)
	l.check(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		entry := Entry{Mode: info.Mode(), UID: stat.Uid, GID: stat.Gid}
		if info.Mode().IsRegular() {
			entry.Content = l.ReadFile(path)
		} else if info.Mode()&fs.ModeSymlink != 0 {
			entry.Content, err = os.Readlink(path)
		}
		name, _ := filepath.Rel(root, path)
		tree[name] = entry
		return err
	}))
	return tree
}

// Files returns the sorted paths of all but the folders.
func (t Tree) Files() []string {
	var names []string
	for name, entry := range t {
		if !entry.Mode.IsDir() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Diff lists how a later snapshot differs, as sorted lines such as "ca.crt: content". The other
// words are added, removed, mode and owner. It never quotes a file.
func (t Tree) Diff(later Tree) []string {
	var lines []string
	for name, was := range t {
		is, kept := later[name]
		for what, differs := range map[string]bool{
			"removed": !kept,
			"content": kept && is.Content != was.Content,
			"mode":    kept && is.Mode != was.Mode,
			"owner":   kept && (is.UID != was.UID || is.GID != was.GID),
		} {
			if differs {
				lines = append(lines, name+": "+what)
			}
		}
	}
	for name := range later {
		if _, had := t[name]; !had {
			lines = append(lines, name+": added")
		}
	}
	slices.Sort(lines)
	return lines
}

// Verify fails the test unless "openssl verify -x509_strict" accepts a certificate file under
// that CA file alone. Flags are such as "-purpose", "sslserver".
func (l *Lab) Verify(ca, cert string, flags ...string) {
	l.t.Helper()
	args := slices.Concat([]string{"verify", "-x509_strict", "-no-CApath", "-CAfile", ca, "-untrusted", cert}, flags, []string{cert})
	l.Run(l.Tool("openssl"), args...).OK()
}

// Certificates returns the certificates in a PEM file: at least one.
func (l *Lab) Certificates(path string) []*x509.Certificate {
	l.t.Helper()
	var certs []*x509.Certificate
	for block, rest := pem.Decode([]byte(l.ReadFile(path))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			cert, err := x509.ParseCertificate(block.Bytes)
			l.check(err)
			certs = append(certs, cert)
		}
	}
	if len(certs) == 0 {
		l.t.Fatalf("lab: %s holds no certificate", path)
	}
	return certs
}

// Credentials are the files of one end of a TLS connection. Cert and Key may be empty.
type Credentials struct{ CA, Cert, Key string }

// TLS reads the files, as they are now, into a client's configuration.
func (c Credentials) TLS() (*tls.Config, error) {
	trusted, err := os.ReadFile(c.CA)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(trusted) {
		return nil, fmt.Errorf("%s holds no certificate", c.CA)
	}
	if c.Cert == "" {
		return config, nil
	}
	pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
	// Go would withhold a certificate whose CA the server did not name, and tests want it refused.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return config, err
}
