package authority

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Import takes the CAs and secrets from a copy of a pki_root. It makes none, and replaces none.
func Import(s *store.Store, dir, passphrase string) error {
	found := false
	for i := range s.Layout.CAs {
		row := &s.Layout.CAs[i]
		ok, err := importCA(s, row, dir, passphrase)
		if err != nil {
			return fmt.Errorf("import_from: %w", err)
		}
		if found = found || ok; !ok && !s.Has(row.Cert) {
			s.Warn("%s has no %s, so that CA is not imported", dir, row.Cert)
		}
	}
	if len(s.Layout.CAs) == 0 {
		return fmt.Errorf("import_from: the layout %s has no CA to import; correct the layout", s.Layout.Name)
	}
	if !found {
		return fmt.Errorf("import_from: %s holds no CA of the layout %s, such as %s; give a copy of a control-plane host's %s, or correct the layout",
			dir, s.Layout.Name, s.Layout.CAs[0].Cert, s.Layout.Root)
	}
	for i := range s.Layout.Secrets {
		if err := importSecret(s, &s.Layout.Secrets[i], dir); err != nil {
			return fmt.Errorf("import_from: %w", err)
		}
	}
	return nil
}

// readFirst reads the first of the files that exists. The data is nil if none does.
func readFirst(dir string, names ...string) (path string, data []byte, err error) {
	for _, name := range names {
		path = filepath.Join(dir, name)
		if data, _, err = disk.Read(path, pki.MaxFileSize); !errors.Is(err, fs.ErrNotExist) {
			return path, data, err
		}
	}
	return filepath.Join(dir, names[0]), nil, nil
}

func importCA(s *store.Store, row *layout.CA, dir, passphrase string) (bool, error) {
	// OpenShift keeps the key one folder down.
	certs, keys := []string{row.Cert, "ca/" + row.Cert}, []string{row.Key, "ca/" + row.Key}
	if row.Former != "" {
		certs, keys = append(certs, row.Former+".crt"), append(keys, row.Former+".key")
	}
	certPath, certFile, certErr := readFirst(dir, certs...)
	keyPath, keyFile, keyErr := readFirst(dir, keys...)
	if err := errors.Join(certErr, keyErr); err != nil || (certFile == nil && keyFile == nil) {
		return false, err
	}
	if keyFile == nil && pki.HasKeyBlock(certFile) {
		keyPath, keyFile = certPath, certFile
	}
	if certFile == nil || keyFile == nil {
		return false, fmt.Errorf("a CA needs both %s and %s, and one is missing; copy the folder from a host that has both", certPath, keyPath)
	}
	ca, err := parseCA(certPath, certFile, keyPath, keyFile, passphrase)
	if err != nil {
		return false, err
	}
	old, err := s.CAs.Get(row.Name)
	switch {
	case err != nil:
		return false, err
	case old == nil || (old.Key == nil && pki.SameKey(old.Cert.PublicKey, ca.Cert.PublicKey)):
		return true, s.CAs.Put(row.Name, ca, certFile, change.Missing)
	case !slices.Concat(old.Public.Chain[:1], old.Public.Also, old.Public.Retired).HasKey(ca.Cert):
		return false, fmt.Errorf("%s is another CA than %s, which is not overwritten; import into an empty folder", certPath, s.Abs(row.Cert))
	}
	return true, nil
}

func importSecret(s *store.Store, row *layout.Secret, dir string) error {
	if row.Path == "" {
		return nil
	}
	path, data, err := readFirst(dir, row.Path)
	if data == nil {
		return err
	}
	parts, err := secret.Parts(row.Format, data, nil)
	if err != nil {
		return fmt.Errorf("cannot use %s: %w; copy the folder again, or from another host", path, err)
	}
	view, err := s.View(nil)
	if err != nil {
		return err
	}
	stored, ok := view.Secrets[row.Name]
	if !ok {
		return s.Secrets.Put(row.Name, data, change.Missing)
	}
	if !stored.Knows(parts) && row.Format.Irreplaceable() {
		return fmt.Errorf("%s differs from %s, which is not overwritten; import into an empty folder", path, s.Abs(row.Path))
	}
	return nil
}
