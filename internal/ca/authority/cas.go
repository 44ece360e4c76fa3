package authority

import (
	"cmp"
	"context"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/proc"
)

// sharesRoot reports whether the CA's services also trust what its parent signs for others.
func sharesRoot(s *store.Store, ca *store.CA) bool {
	return s.Layout.KeepsWhole(ca.Name) && len(ca.Chain) > 0 && !sign.HasOwnRoot(ca.CA)
}

// allowSharedRoot is asked before a cluster gets CAs that have a parent.
func allowSharedRoot(l *layout.Layout, o *wire.CAOptions) error {
	if !l.WholeChain || o.AcceptSharedRoot {
		return nil
	}
	return fmt.Errorf("%s trusts the whole chain of each CA, so under a parent a worker's certificate would open etcd, and every other certificate under that root "+
		"would be accepted too; nothing is changed. Use self-signed CAs (no pki_parent_cert, pki_parent_signer, pki_ca_csr or pki_ca_signed_certs), or set pki_accept_shared_root: true "+
		"if the root signs nothing else and workers cannot reach etcd's ports", l.Program)
}

// parseCA reads a CA from the content of two files, whose names are for messages.
func parseCA(certName string, certFile []byte, keyName string, keyFile []byte, passphrase string) (*pki.CA, error) {
	certs, err := pki.ParseCerts(certFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", certName, err)
	}
	key, err := keys.File{Passphrase: passphrase}.Open(keyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", keyName, err)
	}
	ca, err := pki.LoadCA(certs, key)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s with %s: %w", certName, keyName, err)
	}
	return ca, nil
}

// MakeCAs makes those of the named CAs that the directory has never had.
func MakeCAs(s *store.Store, o *wire.CAOptions, names []string) error {
	if err := s.Layout.CheckKeyType(o.KeyType); err != nil {
		return err
	}
	var absent []*layout.CA
	for _, name := range names {
		row := s.Layout.CA(name)
		ca, err := s.CAs.Get(name)
		if ca == nil && err == nil {
			ca, err = s.CAs.Upgrade(name)
		}
		if err != nil {
			return err
		}
		if ca != nil {
			continue
		}
		if trace, err := s.CAs.Trace(name); trace != "" || err != nil {
			return cmp.Or(err, fmt.Errorf("%s is missing, but %s shows that there has been a CA here; correct the path or the layout, restore the CA from a backup, "+
				"or take it from the hosts with pki_adopt: true. No second CA is made", s.Abs(row.Cert), trace))
		}
		absent = append(absent, row)
	}
	if len(absent) == 0 {
		return nil
	}
	made, err := NewCAs(s, o, absent)
	for i := 0; err == nil && i < len(absent); i++ {
		err = s.CAs.Put(absent[i].Name, made[i], nil, change.Missing)
	}
	return err
}

