package hostkit

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// clear makes way for a new file. What the old one holds is kept, unless it is ours.
func (o *Outcome) clear(f *Found, ours bool) error {
	if o.kit.Ours && !disk.Exists(f.Path) {
		return nil
	}
	output := replace.Output{What: "the host's files", Kind: replace.Pair, Ours: func(string) bool { return ours }}
	kept, err := output.Prepare(f.Path, o.issuer.Now)
	if kept != nil {
		o.files, o.Notices = append(o.files, kept.File), append(o.Notices, kept.Notice())
	}
	return err
}

// clearPair makes way for a new certificate and, if need be, a new key.
func (o *Outcome) clearPair(cert, key *Found, newKey bool) error {
	old := cert.Cert()
	issued := old != nil && o.issuer.Issued(old)
	if issued && !o.kit.Ours {
		if err := o.kit.claim(cert.Path, old); err != nil {
			return err
		}
	}
	if err := o.clear(cert, issued || o.scrap(cert)); err != nil || !newKey {
		return err
	}
	paired := issued && key.File != nil && key.KeyID == pki.KeyID(old.PublicKey)
	return o.clear(key, paired || o.kit.Ours && !isLink(key.Path) && (issued || old == nil))
}

// scrap reports whether a file is a damaged one in a folder that only certwright uses.
func (o *Outcome) scrap(f *Found) bool {
	return o.kit.Ours && f.File != nil && f.Damage != "" && !isLink(f.Path)
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// retire keeps the pair that is about to be replaced, in place of the one before it.
func (o *Outcome) retire(files ...*Found) {
	for _, f := range files {
		if len(f.Data) > 0 {
			path := o.issuer.Abs(filepath.Join(cadir.RetiredDir, "hosts", o.kit.Host, filepath.Base(f.Path)))
			o.files = append(o.files, disk.File{Path: path, Data: f.Data, Mode: private, NoFollow: true})
		}
	}
}
