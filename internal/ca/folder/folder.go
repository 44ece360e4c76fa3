// Package folder keeps a host's folder on the CA host: its keys, its certificates and the
// CAs', with a plain tarball of the same files beside it. The modules etcd_cert and
// certificate, and OpenShift's roles, work this way.
//
// The folder is planned and installed as a cluster host's files are. This package adds
// the tarball, and never touches a file of the CA itself.
package folder

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/replace"
)

// A Folder says what one host should have.
type Folder struct {
	// Dir is absolute, and the names of all files are relative to it.
	Host, Dir string
	// Prefix starts CAFile and the name of each pair.
	Prefix, CAFile string
	Pairs          []Pair
	Rights         install.Rights
	Force          bool
	// Private is set where no other program has a claim on the files.
	Private bool
	// OpenShift adds each key's certificate request, and "./" to the names in the tarball.
	OpenShift bool
}

// A Pair is the files <Name>.crt and <Name>.key.
type Pair struct {
	Name string
	// CA signs the certificate, and Trusts goes in the folder's CA file.
	CA, Trusts string
	// Want is nil for a pair that is to be revoked.
	Want *layout.Cert
	// Requested is set if the key stays on the host, so that the folder has only the certificate.
	Requested crypto.PublicKey
}

// An Outcome is a folder as it will be after Commit. In check mode, what is not made yet is absent.
type Outcome struct {
	*Folder
	Changes []change.Change
	// Warnings name no folder, so that a batch gives each once. Notices name the copies that are kept.
	Warnings, Notices []string
	// Certs holds the certificates by their pair's name.
	Certs    map[string]*x509.Certificate
	Members  []bundle.Member
	Checksum string

	issuer *sign.Issuer
	found  *install.Found
	// jobs are those that have folders to make, or modes and owners to correct.
	jobs   []*install.Job
	writes []disk.File
	// emptied is set if the folder goes, unless it holds something else.
	emptied bool
}

// Tarball returns the path of the folder's tarball.
func (f *Folder) Tarball() string { return f.Dir + ".tgz" }

// Path returns the path of one of the folder's files.
func (f *Folder) Path(name string) string { return filepath.Join(f.Dir, name) }

// Cert returns the certificate that the folder has for a pair, or nil.
func (f *Folder) Cert(pair Pair) *x509.Certificate {
	_, file := read(f.Path(pair.Name + ".crt"))
	return file.Cert()
}

func (f *Folder) name(path string) string { return strings.TrimPrefix(path, f.Dir+"/") }

// isOwn reports whether the folder is the one that the CA directory keeps for this host.
func (f *Folder) isOwn() bool { return f.Private && filepath.Base(f.Dir) == f.Host }

