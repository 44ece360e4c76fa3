package wire

import (
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
)

// PieceSize is the most of a backup that one message carries. A larger one waits on the CA host, in a file that a handle names.
const PieceSize = 8 << 20

// Backup has the CA directory saved, and encrypted to Recipients or else to Secret, a passphrase.
type Backup struct {
	toCA[*Saved]
	CASettings
	Secret     string   `json:"secret,omitempty"`
	Recipients []string `json:"recipients,omitempty"`
	// Automatic asks for none if there is no directory, or if its State is among Have.
	Automatic bool     `json:"automatic,omitempty"`
	Have      []string `json:"have,omitempty"`
	// Earlier is the backup that this one is to replace.
	Earlier cadir.Lineage `json:"earlier"`
}

// Saved is a backup's start. It is empty if none was needed.
type Saved struct {
	Summary string `json:"summary,omitempty"`
	// Lacks names the CA keys that are in Vault or an agent, and so not in the backup.
	Lacks string `json:"lacks,omitempty"`
	// State names the directory's state, which changes with every CA, secret, revocation and phase.
	State string `json:"state,omitempty"`
	// Supersedes is set if the backup has all that Earlier has.
	Supersedes bool `json:"supersedes,omitempty"`
	Piece
}

// A Piece is a part of a backup. Handle is set if there is more.
type Piece struct {
	Data   []byte `json:"data,omitempty"`
	Handle string `json:"handle,omitempty"`
}

// Download asks for the next piece of a backup.
type Download struct {
	toCA[*Piece]
	Handle string `json:"handle"`
	Offset int64  `json:"offset"`
}

// Upload sends a piece of a backup, with no handle for the first. The answer is the handle.
type Upload struct {
	toCA[string]
	Piece
}

// Restore has a backup restored, of which Piece is the last or the only one. Identity was made for this call, and opens nothing else.
type Restore struct {
	toCA[*Restored]
	CASettings
	Piece
	Identity string `json:"identity"`
}

// Restored is what a restore did or, in check mode, would do.
type Restored struct {
	Path     string          `json:"path"`
	Changes  []change.Change `json:"changes,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
}
