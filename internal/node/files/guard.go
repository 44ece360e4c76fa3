package files

import (
	"fmt"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// guard refuses a write that a link, or a pki_root inside the CA directory, would bring to a
// file of a CA. A host's own copies of CA files are the plan's to replace, and are kept for undo.
func guard(w *layout.Want, files []disk.File) error {
	copies := map[string]bool{}
	for it := range w.All() {
		if it.Kind == layout.Trust || it.Kind == layout.CAKey || it.Kind == layout.Shared || it.Kind == layout.CRL {
			copies[it.Path] = true
		}
	}
	output := replace.Output{What: "the host's file", Kind: replace.Pair, Ours: func(string) bool { return true }}
	for _, f := range files {
		switch {
		case f.Link != "" || f.Remove || f.NoFollow:
		case !copies[f.Path]:
			if _, err := output.Check(f.Path); err != nil {
				return fmt.Errorf("nothing is written: %w", err)
			}
		case replace.Maker(f.Path) != "":
			return fmt.Errorf("nothing is written: %s is, or leads to, a file of the CA directory %s; give the host a pki_root outside it, with files in place of links",
				f.Path, replace.Maker(f.Path))
		}
	}
	return nil
}