// Validate finds what would stop Prepare or harm a CA, so that a batch can fail before it signs.
func (f *Folder) Validate(is *sign.Issuer) error {
	if info, err := os.Stat(f.Dir); err == nil {
		if !info.IsDir() {
			return fmt.Errorf("%s is a file, where the host's folder should be; move it away or choose another folder", f.Dir)
		}
		own, err := os.Stat(is.Path)
		if err == nil && os.SameFile(info, own) || disk.Exists(f.Path(strings.TrimSuffix(f.CAFile, ".crt")+".key")) {
			return fmt.Errorf("%s holds a CA, whose files could be overwritten; give the host a folder of its own", f.Dir)
		}
	}
	for _, pair := range f.Pairs {
		if pair.Want == nil {
			continue
		}
		ca, err := is.Authority(pair.CA)
		if ca != nil && err == nil {
			profile := pair.Want.Profile
			profile.Names = slices.Concat(profile.Names, pair.Want.OptionalNames)
			err = ca.Allows(profile)
		}
		if err == nil && pair.Requested != nil {
			err = is.AdmitsRequest(pair.Requested)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Prepare compares the folder with the disk and makes what is lacking, in memory. Several
// folders may be prepared at once.
func (f *Folder) Prepare(is *sign.Issuer, diff bool) (*Outcome, error) {
	o := &Outcome{Folder: f, issuer: is, Certs: map[string]*x509.Certificate{}}
	items, err := o.items()
	if err != nil {
		return nil, err
	}
	o.found = install.Read(install.Want(items...), nil, is.Now)
	defer func() { o.found = nil }() // A batch holds a thousand outcomes at once.
	rights := f.Rights.For(o.found)
	for i := range items {
		if it := &items[i]; it.Kind != layout.Directory {
			it.Access, it.KeyAccess = o.access(it.Path, rights.Public), o.access(it.KeyPath, rights.Private)
		}
	}
	if err := o.look(); err != nil {
		return nil, err
	}
	view, err := is.ViewFor(o.found.Want, o.found.Have)
	if err != nil {
		return nil, err
	}
	job, err := o.found.Prepare(plan.Input{View: view, Force: f.Force, Diff: diff}, o.output(o.ours))
	if err == nil {
		err = o.add(job)
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range job.Plan.Warnings {
		o.Warnings = append(o.Warnings, f.name(warning))
	}
	return o, o.pack(job)
}

// items is the folder as the planner takes it, but for the files' access. A pair's ID is its name.
func (o *Outcome) items() ([]layout.Item, error) {
	cas, err := o.trusted()
	if err != nil {
		return nil, err
	}
	var items []layout.Item
	var trust []byte
	for _, ca := range cas {
		trust = append(trust, ca.Public.TrustFile()...)
		list := o.Path(layout.CRLPath(o.CAFile))
		if signs := o.issuer.Layout.Signs; ca.Name == signs.EtcdPeer && ca.Name != signs.EtcdServer {
			list = strings.TrimSuffix(list, ".crl") + "-peer.crl"
		}
		if ca.CRL != nil && !o.OpenShift {
			items = append(items, layout.Item{Kind: layout.CRL, CA: ca.Name, Path: list})
		}
	}
	file := install.Copy(o.Path(o.CAFile), trust, layout.Access{})
	// A link in the place of a Seed is replaced and not followed. This one may lead to the CA's own file.
	file.Presence = layout.Seed
	items = append(items, file)
	dirs := []string{o.Dir, filepath.Dir(file.Path)}
	for _, pair := range o.Pairs {
		it := layout.Item{Kind: layout.Leaf, ID: pair.Name, CA: pair.CA, Cert: pair.Want, Path: o.Path(pair.Name + ".crt")}
		if pair.Requested == nil {
			it.KeyPath = o.Path(pair.Name + ".key")
		}
		items, dirs = append(items, it), append(dirs, filepath.Dir(it.Path))
	}
	if o.Rights.Stated() {
		for _, dir := range slices.Compact(slices.Sorted(slices.Values(dirs))) {
			items = append(items, install.Folder(dir, o.Rights.Folder(dir)))
		}
	}
	return items, nil
}

// access takes a file of a private folder back from a stranger. Root may be working in
// the CA directory of another user, who is none.
func (o *Outcome) access(path string, of func(string) layout.Access) layout.Access {
	a := of(path)
	if o.Private && !o.Rights.Stated() && !strings.HasPrefix(a.Owner, "0:") {
		if owner, dir := disk.Keep(path), disk.Keep(o.issuer.Path); owner != nil && dir != nil && owner.UID != dir.UID {
			a.Owner = fmt.Sprintf("0:%d", os.Getegid())
		}
	}
	return a
}

// trusted returns the CAs of the CA file. Where etcd has two, tasks for one host share
// the file. No others do, since each CA's clients would pass for the other's.
func (o *Outcome) trusted() (cas []*store.CA, err error) {
	var wanted, names []string
	for _, pair := range o.Pairs {
		wanted = append(wanted, pair.Trusts)
	}
	forEtcd := func(name string) bool {
		return name == o.issuer.Layout.Signs.EtcdServer || name == o.issuer.Layout.Signs.EtcdPeer
	}
	present := &plan.File{}
	if len(o.issuer.Layout.CAs) > 1 {
		_, present = read(o.Path(o.CAFile))
	}
	for _, cert := range present.Certs {
		switch name := o.issuer.NameOf(cert); {
		case name == "":
		case slices.Contains(wanted, name) || forEtcd(name) && forEtcd(wanted[0]):
			names = append(names, name)
		case !slices.ContainsFunc(wanted, func(own string) bool { return o.issuer.Lists(own, cert) }):
			return nil, fmt.Errorf("%s holds the CA %s, and this certificate needs %s; give it a ca_file or a prefix of its own, or remove that file if nothing needs it",
				o.Path(o.CAFile), name, wanted[0])
		}
	}
	for _, name := range append(names, wanted...) {
		ca, err := o.issuer.Authority(name)
		if err != nil {
			return nil, err
		}
		if ca != nil && !slices.Contains(cas, ca) {
			cas = append(cas, ca)
		}
	}
	return cas, nil
}

// look notes the certificates that are there, and refuses those that are not this host's to replace.
func (o *Outcome) look() error {
	o.found.Requested = map[string]*plan.File{}
	for _, pair := range o.Pairs {
		if key := pair.Requested; key != nil {
			o.found.Requested[pair.Name] = &plan.File{KeyID: pki.KeyID(key), KeyType: pki.TypeOf(key)}
		}
		path := o.Path(pair.Name + ".crt")
		switch cert := o.found.Files[path].Cert(); {
		case cert == nil:
			continue
		case cert.IsCA:
			return fmt.Errorf("%s is a CA's certificate, and is never overwritten; move it and its key away", path)
		case !o.isOwn() && o.issuer.Issued(cert):
			if err := o.claim(path, cert); err != nil {
				return err
			}
		}
		o.Certs[pair.Name] = o.found.Files[path].Cert()
	}
	return nil
}

// claim refuses a folder in which another host's certificate was found: whichever of the
// two fetched the tarball later would get the other's keys.
func (o *Outcome) claim(path string, cert *x509.Certificate) error {
	holder := cert.Subject.CommonName
	if o.OpenShift || holder == o.Host || holder == pki.CommonName(o.Host) {
		return nil
	}
	if o.isOwn() && len(o.Changes) == 0 && len(o.Members) > 0 {
		return nil // A call that finds the host's own folder right need not read the ledger.
	}
	recorded, err := o.issuer.Holder(cert)
	if err != nil || recorded == o.Host {
		return err
	}
	return fmt.Errorf("%s holds the certificate of %q; give each host a dest of its own or, if this host was renamed, move %s and %s away",
		path, cmp.Or(recorded, holder), o.Dir, o.Tarball())
}

func (o *Outcome) output(ours func(path string) bool) replace.Output {
	return replace.Output{What: "the host's files", Kind: replace.Pair, Ours: ours, Private: o.Private}
}

// ours reports whether a file may be replaced with no copy beside it.
func (o *Outcome) ours(path string) bool {
	f := o.found.Files[path]
	if f == nil {
		return false
	}
	scrap := o.Private && f.Link == ""
	switch filepath.Ext(path) {
	case ".key":
		cert := o.found.Files[strings.TrimSuffix(path, ".key")+".crt"].Cert()
		issued := cert != nil && o.issuer.Issued(cert)
		return issued && f.KeyID == pki.KeyID(cert.PublicKey) || scrap && (issued || cert == nil)
	case ".crl":
		return scrap || f.Damage == ""
	}
	if f.Cert() == nil {
		return scrap
	}
	if path == o.Path(o.CAFile) {
		return !slices.ContainsFunc(f.Certs, func(c *x509.Certificate) bool { return !o.issuer.Knows(c) })
	}
	return o.issuer.Issued(f.Cert())
}

// add takes a job into the outcome and, outside check mode, signs and renders its files.
func (o *Outcome) add(job *install.Job) error {
	o.Changes, o.Notices = append(o.Changes, job.Changes...), append(o.Notices, job.Notices...)
	if len(job.Want.Folders) > 0 || slices.ContainsFunc(job.Changes, func(c change.Change) bool { return !c.Writes() }) {
		o.jobs = append(o.jobs, job)
	}
	for _, step := range job.Plan.Steps {
		if step.Issue == nil {
			continue
		}
		// The pair that is replaced is kept, in place of the one before it.
		for _, path := range []string{step.Item.Path, step.Item.KeyPath} {
			if data := job.Data[path]; len(data) > 0 {
				kept := o.issuer.Abs(filepath.Join(cadir.RetiredDir, "hosts", o.Host, o.name(path)))
				o.writes = append(o.writes, disk.File{Path: kept, Data: data, Mode: 0o600, NoFollow: true})
			}
		}
		delete(o.Certs, step.Item.ID)
	}
	if o.issuer.Check {
		return nil
	}
	files, err := job.Writes(source{o})
	o.writes = append(o.writes, files...)
	return err
}

// source signs for a folder's plan.
type source struct{ *Outcome }

func (s source) Issued(step *plan.Step) (cert *x509.Certificate, key crypto.Signer, err error) {
	it := step.Item
	public := s.Pairs[slices.IndexFunc(s.Pairs, func(p Pair) bool { return p.Name == it.ID })].Requested
	if public == nil {
		if step.NewKey == "" {
			key = s.found.Keys[it.ID] // The plan has found it sound.
		} else if key, err = pki.GenerateKey(step.NewKey); err != nil {
			return nil, nil, err
		}
		public = key.Public()
	}
	ca, err := s.issuer.Authority(it.CA)
	if err == nil {
		s.Certs[it.ID], err = s.issuer.Sign(ca, step.Issue.Profile, public, s.Host, it.Path)
	}
	return s.Certs[it.ID], key, err
}

func (s source) Stored(it *layout.Item) ([]byte, error) {
	ca, err := s.issuer.Authority(it.CA)
	if err != nil {
		return nil, err
	}
	return ca.CRL, nil
}

// Commit writes prepared folders in one transaction.
func Commit(is *sign.Issuer, outcomes ...*Outcome) error {
	if is.Check {
		return nil
	}
	var files []disk.File
	for _, o := range outcomes {
		files = append(files, o.writes...)
		for _, job := range o.jobs {
			job.MakeFolders(is.Files)
		}
	}
	if err := is.Commit(files...); err != nil {
		return err
	}
	for _, o := range outcomes {
		if o.emptied {
			prune(o.Dir)
		}
		for _, job := range o.jobs {
			if err := install.SetAccess(job.Plan); err != nil {
				return err
			}
		}
	}
	return nil
}

// prune removes a folder, and those below it, that hold no file.
func prune(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			prune(filepath.Join(dir, entry.Name()))
		}
	}
	_ = syscall.Rmdir(dir)
}
