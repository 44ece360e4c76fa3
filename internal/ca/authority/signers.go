package authority

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// address returns where the next key of the named CA goes.
func address(s *store.Store, o *wire.CAOptions, name string) string {
	present, all := s.Keys.Address(name), o.Signers.All
	for given, address := range o.Signers.ByCA {
		if meant, _, _ := s.Layout.Signers(given, pki.ServerAuth); meant == name && address != "" {
			return address
		}
	}
	// A key keeps its name when the cluster comes to have more CAs, or fewer.
	if prefixed := keys.ForCA(all, name); all != present && (len(s.Layout.OwnCAs()) > 1 || s.Layout.IsDeclared(name) || prefixed == present) {
		all = prefixed
	}
	return cmp.Or(all, present, keys.InFile)
}

func order(s *store.Store, o *wire.CAOptions, row *layout.CA) keys.Order {
	keyType, _ := row.Terms(o.KeyType, 0)
	return keys.Order{Address: address(s, o, row.Name), Type: keyType, UseExisting: o.UseExistingKey}
}

// checkSigners refuses the addresses that cannot work, given or recorded. It contacts nobody.
func checkSigners(s *store.Store, o *wire.CAOptions) error {
	named := map[string]string{}
	for _, given := range slices.Sorted(maps.Keys(o.Signers.ByCA)) {
		name, _, err := s.Layout.Signers(given, pki.ServerAuth)
		if err != nil {
			return fmt.Errorf("pki_ca_signer: %w", err)
		}
		if other := named[name]; other != "" {
			return fmt.Errorf("pki_ca_signer has %s and %s, which are one CA; take one out", other, given)
		}
		named[name] = given
	}
	owners := map[string]string{}
	for _, row := range s.Layout.CAs {
		next := address(s, o, row.Name)
		if next != keys.InFile {
			if _, err := s.Keys.Remotes.At(next); err != nil {
				return fmt.Errorf("pki_ca_signer: %w, or %s", err, keys.InFile)
			}
			if other := owners[next]; other != "" {
				return fmt.Errorf("the CAs %s and %s would share the key %s, and so accept each other's clients; make pki_ca_signer a map with a key for each", other, row.Name, next)
			}
			owners[next] = row.Name
		} else if next = s.Keys.Address(row.Name); next == "" {
			continue
		}
		if s.Layout.Datastore && !row.Declared {
			return fmt.Errorf("the key of the CA %s cannot be at %s: %s needs it on every server, and so does not allow pki_ca_keys_on_nodes: false. "+
				"Nothing is made; take pki_ca_signer out, and see pki_parent_signer", row.Name, next, s.Layout.Program)
		}
		if need := o.NodeKeys[row.Name]; need != "" && !slices.Contains(s.State.OffNodes, row.Name) {
			return fmt.Errorf("the key of the CA %s cannot leave %s, but the nodes are to have it: %s. "+
				"Nothing is changed; set pki_ca_keys_on_nodes: false, so that certwright issues what they would sign", row.Name, next, need)
		}
	}
	return checkParent(s, o)
}

func checkParent(s *store.Store, o *wire.CAOptions) error {
	switch {
	case o.ParentSigner == "":
		return nil
	case o.ParentKey != "" || o.Offline():
		return errors.New("pki_parent_signer takes the place of pki_parent_key and of an offline root; give one of them")
	case keys.IsEngine(o.ParentSigner):
		return nil
	}
	if _, err := s.Keys.Remotes.At(o.ParentSigner); err != nil {
		return fmt.Errorf("pki_parent_signer: %w, or vault-pki://MOUNT", err)
	}
	if o.ParentCert == "" {
		return errors.New("pki_parent_signer names only a key; give its certificate as pki_parent_cert")
	}
	return nil
}

// loadParent returns who signs new and renewed CAs.
func loadParent(s *store.Store, o *wire.CAOptions) (p sign.Parent, err error) {
	if o.ParentSigner == "" && (o.ParentCert == "") != (o.ParentKey == "") {
		return p, errors.New("pki_parent_cert and pki_parent_key go together; give both, or neither")
	}
	read := func(path string) (data []byte) {
		if path != "" && err == nil {
			data, _, err = disk.Read(path, pki.MaxFileSize)
		}
		return data
	}
	certFile, keyFile := read(o.ParentCert), read(o.ParentKey)
	if err != nil {
		return p, fmt.Errorf("cannot read the parent CA: %w; pki_parent_cert and pki_parent_key are paths on the CA host", err)
	}
	if o.ParentKey != "" {
		p.CA, err = parseCA(o.ParentCert, certFile, o.ParentKey, keyFile, o.ParentPassphrase)
		return p, err
	}
	var certs plan.Certs
	if o.ParentCert != "" {
		if certs, err = pki.ParseCerts(certFile); err != nil {
			return p, fmt.Errorf("cannot use %s: %w", o.ParentCert, err)
		}
	}
	switch {
	case keys.IsEngine(o.ParentSigner):
		return sign.Engine(s.Keys.Remotes, o.ParentSigner, certs, s.Now)
	case o.ParentSigner != "":
		if p.CA, err = findCA(s, o.ParentSigner, certs); p.CA == nil && err == nil {
			err = fmt.Errorf("%s does not have the key of %s; correct pki_parent_signer or pki_parent_cert", o.ParentSigner, o.ParentCert)
		}
	}
	return p, err
}

// findCA returns the CA among the certificates whose key is at the address, or nil.
func findCA(s *store.Store, address string, certs plan.Certs) (*pki.CA, error) {
	if address == keys.InFile {
		return nil, nil
	}
	lowest, err := pki.LoadCA(certs, nil)
	if err != nil {
		return nil, err
	}
	for _, cert := range append(plan.Certs{lowest.Cert}, lowest.Others...) {
		key, err := s.Keys.Remotes.Find(address, cert.PublicKey)
		if err != nil {
			return nil, err
		}
		if key != nil {
			return pki.LoadCA(certs, key)
		}
	}
	return nil, nil
}
