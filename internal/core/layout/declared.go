package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
)

// DeclaredDir is the folder of the CA directory that has the CAs of pki_cas.
const DeclaredDir = "cas/"

var caName = lazy.Regexp(`^[a-z0-9][a-z0-9_-]{0,39}$`)

// Declare returns a copy of the layout with a further CA. Its key type and lifetime may be zero.
func (l *Layout) Declare(name, commonName string, keyType pki.KeyType, validFor time.Duration) (*Layout, error) {
	if !caName().MatchString(name) {
		return l, fmt.Errorf("%q cannot name a CA's files; use up to 40 small letters, digits, - and _", name)
	}
	if l.CA(name) != nil || slices.Contains([]string{etcdCA, kubernetesCA, frontProxyCA}, name) {
		return l, fmt.Errorf("the name %s is taken by another CA; choose a different one", name)
	}
	ca, more := pair(DeclaredDir, name, cmp.Or(commonName, name), keyType), *l
	ca.ValidFor, ca.Declared = validFor, true
	more.CAs = append(slices.Clip(l.CAs), ca)
	return &more, nil
}

// WithDeclared returns the layout with each declared CA whose certificate is among these files of a CA directory.
func (l *Layout) WithDeclared(files []string) *Layout {
	for _, file := range files {
		if name, ok := strings.CutPrefix(file, DeclaredDir); ok && strings.HasSuffix(name, ".crt") {
			l, _ = l.Declare(strings.TrimSuffix(name, ".crt"), "", "", 0) // It stays as it is if it has that CA.
		}
	}
	return l
}

// OwnCAs returns the CAs that the distribution knows of.
func (l *Layout) OwnCAs() []CA {
	return slices.DeleteFunc(slices.Clone(l.CAs), func(ca CA) bool { return ca.Declared })
}

// IsDeclared reports whether the named CA is one of pki_cas.
func (l *Layout) IsDeclared(ca string) bool { return l.CA(ca) != nil && l.CA(ca).Declared }

// KeepsWhole reports whether the trait WholeChain holds for the named CA.
func (l *Layout) KeepsWhole(ca string) bool { return l.WholeChain && !l.IsDeclared(ca) }

// Terms returns the CA's key type and lifetime, given those that are asked of all CAs.
// A declared CA's own beat those, and those beat a layout's.
func (c *CA) Terms(keyType pki.KeyType, validFor time.Duration) (pki.KeyType, time.Duration) {
	if c.Declared {
		return cmp.Or(c.KeyType, keyType, pki.ECDSAP256), cmp.Or(c.ValidFor, validFor, 10*pki.Year)
	}
	return cmp.Or(keyType, c.KeyType), cmp.Or(validFor, c.ValidFor)
}

// Paths returns the files of an item.
func (it *Item) Paths() []string {
	if it.KeyPath == "" {
		return []string{it.Path}
	}
	return []string{it.Path, it.KeyPath}
}

// CheckDeclared refuses an entry whose file is also another entry's, or the layout's. same
// tells whether two paths are one file: only the host can see where its links lead.
func (w *Want) CheckDeclared(same func(a, b string) bool) error {
	first := slices.IndexFunc(w.Items, func(it Item) bool { return it.Declared != "" })
	if first < 0 {
		return nil
	}
	own := Want{Layout: w.Layout, Host: w.Host, Items: w.Items[:first]}
	others := append(own.Foreign(""), own.Items...)
	for _, it := range w.Items[first:] {
		if it.Path == it.KeyPath {
			return fmt.Errorf("pki_certificates: entry %s: cert and key are both %s; give each a file of its own", it.Declared, it.Path)
		}
		for _, path := range it.Paths() {
			for _, other := range w.Items {
				if i := slices.IndexFunc(other.Paths(), func(p string) bool { return strings.HasPrefix(p, path+"/") }); i >= 0 {
					return fmt.Errorf("pki_certificates: entry %s: %s is the folder of %s; name a file in it", it.Declared, path, other.Paths()[i])
				}
			}
			for i := range others {
				switch other := &others[i]; {
				case other.Kind == Link && strings.HasPrefix(path, other.Path+"/"):
					return fmt.Errorf("pki_certificates: entry %s: %s is behind the layout's link %s; give the entry a folder of its own", it.Declared, path, other.Path)
				case !slices.ContainsFunc(other.Paths(), func(taken string) bool { return same(path, taken) }):
				case other.Declared == "":
					return fmt.Errorf("pki_certificates: entry %s: %s is a file of the layout %s; give the entry a path of its own, which is no link to one", it.Declared, path, w.Layout.Name)
				default:
					return fmt.Errorf("pki_certificates: entry %s: %s is also a file of the entry %s; give each file once, at a path of its own", it.Declared, path, other.Declared)
				}
			}
		}
		others = append(others, it)
	}
	return nil
}
