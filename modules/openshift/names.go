package openshift

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/folder"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// keptNames holds, by a certificate's path in generated_certs, the names that another
// tool once gave it and that no variable has.
type keptNames map[string][]string

// keepNames adds to the kit the names that certwright did not put in the host's certificates,
// since something may rely on them. If their record changes, it is written with the kit.
func (o *certOptions) keepNames(c *ansible.Context, is *sign.Issuer, kit *folder.Folder) error {
	var old keptNames
	if err := is.ReadJSON(cadir.KeptNamesFile, &old); err != nil {
		return err
	}
	record := keptNames{}
	maps.Copy(record, old)
	for _, leaf := range kit.Pairs {
		name := leaf.Name + ".crt"
		id, path := o.Subdir+"/"+name, filepath.Join(o.Survey.Dir, name)
		delete(record, id)
		if o.DropNames {
			continue
		}
		used := o.Survey.Have.Files[path].Cert()
		foreign, err := foreignNames(is, kit, leaf, cmp.Or(used, kit.Cert(leaf)))
		if err != nil {
			return err
		}
		kept := plan.Without(plan.Union(foreign, old[id]...), slices.Concat(leaf.Want.Names, leaf.Want.OptionalNames))
		if len(kept) == 0 {
			continue
		}
		slices.Sort(kept)
		record[id] = kept
		// What the host serves is required, so that the copy in generated_certs cannot take it away.
		if used != nil {
			served := plan.ExtraNames(leaf.Want, used)
			leaf.Want.Names = slices.Concat(leaf.Want.Names, plan.Without(served, plan.Without(served, kept)))
		}
		leaf.Want.OptionalNames = slices.Concat(leaf.Want.OptionalNames, kept)
		c.Warn("%s on %s keeps the names %s, which are in no variable; list them in etcd_extra_sans, or drop them with pki_drop_names: true",
			path, o.Survey.Host, strings.Join(kept, ", "))
	}
	if !maps.EqualFunc(record, old, slices.Equal) {
		is.Files.Add(disk.File{Path: is.Abs(cadir.KeptNamesFile), Data: cadir.Encode(record), Mode: 0o600})
	}
	return nil
}

// foreignNames returns the unwanted names that another tool signed, in the host's certificate
// or, if it has none, in its copy. Only the CA's signature makes them worth keeping: a host could claim any.
func foreignNames(is *sign.Issuer, kit *folder.Folder, leaf folder.Pair, cert *x509.Certificate) ([]string, error) {
	if ca, err := is.Authority(caName); cert == nil || ca == nil || len(plan.ExtraNames(leaf.Want, cert)) == 0 {
		return nil, err
	}
	extra := plan.ExtraNames(leaf.Want, cert)
	if holder, err := is.Holder(cert); holder != "" || err != nil {
		return nil, err
	}
	if !is.Issued(cert) || !strings.EqualFold(cert.Subject.CommonName, kit.Host) {
		return nil, fmt.Errorf("its %s certificate, %q, is another CA's or another host's and would lose the names %s. Nothing is changed. "+
			"List in etcd_extra_sans those that are in use, and drop the rest with pki_drop_names: true", leaf.Name, cert.Subject, strings.Join(extra, ", "))
	}
	return extra, nil
}
