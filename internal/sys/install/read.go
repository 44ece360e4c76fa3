// Package install reads the files of a layout.Want, and turns a plan for them into verified
// files that switch together. It does so on a cluster host, for a host's folder on the CA
// host, and for a user's kubeconfig. It signs nothing, and knows of no other machine.
package install

import (
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Found is the files of a Want: Have, which may leave the machine, and their content, which may not.
type Found struct {
	*plan.Have
	Want *layout.Want
	// Data is the content, by path.
	Data map[string][]byte
	// Keys are the private keys that could be read, by item ID.
	Keys map[string]crypto.Signer
	// absent has the paths at which there is nothing, not even a link.
	absent []string
}

// Read looks at every file of a Want. Secrets are named under the salt.
func Read(w *layout.Want, salt []byte, now time.Time) *Found {
	f := &Found{Want: w, Data: map[string][]byte{}, Keys: map[string]crypto.Signer{}, Have: &plan.Have{
		Files: map[string]*plan.File{}, Owners: owners(w), UID: os.Geteuid(), Clock: now, Discovered: w.Host.Found,
		Started: slices.ContainsFunc(w.Layout.StartMarks, func(mark string) bool { return disk.Exists(w.Abs(mark)) }),
	}}
	for it := range w.All() {
		for _, path := range []string{it.Path, it.KeyPath, it.Former} {
			if file := f.Load(it, path); file != nil && file.Denied == "" {
				f.Parse(it, path, salt)
			}
		}
	}
	return f
}

// Load reads one of an item's files, and returns nil if there is none.
func (f *Found) Load(it *layout.Item, path string) *plan.File {
	if path == "" {
		return nil
	}
	link, err := os.Readlink(path) // Any other error only says that it is no link.
	if errors.Is(err, fs.ErrNotExist) {
		f.absent = append(f.absent, path)
		return nil
	}
	file := &plan.File{Link: link}
	data, info, err := disk.Read(path, sizeLimit(it))
	if it.Kind == layout.Directory {
		info, err = os.Stat(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && (it.Kind != layout.Link || file.Link == ""):
		return nil
	case errors.Is(err, disk.ErrTooLarge):
		// It is not merely damaged, since it could not be kept if it were replaced.
		file.Denied = fmt.Sprintf("it is larger than %d bytes", sizeLimit(it))
	case errors.Is(err, disk.ErrNotRegular):
		file.Denied = disk.ErrNotRegular.Error()
	case err != nil:
		file.Denied = err.Error()
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			file.Denied = errno.Error()
		}
		if errors.Is(err, fs.ErrPermission) {
			file.Fault = problem.NoRights
		}
	}
	if info != nil {
		file.Mode, file.Owner = info.Mode().Perm(), disk.OwnerOf(info)
	}
	f.Files[path], f.Data[path] = file, data
	return file
}

// Parse fills in what a file that was loaded holds.
func (f *Found) Parse(it *layout.Item, path string, salt []byte) {
	file, data := f.Files[path], f.Data[path]
	defer func() { file.Odd = f.isPEM(it) && file.Damage == "" && !pki.Plain(data) }()
	switch {
	case path == it.KeyPath || it.Kind == layout.BareKey:
		f.Keys[it.ID] = file.ReadKey(data)
	case it.Kind == layout.Trust || it.Kind == layout.Leaf:
		file.ReadCerts(data)
	case it.Kind == layout.CAKey || it.Kind == layout.Shared:
		var err error
		file.Parts, err = secret.Parts(plan.Format(f.Want.Layout, it), data, salt)
		if file.Damaged(err); it.Secret == layout.EncryptionConfig {
			if api := f.Want.Host.Found.API; api == nil || api.Moved[it.Secret] == "" {
				file.Misfit = f.Want.Layout.Encryption.Misfit(data)
			}
		}
	case it.Kind == layout.CRL:
		_, err := pki.ParseCRL(data)
		if file.Damaged(err); err == nil {
			file.Sum = pki.Sum(data)
		}
	case it.Kind == layout.Text:
		// Whatever else is in this place may be a secret, which a plain hash would expose.
		if string(data) == it.Content || slices.Contains(it.Variants, string(data)) {
			file.Sum = pki.Sum(data)
		}
	case it.Kind == layout.Copy:
		file.Sum = pki.Sum(data)
		if string(data) != it.Content && strings.HasPrefix(it.Content, "-----BEGIN CERTIFICATE-----") {
			file.ReadCerts(data)
		}
	case it.Kind == layout.Kubeconfig:
		config, err := kubeconfig.Own(data, plan.Owner(it))
		if file.Damaged(err); err != nil {
			return
		}
		f.Keys[it.ID] = file.ReadKubeconfig(config)
		if want, have := it.Client, file.Client; want != nil && SameFile(have.CAPath, want.CAPath) && SameFile(have.CertPath, want.CertPath) && SameFile(have.KeyPath, want.KeyPath) {
			have.CAPath, have.CertPath, have.KeyPath = want.CAPath, want.CertPath, want.KeyPath // A link may lead to the root.
		}
		if plan.SelfRotated(it, file) {
			f.followKubelet(it, file)
		}
	}
}

func (f *Found) isPEM(it *layout.Item) bool {
	if it.Kind == layout.Shared {
		return slices.Contains([]secret.Format{secret.PrivateKeys, secret.PublicKeys}, plan.Format(f.Want.Layout, it))
	}
	return slices.Contains([]layout.Kind{layout.Trust, layout.CAKey, layout.Leaf, layout.BareKey}, it.Kind)
}

// followKubelet reads the pair that a kubeconfig points at. A fault in it is no fault of the kubeconfig.
func (f *Found) followKubelet(it *layout.Item, file *plan.File) {
	read := func(path string) []byte {
		data, _, _ := disk.Read(kubeconfig.Locate(it.Path, path), pki.MaxFileSize)
		return data
	}
	file.ReadCerts(read(file.Client.CertPath))
	f.Keys[it.ID] = file.ReadKey(read(file.Client.KeyPath))
	file.Damage, file.Fault = "", ""
}

// owners resolves every owner that the host's files may have.
func owners(w *layout.Want) map[string]disk.Owner {
	resolved, tried := map[string]disk.Owner{}, map[string]bool{}
	add := func(a layout.Access) {
		for _, spec := range append([]string{a.Owner}, a.OtherOwners...) {
			// A stated owner in numbers needs no look at the accounts.
			if _, numbers := (&plan.Have{}).Owner(spec); a.Stated && numbers || !a.Stated && tried[spec] {
				continue
			}
			tried[spec] = true
			if o, err := resolveOwner(spec, a.Stated, &w.Host); err == nil {
				resolved[spec] = o
			} else {
				delete(resolved, spec)
			}
		}
	}
	for _, folder := range w.Folders {
		add(folder.Access)
	}
	for it := range w.All() {
		add(it.Access)
		add(it.KeyAccess)
	}
	return resolved
}

func resolveOwner(spec string, stated bool, h *layout.Host) (disk.Owner, error) {
	name, group, _ := strings.Cut(spec, ":")
	var o disk.Owner
	var err error
	switch uid := os.Geteuid(); {
	case uid != 0 && stated && name == "":
		o = disk.Owner{UID: uid, GID: -1}
	case uid != 0 && !stated && h.Owner == "":
		// Without root, the layout's owners give way to the connecting user.
		o, group = disk.Owner{UID: uid, GID: -1}, h.Group
	case name != "":
		o, err = lookupUser(name)
	}
	if err != nil || group == "" {
		return o, err
	}
	if g, err := user.LookupGroup(group); err == nil {
		group = g.Gid
	}
	o.GID, err = strconv.Atoi(group)
	return o, err
}

// LookupOwner resolves "user" or "user:group", by names or numbers.
func LookupOwner(spec string) (disk.Owner, error) {
	return resolveOwner(spec, false, &layout.Host{Owner: spec})
}

func lookupUser(name string) (o disk.Owner, err error) {
	u, err := user.Lookup(name)
	if err != nil {
		if u, err = user.LookupId(name); err != nil {
			u = &user.User{Uid: name, Gid: "-1"} // A number needs no account, as for a container's user.
		}
	}
	if o.UID, err = strconv.Atoi(u.Uid); err == nil {
		o.GID, err = strconv.Atoi(u.Gid)
	}
	return o, err
}

// sizeLimit is the most that is read of an item's file.
func sizeLimit(it *layout.Item) int64 {
	if it.Kind == layout.CRL || it.Kind == layout.Copy {
		return cadir.MaxListSize
	}
	return pki.MaxFileSize
}

// SameFile reports whether two paths lead to one file, whether or not that exists.
func SameFile(a, b string) bool {
	if a == "" || b == "" || a == b {
		return a != "" && a == b
	}
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	if errX != nil && errY != nil {
		return filepath.Base(a) == filepath.Base(b) && SameFile(filepath.Dir(a), filepath.Dir(b))
	}
	return errX == nil && errY == nil && os.SameFile(x, y)
}
