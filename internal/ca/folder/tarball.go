package folder

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"path/filepath"
	"slices"
	"strings"
	"time"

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

// read returns a file that is not the plan's. One that cannot be read is empty.
func read(path string) ([]byte, *plan.File) {
	data, _, _ := disk.Read(path, cadir.MaxListSize)
	var f plan.File
	if filepath.Ext(path) == ".key" {
		f.ReadKey(data)
	} else if filepath.Ext(path) == ".crt" {
		f.ReadCerts(data)
	}
	return data, &f
}

func member(name string, data []byte) bundle.Member {
	if filepath.Ext(name) == ".key" {
		return bundle.Member{Name: name, Data: data, Mode: 0o600}
	}
	return bundle.Member{Name: name, Data: data, Mode: 0o644}
}

// leaf returns the certificate in a member that is a host's own, or nil.
func leaf(m bundle.Member) *x509.Certificate {
	if filepath.Ext(m.Name) == ".crt" {
		if certs, err := pki.ParseCerts(m.Data); err == nil && !pki.CanSign(certs[0]) {
			return certs[0]
		}
	}
	return nil
}

// content returns what one of the job's files will hold.
func (o *Outcome) content(job *install.Job, it *layout.Item, path string) []byte {
	switch i := slices.IndexFunc(o.writes, func(f disk.File) bool { return f.Path == path }); {
	case i >= 0:
		return o.writes[i].Data
	case it.Kind == layout.Copy:
		return []byte(it.Content)
	case job.Writing(path) != nil:
		return []byte(install.Pending)
	}
	return job.Data[path]
}

// pack plans what follows from the folder's files: OpenShift's requests, and the tarball.
func (o *Outcome) pack(job *install.Job) error {
	var requests []layout.Item
	for it := range job.Want.All() {
		for _, path := range []string{it.Path, it.KeyPath} {
			if path != "" && it.Kind != layout.Directory {
				o.Members = append(o.Members, member(o.name(path), o.content(job, it, path)))
			}
		}
		if o.OpenShift && it.Kind == layout.Leaf {
			request, err := o.request(job, it)
			if err != nil {
				return err
			}
			requests, o.Members = append(requests, request), append(o.Members, member(o.name(request.Path), []byte(request.Content)))
		}
	}
	return o.repack(requests...)
}

// request keeps the .csr that OpenShift's roles left beside each key. Nothing reads it,
// but people re-sign it by hand.
func (o *Outcome) request(job *install.Job, it *layout.Item) (layout.Item, error) {
	path := o.Path(it.ID + ".csr")
	data, _ := read(path)
	switch {
	case len(data) > 0 && job.Writing(it.Path) == nil:
	case o.issuer.Check:
		data = []byte(install.Pending)
	default:
		key, err := pki.ParseKey(o.content(job, it, it.KeyPath), "")
		if err == nil {
			data, err = pki.NewCSR(key, it.Cert.CommonName, "", pki.NamesOf(o.Certs[it.ID])...)
		}
		if err != nil {
			return layout.Item{}, err
		}
	}
	return install.Copy(path, data, o.Rights.Public(path)), nil
}

// repack plans a tarball of Members and of what other tasks have put there, and with it the further items.
func (o *Outcome) repack(items ...layout.Item) error {
	found := install.Read(install.Want(append(items, install.Copy(o.Tarball(), nil, layout.Access{}))...), nil, o.issuer.Now)
	data := found.Data[o.Tarball()]
	old, damage := bundle.UnpackPlain(data)
	carried, err := o.carried(old)
	if err != nil {
		return err
	}
	if members := slices.Concat(o.Members, carried); damage != nil || !bundle.SameMembers(old, members) {
		var newest time.Time
		for _, cert := range o.Certs {
			if cert.NotBefore.After(newest) {
				newest = cert.NotBefore
			}
		}
		if data, err = bundle.PackPlain(members, newest, o.OpenShift); err != nil {
			return err
		}
	}
	tarball := &found.Want.Items[len(items)]
	tarball.Content, tarball.Access = string(data), o.access(tarball.Path, o.Rights.For(found).Private)
	job, err := found.Prepare(plan.Input{}, o.output(func(path string) bool {
		const largest = 64 << 10
		if size := len(found.Data[path]); path == o.Tarball() && damage != nil {
			return o.Private && size > 0 && size < largest
		}
		return path != o.Tarball() || o.made(old)
	}))
	if err != nil {
		return err
	}
	for i, c := range job.Changes {
		// These files change for the reason that the folder does.
		for _, cause := range o.Changes {
			if c.Action == change.Replace && cause.Writes() {
				job.Changes[i].Reason = cause.Reason
			}
		}
	}
	c := job.Writing(o.Tarball())
	if c != nil && c.Action == change.Replace && damage != nil {
		c.Reason = change.Unreadable
	}
	if c == nil || !o.issuer.Check {
		o.Checksum = pki.Sum(data)
	}
	return o.add(job)
}

