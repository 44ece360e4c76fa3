package backup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
)

// Lacks says which CA keys the backup does not hold, or is "".
func (m *Manifest) Lacks() string {
	if len(m.KeysElsewhere) == 0 {
		return ""
	}
	var each []string
	for _, file := range slices.Sorted(maps.Keys(m.KeysElsewhere)) {
		each = append(each, fmt.Sprintf("%s (%s)", m.KeysElsewhere[file], file))
	}
	return "the backup does not hold these CA keys, which need a backup of their own where they are: " + strings.Join(each, ", ")
}

// signerFormat is that of a cadir.SignerFile.
const signerFormat secret.Format = "signer"

// pinned names the key that such a file pins, or returns nil if it is damaged.
func pinned(data []byte) []string {
	key, err := keys.Reach(wire.SignerLogin{}, false).Open(data)
	if err != nil {
		return nil
	}
	return []string{pki.KeyID(key.Public())}
}

// movedKey reports whether these files have a CA's key in another kind of place than the named file stands for.
func (f files) movedKey(l *layout.Layout, name string) bool {
	return slices.ContainsFunc(l.CAs, func(ca layout.CA) bool {
		_, inFile := f[ca.Key]
		_, elsewhere := f[cadir.SignerFile(ca.Key)]
		return (name == ca.Key && elsewhere && !inFile) || (name == cadir.SignerFile(ca.Key) && inFile && !elsewhere)
	})
}
