package openshift

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/hostkit"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// keptNames holds, by a certificate's path in generated_certs, the names that another
// tool once gave it and that no variable has.
type keptNames map[string][]string

// keepNames adds to the kit the names that certwright did not put in the host's certificates,
// since something may rely on them. It returns the record to write with the kit, if that has changed.
func (o *certOptions) keepNames(c *ansible.Context, is *sign.Issuer, kit *hostkit.Kit) (*disk.File, error) {
	record, changed := keptNames{}, false
	if err := is.ReadJSON(cadir.KeptNamesFile, &record); err != nil {
		return nil, err
	}
	for _, leaf := range kit.Leaves {
		name := leaf.Profile + ".crt"
		id, used := o.Subdir+"/"+kit.Prefix+name, o.Survey.Files[name].Cert()
		spare, err := hostkit.Read(kit.Path(name), hostkit.Certs)
		if err != nil {
			return nil, err
		}
		var kept []string
		if !o.DropNames {
			if kept, err = o.foreignNames(is, kit, leaf, used, spare.Cert()); err != nil {
				return nil, err
			}
			kept = plan.Without(slices.Concat(kept, record[id]), slices.Concat(leaf.Want.Names, leaf.Want.OptionalNames))
			kept = slices.Compact(slices.Sorted(slices.Values(kept)))
		}
		if !slices.Equal(kept, record[id]) {
			if changed = true; record == nil {
				record = keptNames{}
			}
			record[id] = kept
		}
		if len(kept) == 0 {
			delete(record, id)
			continue
		}
		// What the host serves is required, so that the copy in generated_certs cannot take it away.
		if used != nil {
			served := plan.ExtraNames(leaf.Want, used)
			leaf.Want.Names = slices.Concat(leaf.Want.Names, plan.Without(served, plan.Without(served, kept)))
		}
		leaf.Want.OptionalNames = slices.Concat(leaf.Want.OptionalNames, kept)
		c.Warn("%s on %s keeps the names %s, which are in no variable; list them in etcd_extra_sans, or drop them with pki_drop_names: true",
			o.Survey.path(name), o.Survey.Host, strings.Join(kept, ", "))
	}
	if !changed {
		return nil, nil
	}
	data, err := json.MarshalIndent(record, "", " ")
	return &disk.File{Path: is.Abs(cadir.KeptNamesFile), Data: append(data, '\n'), Mode: 0o600}, err
}

// foreignNames returns the unwanted names that another tool signed, in the host's certificate
// or, if it has none, in its copy. Only the CA's signature makes them worth keeping: a host could claim any.
func (o *certOptions) foreignNames(is *sign.Issuer, kit *hostkit.Kit, leaf hostkit.Leaf, cert, spare *x509.Certificate) ([]string, error) {
	if cert == nil {
		cert = spare
	}
	if cert == nil || leaf.CA == nil || len(plan.ExtraNames(leaf.Want, cert)) == 0 {
		return nil, nil
	}
	extra := plan.ExtraNames(leaf.Want, cert)
	if made, err := is.Made(cert); made || err != nil {
		return nil, err
	}
	if !is.Issued(cert) || !strings.EqualFold(cert.Subject.CommonName, kit.Host) {
		return nil, fmt.Errorf("its %s certificate, %q, is another CA's or another host's and would lose the names %s. Nothing is changed. "+
			"List in etcd_extra_sans those that are in use, and drop the rest with pki_drop_names: true", leaf.Profile, cert.Subject, strings.Join(extra, ", "))
	}
	return extra, nil
}
