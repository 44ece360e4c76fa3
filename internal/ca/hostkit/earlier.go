package hostkit

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// memberName splits the name of a kit's file into its prefix and, unless it is ca.crt, its profile.
var memberName = regexp.MustCompile(`^([^/]*)(?:ca\.crt|(server|peer|client)\.(?:crt|key|csr))$`)

// An earlier is the tarball that a kit has before the call.
type earlier struct {
	*Found
	members []Member
	damaged bool
}

func (k *Kit) readTarball() (*earlier, error) {
	f, err := Read(k.Tarball(), Other)
	if err != nil || f.File == nil {
		return &earlier{Found: f}, err
	}
	members, err := Unpack(f.Data)
	return &earlier{Found: f, members: members, damaged: err != nil}, nil
}

// isKit reports whether the tarball holds nothing but files with a kit's names.
func (e *earlier) isKit() bool {
	return len(e.members) > 0 && !slices.ContainsFunc(e.members, func(m Member) bool { return !memberName.MatchString(m.Name) })
}

// leaf returns the certificate in a member that is one of a host's own, or nil.
func (m Member) leaf() *x509.Certificate {
	if name := memberName.FindStringSubmatch(m.Name); name == nil || name[2] == "" || filepath.Ext(m.Name) != ".crt" {
		return nil
	}
	var f plan.File
	f.ReadCerts(m.Data)
	return f.Cert()
}

// made reports whether the tarball was this kit's, so that nothing is lost with it.
func (o *Outcome) made(e *earlier) bool {
	if e.damaged {
		const largestKit = 64 << 10
		return o.kit.Ours && e.Damage == "" && len(e.Data) < largestKit
	}
	return e.isKit() && !slices.ContainsFunc(e.members, func(m Member) bool {
		if cert := m.leaf(); cert == nil || o.issuer.Issued(cert) {
			return false
		}
		f, err := Read(filepath.Join(o.kit.Dir, m.Name), Other)
		return err != nil || !bytes.Equal(f.Data, m.Data)
	})
}

func (k *Kit) holds(cert *x509.Certificate) bool {
	return cert.Subject.CommonName == k.Host || cert.Subject.CommonName == pki.CommonName(k.Host)
}

// claim refuses a folder in which another host's certificate was found: whichever of the
// two fetched the tarball later would get the other's keys.
func (k *Kit) claim(path string, cert *x509.Certificate) error {
	if cert == nil || k.OpenShift || k.holds(cert) {
		return nil
	}
	return fmt.Errorf("%s holds the certificate of %q; give each host a dest of its own or, if this host was renamed, move %s and %s away",
		path, cert.Subject.CommonName, k.Dir, k.Tarball())
}

// share keeps in the tarball what other tasks for the same host, with other profiles or
// another prefix, have put there. A pair that is gone from the folder, has ended or is
// revoked is left out, until its own task replaces it.
func (o *Outcome) share(e *earlier) error {
	k := o.kit
	if k.OpenShift || !e.isKit() {
		return nil
	}
	for _, m := range e.members {
		old := m.leaf()
		if old == nil {
			continue
		}
		if err := k.claim(e.Path, old); err != nil {
			return err
		}
		name := memberName.FindStringSubmatch(m.Name)
		prefix, profile := name[1], name[2]
		if prefix == k.Prefix && slices.ContainsFunc(k.Leaves, func(l Leaf) bool { return l.Profile == profile }) {
			continue
		}
		if err := o.carry(prefix, profile); err != nil {
			return err
		}
	}
	return nil
}

func (o *Outcome) carry(prefix, profile string) error {
	base := filepath.Join(o.kit.Dir, prefix)
	if prefix == "" {
		base += "/"
	}
	var files [3]*Found
	for i, name := range []string{profile + ".crt", profile + ".key", "ca.crt"} {
		var err error
		if files[i], err = Read(base+name, []Content{Certs, Key, Certs}[i]); err != nil {
			return err
		}
	}
	cert, key, trust := files[0], files[1], files[2]
	leaf := cert.Cert()
	if leaf == nil || key.File == nil || key.KeyID != pki.KeyID(leaf.PublicKey) || !o.kit.holds(leaf) || o.issuer.Withdrawn(leaf) {
		return nil
	}
	if prefix == o.kit.Prefix {
		ca, err := o.issuer.Authority(o.issuer.EtcdCA(profile))
		if err != nil || ca == nil || !ca.Public.Trusted().Issued(leaf) {
			return err
		}
		o.signers[profile] = ca
	} else if trust.Cert() == nil || slices.ContainsFunc(trust.Certs, o.issuer.Dropped) {
		return nil
	} else if name := prefix + "ca.crt"; !slices.ContainsFunc(o.carried, func(m Member) bool { return m.Name == name }) {
		o.carried = append(o.carried, Member{name, trust.Data, public})
	}
	o.carried = append(o.carried, Member{prefix + profile + ".crt", cert.Data, public}, Member{prefix + profile + ".key", key.Data, private})
	return nil
}
