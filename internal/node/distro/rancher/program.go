package rancher

import (
	"path/filepath"

	"github.com/certwright/certwright/internal/core/layout"
)

// ServerFlags point one of the program's commands at this host's server.
func ServerFlags(w *layout.Want) []string {
	flags := []string{"--data-dir=" + filepath.Dir(w.Host.FilesRoot())}
	// The commands call the port on which nodes join, and only in k3s is that the API's.
	if port := w.Host.APIPort(); port != 6443 && w.Layout.Program == "k3s" {
		flags = append(flags, "--server="+layout.URL("127.0.0.1", port))
	}
	return flags
}

// OwnsAdmission reports whether, from 1.25, a program writes an admission file itself and has an option that names another.
func OwnsAdmission(program string) bool { return program == "rke2" }
