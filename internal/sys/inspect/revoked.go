package inspect

import (
	"crypto/x509"
	"encoding/json"
	"path/filepath"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// readDirectory notes the keys that dir has revoked, if it is a CA directory.
func (in *inspection) readDirectory(dir string) {
	path := filepath.Join(dir, cadir.RevokedFile)
	if in.folders[path] || !disk.Exists(path) || !disk.Exists(filepath.Join(dir, cadir.StateFile)) {
		return
	}
	in.folders[path] = true
	var entries []cadir.Entry
	data, _, err := disk.Read(path, cadir.MaxIndexSize)
	if err == nil {
		err = json.Unmarshal(data, &entries)
	}
	if err != nil {
		in.cannotRead(path, err, finding.Unknown)
	}
	for _, e := range entries {
		in.revoked[e.Key] = true
	}
}

// readRevocations notes the serials in a file, if it holds revocation lists. During a rotation it may have one for each CA.
func (in *inspection) readRevocations(path string, data []byte) {
	lists := pki.PEMCRLs(data)
	if list, err := x509.ParseRevocationList(data); err == nil && filepath.Ext(path) == ".crl" {
		lists = append(lists, list)
	}
	for _, list := range lists {
		for _, e := range list.RevokedCertificateEntries {
			in.revoked[string(list.RawIssuer)+e.SerialNumber.String()] = true
		}
	}
}

func (in *inspection) checkRevoked(b judge.Bundle) {
	for _, cert := range b.Certs {
		if len(in.revoked) > 0 && judge.IsLeaf(cert) && (in.revoked[pki.KeyID(cert.PublicKey)] || in.revoked[string(cert.RawIssuer)+cert.SerialNumber.String()]) {
			b.Cert = cert
			in.Find(b.Place, finding.Critical, change.Revoked, AnyAudit, "%s is revoked (serial %s); run the task or playbook that made it again, or remove it", b.Name(), pki.Serial(cert))
		}
	}
}
