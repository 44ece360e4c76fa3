package layout

import "github.com/certwright/certwright/internal/core/pki"

// This layout has only what the inventory declares. Its root holds no file, and only names the host's state.
func init() {
	Register(&Layout{Name: "none", Root: "/etc/certwright", KeyType: pki.ECDSAP256, ValidFor: pki.Year}, func(*Host) Table { return Table{} })
}
