package store

import (
	"bytes"
	"crypto"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Address returns where the named CA's key is, or "" if that is a file or there is none.
func (k Keys) Address(name string) string {
	if ca, _ := k.s.CAs.Get(name); ca != nil { // Damage is reported by whoever needs the CA.
		return ca.Public.KeyAt
	}
	return ""
}

// Workers says how many certificates are best signed at once.
func (k Keys) Workers() int {
	if slices.ContainsFunc(k.s.Layout.CAs, func(row layout.CA) bool { return k.recorded(row.Key) }) {
		return keys.Overlap
	}
	return runtime.GOMAXPROCS(0)
}

// Elsewhere returns the addresses of the keys that the directory needs and does not hold, by the files that record them.
func (k Keys) Elsewhere() (map[string]string, error) {
	addresses := map[string]string{}
	for _, row := range k.s.Layout.CAs {
		for _, rel := range places(row.Key) {
			if k.recorded(rel) {
				key, err := k.Open(rel)
				if err != nil {
					return nil, err
				}
				addresses[cadir.SignerFile(rel)] = keys.Elsewhere(key)
			}
		}
	}
	return addresses, nil
}

func unusedFile(row *layout.CA) string {
	return filepath.Join(cadir.UnusedDir, cadir.SignerFile(row.Key))
}

// makeElsewhere is Make for a key in no file. Such a key outlives a run that fails after making it,
// so its record goes to the disk at once. The next run then knows the key for its own, and uses it.
func (k Keys) makeElsewhere(row *layout.CA, o keys.Order) (key keys.Key, err error) {
	s := k.s
	for _, cert := range k.had(row.Name) {
		o.Had = append(o.Had, cert.PublicKey)
	}
	data, _ := s.Read(unusedFile(row)) // Mostly there is none.
	if left, err := k.Remotes.Open(data); err == nil && keys.Elsewhere(left) == o.Address && k.owner(left.Public()) == "" {
		if o.Had = append(o.Had, left.Public()); pki.TypeOf(left.Public()) == o.Type {
			if key, err = k.Remotes.Find(o.Address, left.Public()); key != nil || err != nil {
				return key, err
			}
		}
	}
	if key, err = k.Remotes.Make(o); err != nil {
		return nil, err
	}
	if owner := k.owner(key.Public()); owner != "" {
		return nil, fmt.Errorf("%s is or was the key of the CA %s, and a new CA needs a new one; make a key there, and give its address as pki_ca_signer", o.Address, owner)
	}
	keyType := pki.TypeOf(key.Public())
	if err := s.Layout.CheckKeyType(keyType); err != nil {
		return nil, fmt.Errorf("%s: %w", o.Address, err)
	}
	if keyType.Weak() {
		return nil, fmt.Errorf("%s is too weak for a CA, as %s; use RSA of 2048 bits or more, or ECDSA", o.Address, keyType)
	}
	if s.options.ReadOnly {
		return key, nil
	}
	if data, err = key.Stored(); err == nil {
		err = s.lock.Keep()
	}
	if err == nil {
		tx := disk.Begin(s.Path)
		tx.Add(disk.File{Path: s.Abs(unusedFile(row)), Data: data, Mode: 0o600})
		err = tx.Commit()
	}
	return key, err
}

// used ends the record of an unused key, once that key has been stored.
func (k Keys) used(stored []byte) {
	for _, row := range k.s.Layout.CAs {
		if data, _ := k.s.Read(unusedFile(&row)); bytes.Equal(data, stored) {
			k.s.Discard(unusedFile(&row))
		}
	}
}

// had returns the certificates that the named CA has or has had.
func (k Keys) had(name string) plan.Certs {
	if ca, _ := k.s.CAs.Get(name); ca != nil {
		return slices.Concat(ca.Public.Chain[:1], ca.Public.Also, ca.Public.Retired)
	}
	return nil
}

// owner names the CA that has or has had this key, or is "".
func (k Keys) owner(public crypto.PublicKey) string {
	for _, row := range k.s.Layout.CAs {
		if slices.Contains(k.had(row.Name).KeyIDs(), pki.KeyID(public)) {
			return row.Name
		}
	}
	return ""
}

// adviseOnDropped says how to destroy what is left of a CA's former keys, where a key in no file is involved.
func (k Keys) adviseOnDropped(row *layout.CA, dropped, stays crypto.Signer) {
	s := k.s
	if keys.Elsewhere(dropped) != "" {
		s.Warn("the dropped key of the CA %s is still at %s, since certwright deletes no key. To destroy it when the rotation has ended: %s",
			row.Name, keys.Elsewhere(dropped), keys.Retire(dropped, stays))
	}
	var files []string
	for _, rel := range []string{row.Key, Beside(row.Key), row.Cert} {
		for _, path := range s.retiredPaths(rel) {
			if data, err := s.Read(path); err == nil && (rel != row.Cert || pki.HasKeyBlock(data)) {
				files = append(files, shellescape.Quote(s.Abs(path)))
			}
		}
	}
	if keys.Elsewhere(stays) != "" && len(files) > 0 {
		s.Warn("the key of the CA %s is at %s, but its former keys are still in %s/, and in earlier backups. When the rotation has ended, "+
			"destroy them, take a new backup, and delete the earlier ones. On the CA host: shred -u %s", row.Name, keys.Elsewhere(stays), cadir.RetiredDir, strings.Join(files, " "))
	}
}
