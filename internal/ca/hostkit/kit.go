// Package hostkit keeps one host's kit on the CA host: a folder with its keys, its
// certificates and the CA's, and a plain tarball of the same files. It serves etcd_cert
// and OpenShift's roles, whose users move the tarball themselves.
//
// Prepare decides and signs, but writes nothing; Commit does. The package never
// touches a file of the CA itself.
package hostkit

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A Kit says what one host should have.
type Kit struct {
	Host string
	// Dir is absolute. The tarball is Dir with ".tgz".
	Dir, Prefix string
	Leaves      []Leaf
	Force       bool
	// Ours is set where no other program has a claim on the files, so that another owner is drift.
	Ours bool
	// OpenShift adds each key's certificate request, and "./" to the names in the tarball.
	OpenShift bool
}

// A Leaf is the pair <prefix><profile>.crt and .key.
type Leaf struct {
	Profile string
	// CA is from Issuer.Authority.
	CA   *store.CA
	Want *layout.Cert
}

// An Outcome is a kit as it will be after Commit. In check mode, what is not made yet is absent.
type Outcome struct {
	Changes  []change.Change
	Warnings []string
	// Notices name the copies that are kept of files that were not the kit's.
	Notices []string
	// Certs holds the certificates by profile.
	Certs    map[string]*x509.Certificate
	Members  []Member
	Checksum string

	kit    *Kit
	issuer *sign.Issuer
	files  []disk.File
	fixes  []disk.File
	// signers has the CA of each profile with the kit's prefix, and carried the files of other tasks.
	signers map[string]*store.CA
	carried []Member
	// stale is why the members differ from those on disk.
	stale change.Reason
}

// The modes of a kit's files.
const (
	public  fs.FileMode = 0o644
	private fs.FileMode = 0o600
)

// Tarball returns the path of the kit's tarball.
func (k *Kit) Tarball() string { return k.Dir + ".tgz" }

// Path returns the path of one of the kit's files, such as "peer.crt".
func (k *Kit) Path(name string) string { return filepath.Join(k.Dir, k.Prefix+name) }

// Validate finds what would stop Prepare or harm a CA, so that a batch can fail before it signs.
func (k *Kit) Validate(is *sign.Issuer) error {
	if k.Prefix != "" {
		if err := pki.CheckFileName(k.Prefix + "ca.crt"); err != nil {
			return fmt.Errorf("the prefix: %w", err)
		}
	}
	if info, err := os.Stat(k.Dir); err == nil {
		if !info.IsDir() {
			return fmt.Errorf("%s is a file, where the host's folder should be; move it away or choose another folder", k.Dir)
		}
		own, err := os.Stat(is.Path)
		if err == nil && os.SameFile(info, own) || disk.Exists(k.Path("ca.key")) {
			return fmt.Errorf("%s holds a CA, whose files could be overwritten; give the host a folder of its own", k.Dir)
		}
	}
	for _, leaf := range k.Leaves {
		if leaf.CA != nil {
			profile := leaf.Want.Profile
			profile.Names = slices.Concat(profile.Names, leaf.Want.OptionalNames)
			if err := leaf.CA.Allows(profile); err != nil {
				return err
			}
		}
	}
	return nil
}

// Prepare compares the kit with the disk and makes what is lacking, in memory. Several
// kits may be prepared at once.
func (k *Kit) Prepare(is *sign.Issuer) (*Outcome, error) {
	o := &Outcome{kit: k, issuer: is, Certs: map[string]*x509.Certificate{}, signers: map[string]*store.CA{}}
	for _, leaf := range k.Leaves {
		o.signers[leaf.Profile] = leaf.CA
	}
	old, err := k.readTarball()
	if err == nil {
		err = o.share(old)
	}
	if err == nil {
		err = o.trust()
	}
	if err != nil {
		return nil, err
	}
	for _, leaf := range k.Leaves {
		if err := o.leaf(leaf); err != nil {
			return nil, err
		}
	}
	return o, o.tarball(old)
}