// isFolders reports whether a tarball holds nothing but what a folder has.
func isFolders(members []bundle.Member) bool {
	return len(members) > 0 && !slices.ContainsFunc(members, func(m bundle.Member) bool {
		return !filepath.IsLocal(m.Name) || !slices.Contains([]string{".crt", ".key", ".csr", ".crl"}, filepath.Ext(m.Name))
	})
}

// made reports whether a tarball was this folder's, so that nothing is lost with it.
func (o *Outcome) made(members []bundle.Member) bool {
	return isFolders(members) && !slices.ContainsFunc(members, func(m bundle.Member) bool {
		if cert := leaf(m); cert == nil || o.issuer.Issued(cert) {
			return false
		}
		data, _ := read(o.Path(m.Name))
		return !bytes.Equal(data, m.Data)
	})
}

// carried returns the files that other tasks for the same host have put in the tarball. A pair
// that is gone from the folder, has ended or is revoked is left out, until its own task replaces it.
func (o *Outcome) carried(old []bundle.Member) (members []bundle.Member, err error) {
	if o.OpenShift || !isFolders(old) {
		return nil, nil
	}
	has := func(list []bundle.Member, name string) bool {
		return slices.ContainsFunc(list, func(m bundle.Member) bool { return m.Name == name })
	}
	for _, m := range old {
		if slices.ContainsFunc(o.Members, func(own bundle.Member) bool { return own.Name == m.Name && bytes.Equal(own.Data, m.Data) }) {
			continue
		}
		was := leaf(m)
		if was != nil {
			if err := o.claim(o.Tarball(), was); err != nil {
				return nil, err
			}
		}
		if has(o.Members, m.Name) || slices.Contains([]string{".key", ".csr"}, filepath.Ext(m.Name)) {
			continue
		}
		data, f := read(o.Path(m.Name))
		files := []bundle.Member{member(m.Name, data)}
		sound := len(data) > 0 && f.Damage == "" && !slices.ContainsFunc(f.Certs, o.issuer.Dropped)
		if sound && was != nil {
			sound = !o.issuer.Withdrawn(f.Cert()) && o.claim(m.Name, f.Cert()) == nil
			if name := strings.TrimSuffix(m.Name, ".crt") + ".key"; has(old, name) {
				data, key := read(o.Path(name))
				files, sound = append(files, member(name, data)), sound && key.KeyID == pki.KeyID(f.Cert().PublicKey)
			}
		}
		if sound {
			members = append(members, files...)
		}
	}
	return members, nil
}

// Keep makes the tarball at path, inside the CA directory, hold these members, and returns its SHA-256.
// In check mode that is empty if it would change.
func Keep(s *store.Store, path string, members []bundle.Member, check bool) (changes []change.Change, checksum string, err error) {
	data, _ := read(path)
	if old, damage := bundle.UnpackPlain(data); damage != nil || !bundle.SameMembers(old, members) {
		if data, err = bundle.PackPlain(members, s.Now, false); err != nil {
			return nil, "", err
		}
	}
	output := replace.Output{What: "the tarball", Kind: replace.Pair, Ours: func(string) bool { return true }}
	job, err := install.Read(install.Want(install.Copy(path, data, install.Rights{}.Private(path))), nil, s.Now).Prepare(plan.Input{}, output)
	if err != nil {
		return nil, "", err
	}
	if !check {
		err = cmp.Or(disk.Mkdir(filepath.Dir(path), 0o700, nil), job.Save())
	}
	if !check || job.Writing(path) == nil {
		checksum = pki.Sum(data)
	}
	return job.Changes, checksum, err
}