// NewCAs returns a new CA for each row, for the caller to store. While an offline root has
// yet to sign them, the error is a *Waiting, which goes through SaveRequests.
func NewCAs(s *store.Store, o *wire.CAOptions, rows []*layout.CA) (made []*pki.CA, err error) {
	defer func() { s.NoteMade(made) }()
	if marker := ephemeral(s.Path, o); marker != "" {
		return nil, fmt.Errorf("no CA is made in %s: this is an AWX, execution-environment or CI job (%s is set), whose disk is lost when it ends. "+
			"Make pki_ca_host a host that lasts or, if this folder is a lasting volume, set pki_ca_dir_persistent: true", s.Path, marker)
	}
	if err := checkSigners(s, o); err != nil {
		return nil, err
	}
	for _, row := range rows {
		s.State.Generated = plan.Union(s.State.Generated, row.Name)
	}
	if o.Offline() || slices.ContainsFunc(rows, func(row *layout.CA) bool { return s.Keys.Has(store.Requested(row.Key)) }) {
		return requestCAs(s, o, rows)
	}
	parent, err := loadParent(s, o)
	if err != nil {
		return nil, err
	}
	made = make([]*pki.CA, len(rows))
	orders := make([]keys.Order, len(rows))
	for i, row := range rows {
		orders[i] = order(s, o, row)
	}
	// RSA keys are slow to generate. Keys elsewhere are made in turn, and none after a failure.
	g, failed := errgroup.WithContext(context.Background())
	if slices.ContainsFunc(orders, func(o keys.Order) bool { return o.Address != keys.InFile }) {
		g.SetLimit(1)
	}
	for i, row := range rows {
		g.Go(func() error {
			if failed.Err() != nil {
				return nil
			}
			_, validFor := row.Terms("", o.ValidFor)
			key, err := s.Keys.Make(row, orders[i])
			if err == nil {
				made[i], err = parent.NewCA(subjectOf(s, o, row), key, validFor, s.Now)
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, fmt.Errorf("cannot make the CAs in %s: %w", s.Path, err)
	}
	return made, nil
}

// subjectOf returns the subject of a new CA. No two CAs have the same, since verifiers find an issuer by it.
func subjectOf(s *store.Store, o *wire.CAOptions, row *layout.CA) pkix.Name {
	name, usual := o.Subject, row.Subject(s.Now)
	if _, stamp, stamped := strings.Cut(usual, "@"); name.CommonName == "" || len(s.Layout.CAs) > 1 {
		name.CommonName = strings.TrimSpace(name.CommonName + " " + usual)
	} else if stamped {
		name.CommonName += "@" + stamp
	}
	return name
}

// MaintainCAs renews the CAs that are due if that is asked for, protects their keys, and
// warns where they are not as the options say. It replaces none.
func MaintainCAs(s *store.Store, o *wire.CAOptions) error {
	cas, err := s.CAs.All()
	if err = cmp.Or(checkSigners(s, o), err); err != nil {
		return err
	}
	waiting := &Waiting{}
	for _, ca := range cas {
		row := ca.Row
		s.Protect(row.Key)
		path := s.Abs(row.Cert)
		keyType, validFor := row.Terms(o.KeyType, o.ValidFor)
		if left := ca.NotAfter().Sub(s.Now); o.Renew && left < min(validFor, max(ca.Cert.NotAfter.Sub(ca.Cert.NotBefore), 10*pki.Year))/3 {
			if err := renew(s, o, ca, validFor, waiting); err != nil {
				return fmt.Errorf("cannot renew %s: %w", path, err)
			}
		}
		if have := pki.TypeOf(ca.Cert.PublicKey); (o.KeyType != "" || (row.Declared && row.KeyType != "")) && have != keyType {
			s.Warn("%s keeps its %s key: the key type %s is only for new CAs, and the rotate_ca playbook makes those", path, have, keyType)
		}
		if have := cmp.Or(ca.Public.KeyAt, keys.InFile); have != address(s, o, row.Name) && len(ca.Public.Also) == 0 {
			s.Warn("%s keeps its key at %s: the signer %s is only for new CAs, and the rotate_ca playbook makes those", path, have, address(s, o, row.Name))
		}
		if o.HasParent() && pki.SelfSigned(ca.Cert) {
			s.Warn("%s stays self-signed: a parent is only for new CAs, and the rotate_ca playbook makes those", path)
		}
		if sharesRoot(s, ca) {
			s.Warn("%s trusts the whole of each CA file, root included, so every certificate under the root %q passes each of its services' checks; "+
				"give this cluster a root that signs nothing else, and keep etcd's ports closed to workers", s.Layout.Program, ca.Top().Subject)
		}
	}
	if err := s.Keys.Encrypt(o.EncryptKeys); err != nil {
		return err
	}
	if len(waiting.Requests) == 0 {
		return nil
	}
	// A CA that still works goes on signing while its renewal is with the root.
	if CheckDates(s) != nil {
		return waiting
	}
	s.Warn("%v", waiting)
	return nil
}

func renew(s *store.Store, o *wire.CAOptions, ca *store.CA, validFor time.Duration, waiting *Waiting) error {
	if ca.Key == nil {
		return errors.New("its key was declared lost; replace it with the rotate_ca playbook")
	}
	var parent sign.Parent
	var renewed *pki.CA
	var err error
	switch {
	case pki.SelfSigned(ca.Cert):
		renewed, err = parent.Renew(ca.CA, validFor, s.Now)
	case o.ParentKey == "" && o.ParentSigner == "":
		renewed, err = requestRenewal(s, o, ca, waiting)
	default:
		if parent, err = loadParent(s, o); err == nil {
			renewed, err = parent.Renew(ca.CA, validFor, s.Now)
		}
	}
	if renewed == nil {
		return err
	}
	if !renewed.NotAfter().After(ca.NotAfter()) {
		s.Warn("%s is not renewed, because its parent ends as soon as it does; renew the parent first", s.Abs(ca.Row.Cert))
		return nil
	}
	reason := change.Expiring
	if s.Now.After(ca.NotAfter()) {
		reason = change.Expired
	}
	return s.CAs.Put(ca.Name, renewed, nil, reason)
}

// CheckDates fails if one of the directory's CAs is not valid now. A declared one
// fails only when it is to sign, since nothing may use it any more.
func CheckDates(s *store.Store) error {
	for _, row := range s.Layout.OwnCAs() {
		ca, err := s.CAs.Get(row.Name)
		if ca != nil {
			err = s.CAs.CheckDates(ca)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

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