// Commit writes prepared kits in one transaction.
func Commit(is *sign.Issuer, outcomes ...*Outcome) error {
	if is.Check {
		return nil
	}
	var files []disk.File
	for _, o := range outcomes {
		files = append(files, o.files...)
		for _, f := range o.fixes {
			if err := disk.SetAccess(f.Path, f.Mode, f.Owner); err != nil {
				return err
			}
		}
	}
	return is.Commit(files...)
}

// trustFile is the content of the kit's ca.crt: every CA that signs one of its leaves.
func (o *Outcome) trustFile() []byte {
	var data []byte
	var seen []*store.CA
	for _, profile := range slices.Sorted(maps.Keys(o.signers)) {
		if ca := o.signers[profile]; ca != nil && !slices.Contains(seen, ca) {
			data, seen = append(data, ca.Public.TrustFile()...), append(seen, ca)
		}
	}
	return data
}

func (o *Outcome) trust() error {
	f, err := Read(o.kit.Path("ca.crt"), Certs)
	if err != nil {
		return err
	}
	want := o.trustFile()
	reason := change.Content
	switch {
	case f.File == nil:
		reason = change.Missing
	case f.Damage != "":
		reason = change.Unreadable
	case string(f.Data) == string(want):
		o.keep(f, public)
		return nil
	}
	var after string
	if ca := o.kit.Leaves[0].CA; ca != nil {
		after = pki.Describe(ca.Cert)
	}
	// A link is replaced, not followed: it may lead to the CA's own file.
	if !isLink(f.Path) {
		if err := o.clear(f, o.scrap(f) || f.Cert() != nil && !slices.ContainsFunc(f.Certs, func(c *x509.Certificate) bool { return !o.issuer.Knows(c) })); err != nil {
			return err
		}
	}
	o.write(f, want, public, reason, after)
	o.files[len(o.files)-1].NoFollow = true
	return nil
}

