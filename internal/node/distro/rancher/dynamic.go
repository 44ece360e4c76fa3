package rancher

import (
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/sys/install"
)

// Unwrap turns the dynamic pair of k3s or RKE2 into PEM, and reports whether path has anything to parse.
func Unwrap(f *install.Found, path string) bool {
	if path != f.Want.Abs(layout.DynamicCert) {
		return true
	}
	dynamic, err := layout.ParseDynamic(f.Data[path])
	if f.Files[path].Damaged(err); err == nil && (dynamic.PEM == nil || dynamic.Static) {
		delete(f.Files, path) // A pair that the user supplied may have any issuer, and is judged where it is served.
	}
	f.Data[path] = dynamic.PEM
	return err == nil && f.Files[path] != nil
}
