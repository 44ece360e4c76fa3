package files

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Search finds a file that shows that this host has had a CA. What cannot be read may be one, and is an error.
func Search(c wire.Call, m *wire.Search) (found string, err error) {
	root, err := disk.ExpandHome(m.Path)
	if err != nil || !filepath.IsAbs(root) {
		return "", fmt.Errorf("%.200q is not an absolute path", m.Path)
	}
	err = filepath.WalkDir(disk.Real(root), func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, _, err = disk.Read(path, pki.MaxFileSize)
		}
		if cas, leaves := bundle.CertsIn(data); len(cas)+len(leaves) > 0 {
			found = path
			return fs.SkipAll
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrNotRegular) || errors.Is(err, disk.ErrTooLarge) {
			return c.Err()
		}
		return err
	})
	return found, err
}