func (o *Outcome) leaf(leaf Leaf) error {
	cert, certErr := Read(o.kit.Path(leaf.Profile+".crt"), Certs)
	key, keyErr := Read(o.kit.Path(leaf.Profile+".key"), Key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	if old := cert.Cert(); old != nil && old.IsCA {
		return fmt.Errorf("%s is a CA's certificate, and is never overwritten; move it and its key away", cert.Path)
	}
	v := o.issuer.Judge(leaf.CA, leaf.Want, cert.File, key.File, o.kit.Force)
	if v.Warning != "" {
		// No path, so that a batch says it once.
		o.Warnings = append(o.Warnings, "a "+leaf.Profile+" certificate "+v.Warning)
	}
	if v.Reason == "" {
		o.Certs[leaf.Profile] = cert.Cert()
		if err := o.keepLeaf(leaf, cert); err != nil {
			return err
		}
		o.keep(key, private)
		return o.request(leaf, v, key.Data)
	}
	if err := o.clearPair(cert, key, v.NewKey != ""); err != nil {
		return err
	}

	certData, keyData, after := []byte(nil), key.Data, plan.DescribeProfile(v)
	if !o.issuer.Check {
		signer, data, err := KeyFor(v.NewKey, key.Data)
		if err != nil {
			return err
		}
		issued, err := o.issuer.Sign(leaf.CA, v.Profile, signer.Public(), o.kit.Host, cert.Path)
		if err != nil {
			return err
		}
		o.Certs[leaf.Profile] = issued
		certData, keyData, after = leaf.CA.Public.ServedFile(issued), data, pki.Describe(issued)
	}
	o.retire(cert, key)
	o.write(cert, certData, public, v.Reason, after)
	if v.NewKey == "" {
		o.keep(key, private)
	} else {
		o.write(key, keyData, private, v.Reason, "key: "+string(v.NewKey)+"\n")
	}
	return o.request(leaf, v, keyData)
}

// keepLeaf keeps a good certificate, and renews the chain behind it if that has changed.
func (o *Outcome) keepLeaf(leaf Leaf, f *Found) error {
	if leaf.CA == nil || leaf.CA.Public.Carried(f.Certs[1:]) {
		o.keep(f, public)
		return nil
	}
	err := o.clear(f, true)
	o.write(f, leaf.CA.Public.ServedFile(f.Cert()), public, change.Content, pki.Describe(f.Cert()))
	return err
}

// KeyFor returns a new key of that type with its file, or the old one if the type is empty.
func KeyFor(newKey pki.KeyType, old []byte) (crypto.Signer, []byte, error) {
	if newKey == "" {
		key, err := pki.ParseKey(old, "")
		return key, old, err
	}
	key, err := pki.GenerateKey(newKey)
	if err != nil {
		return nil, nil, err
	}
	data, err := pki.EncodeKey(key)
	return key, data, err
}

// request keeps the .csr that OpenShift's roles left beside each key. Nothing reads it,
// but people re-sign it by hand.
func (o *Outcome) request(leaf Leaf, v plan.Verdict, keyData []byte) error {
	if !o.kit.OpenShift {
		return nil
	}
	f, err := Read(o.kit.Path(leaf.Profile+".csr"), Other)
	if err != nil {
		return err
	}
	if v.Reason == "" && f.File != nil {
		o.keep(f, public)
		return nil
	}
	if err := o.clear(f, true); err != nil {
		return err
	}
	var csr []byte
	if !o.issuer.Check {
		key, err := pki.ParseKey(keyData, "")
		if err != nil {
			return err
		}
		if csr, err = pki.NewCSR(key, v.Profile.CommonName, "", v.Profile.Names...); err != nil {
			return err
		}
	}
	if v.Reason == "" {
		v.Reason = change.Missing
	}
	o.write(f, csr, public, v.Reason, "")
	return nil
}

func (o *Outcome) write(f *Found, data []byte, mode fs.FileMode, reason change.Reason, after string) {
	file := disk.File{Path: f.Path, Data: data, Mode: mode}
	if f.File != nil && !o.kit.Ours {
		file.Owner = disk.Keep(f.Path)
	}
	o.files, o.stale = append(o.files, file), reason
	o.Changes = append(o.Changes, sign.Written(f.Path, f.File != nil, reason, pki.Describe(f.Cert()), after))
	o.Members = append(o.Members, Member{filepath.Base(f.Path), data, mode})
}

func (o *Outcome) keep(f *Found, mode fs.FileMode) {
	o.Members = append(o.Members, Member{filepath.Base(f.Path), f.Data, mode})
	o.protect(f, mode)
}

// protect repairs the access of a file that stays.
func (o *Outcome) protect(f *Found, mode fs.FileMode) {
	var owner *disk.Owner
	if o.kit.Ours && os.Geteuid() == 0 && f.Owner.UID != 0 {
		// Root may be working in the CA directory of another user.
		if info, err := os.Stat(o.issuer.Path); err == nil && disk.OwnerOf(info).UID != f.Owner.UID {
			owner = &disk.Owner{UID: 0, GID: os.Getegid()}
		}
	}
	if mode == public && f.Mode&0o022 == 0 {
		mode = f.Mode
	}
	if changes := f.AccessChanges(mode, owner); len(changes) > 0 {
		o.Changes = append(o.Changes, changes...)
		o.fixes = append(o.fixes, disk.File{Path: f.Path, Mode: mode, Owner: owner})
	}
}

func (o *Outcome) tarball(old *earlier) error {
	f, members, reason := old.Found, slices.Concat(o.Members, o.carried), change.Missing
	if f.File != nil {
		switch {
		case old.damaged:
			reason = change.Unreadable
		case sameMembers(old.members, members):
			o.Checksum = plan.Sum(f.Data)
			o.protect(f, private)
			return nil
		case o.stale != "":
			reason = o.stale
		default:
			reason = change.Content
		}
	}
	if err := o.clear(f, o.made(old)); err != nil {
		return err
	}
	o.Changes = append(o.Changes, sign.Written(f.Path, f.File != nil, reason, "", ""))
	if o.issuer.Check {
		return nil
	}
	var newest time.Time
	for _, cert := range o.Certs {
		if cert.NotBefore.After(newest) {
			newest = cert.NotBefore
		}
	}
	data, err := Pack(members, newest, o.kit.OpenShift)
	o.Checksum = plan.Sum(data)
	o.files = append(o.files, disk.File{Path: f.Path, Data: data, Mode: private})
	return err
}
