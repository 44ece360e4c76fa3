package authority

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/proc"
)

// ephemeral returns what shows that the directory may vanish with the job, or "".
func ephemeral(dir string, o *wire.CAOptions) string {
	if o.Persistent {
		return ""
	}
	workspaces := proc.Workspaces()
	maps.Copy(workspaces, o.Workspaces)
	for _, name := range slices.Sorted(maps.Keys(workspaces)) {
		if rel, err := filepath.Rel(disk.Real(workspaces[name]), disk.Real(dir)); err == nil && filepath.IsLocal(rel) {
			return name
		}
	}
	return cmp.Or(o.Ephemeral, proc.JobMarker())
}
