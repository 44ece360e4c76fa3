package plan

import (
	"crypto/x509"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

// Kept holds, by item ID, how a host's files differed from the layout when certwright
// first met them. A working cluster may depend on any of it, so it stays until the user
// drops it or says something else about the same thing. A declared entry says all
// about its files, so nothing that they had is kept.
type Kept map[string]*KeptItem

// A KeptItem is what is kept of one item.
type KeptItem struct {
	// Adopted is set if a member of etcd or the control plane had a certificate here when it was first met.
	Adopted bool     `json:"adopted,omitempty"`
	Absent  bool     `json:"absent,omitempty"`
	Names   []string `json:"names,omitempty"`
	// Path is where a program reads the file, from the root, if that is not the usual place.
	Path string `json:"path,omitempty"`
	// Serial is the certificate that was found.
	Serial string `json:"serial,omitempty"`
	// Lacks are the names that it did without, and that were only defaults.
	Lacks []string `json:"lacks,omitempty"`

	// Each of these holds while what the inventory asks for is still its Instead.
	AsIs    *Override `json:"as_is,omitempty"`
	Subject *Override `json:"subject,omitempty"`
	Server  *Override `json:"server,omitempty"`
	// Given are the servers that a kubelet's kubeconfig may have from the inventory, and not from an installer.
	Given []string `json:"given,omitempty"`

	Access    KeptAccess `json:"access,omitzero"`
	KeyAccess KeptAccess `json:"key_access,omitzero"`
}

// An Override is a value that was found in place of a wanted one.
type Override struct {
	Value   string   `json:"value,omitempty"`
	Groups  []string `json:"groups,omitempty"`
	Instead string   `json:"instead_of"`
}

// KeptAccess is a mode and a numeric owner, each zero if it was as wanted.
type KeptAccess struct {
	Mode  fs.FileMode `json:"mode,omitempty"`
	Owner string      `json:"owner,omitempty"`
}

func (o *Override) holds(wanted string) bool { return o != nil && o.Instead == wanted }

func wantedSubject(c *layout.Cert) string { return fmt.Sprint(c.CommonName, c.Groups, c.OtherGroups) }

func wantedNames(c *layout.Cert) string { return pki.Sum(fmt.Append(nil, c.Names, c.KeyType))[:16] }

func (k Kept) apply(w *layout.Want) {
	for it := range w.All() {
		kept := k[it.ID]
		if kept == nil {
			continue
		}
		if kept.Absent && it.Presence == layout.Seed {
			it.Presence = layout.Observed
		} else if kept.Absent && it.Presence == layout.Optional {
			it.Presence = layout.IfPresent
		}
		// A program that is there to ask knows better.
		if kept.Path != "" && w.Host.Found.API == nil {
			it.Path = path.Join(w.Host.Root, kept.Path)
		}
		kept.Access.apply(&it.Access, &w.Host)
		kept.KeyAccess.apply(&it.KeyAccess, &w.Host)
		if it.Client != nil && kept.Server.holds(it.Client.Server) {
			it.Client.Server = kept.Server.Value
		}
		if it.Client != nil {
			it.Client.Given = kept.Given
		}
		if c := it.Cert; c != nil {
			c.Adopted, c.AsIs = kept.Serial, kept.AsIs.holds(wantedNames(c))
			c.Excused, c.Demanded = Without(kept.Lacks, w.Host.Stated), Without(c.Names, Without(c.Names, demanded(w)))
			c.OptionalNames = slices.Concat(c.OptionalNames, kept.Names)
			if kept.Subject.holds(wantedSubject(c)) {
				c.Grouping = kept.Subject.within(c)
				c.CommonName, c.Groups, c.OtherGroups, c.ExactName = kept.Subject.Value, kept.Subject.Groups, nil, true
			}
		}
	}
}

// within returns the certificate's Grouping if the kept subject is merely that of some release, and otherwise nil.
func (o *Override) within(c *layout.Cert) *layout.Grouping {
	g := c.Grouping
	switch {
	case g == nil || o.Value != c.CommonName || !g.Accepts(o.Groups):
		return nil
	case g.Guessed:
		return &layout.Grouping{Groups: o.Groups, Others: append([][]string{g.Groups}, g.Others...)}
	}
	return g
}

func (k KeptAccess) apply(a *layout.Access, h *layout.Host) {
	if k.Mode != 0 {
		a.Mode, a.OtherModes = k.Mode, append([]fs.FileMode{a.Mode}, a.OtherModes...)
	}
	if k.Owner != "" && h.Owner == "" && h.Group == "" {
		a.Owner = k.Owner
	}
}

func (k Kept) item(id string) *KeptItem {
	if k[id] == nil {
		k[id] = &KeptItem{}
	}
	return k[id]
}

// KeepNames records the names of a certificate that another issuer made under our CA.
// The item is from a Want with nothing kept.
func (k Kept) KeepNames(w *layout.Want, it *layout.Item, cert *x509.Certificate) {
	if it.Declared != "" {
		return
	}
	kept := k.item(it.ID)
	kept.Names = sorted(kept.Names, ExtraNames(it.Cert, cert))
	// A working certificate is not wrong for lacking a name that is only a default.
	missing := Without(it.Cert.Names, pki.NamesOf(cert))
	excused := len(missing) > 0 && len(Without(missing, w.Host.Stated)) == len(missing) &&
		(it.Cert.KeyType == "" || it.Cert.KeyType == pki.TypeOf(cert.PublicKey))
	// A distribution that reissues leaves knows its own needs, and would only reissue again.
	if excused || w.Layout.ReissuesBelow > 0 {
		kept.Serial, kept.AsIs = pki.Serial(cert), &Override{Instead: wantedNames(it.Cert)}
		kept.Lacks = sorted(Without(missing, w.Host.Stated))
	}
}

// demanded returns the names that not even an adopted certificate may lack.
func demanded(w *layout.Want) []string {
	if h := &w.Host; w.Layout.ReissuesBelow > 0 {
		return slices.Concat(h.ExtraNames, h.Cluster.APINames, h.Cluster.EtcdNames)
	}
	return w.Host.Stated
}

// KeepIdentity records such a certificate's subject and usage.
func (k Kept) KeepIdentity(it *layout.Item, cert *x509.Certificate) {
	if it.Declared != "" {
		return
	}
	kept := k.item(it.ID)
	if pki.UsageOf(cert) != it.Cert.Usage {
		kept.Serial = pki.Serial(cert)
	}
	if !usualSubject(it, cert) {
		kept.Subject = &Override{Value: cert.Subject.CommonName, Groups: cert.Subject.Organization, Instead: wantedSubject(it.Cert)}
	}
}

func usualSubject(it *layout.Item, cert *x509.Certificate) bool {
	strict := *it.Cert
	strict.OtherGroups = nil
	return Leaf{Want: &strict}.subjectMatches(cert)
}

// Outgrow forgets a kept subject once the file has the layout's own, as after an installer's
// upgrade. The certificate is from our CA, and the item from a Want with nothing kept.
func (k Kept) Outgrow(it *layout.Item, cert *x509.Certificate) {
	if kept := k[it.ID]; kept != nil && usualSubject(it, cert) {
		kept.Subject = nil
	}
}

// KeepMoved records where the API server reads secrets, for when it is away and for hosts that join. The Want has nothing kept.
func (k Kept) KeepMoved(w *layout.Want) {
	api := w.Host.Found.API
	for it := range w.All() {
		if api != nil && it.Kind == layout.Shared {
			k.item(it.ID).Path, _ = filepath.Rel(w.Host.Root, api.Moved[it.Secret]) // It is empty for one that has not moved.
		}
	}
}

// KeepGiven records the servers that a kubelet has from the inventory. It follows the
// inventory away from those, and from no other. The Want has nothing kept.
func (k Kept) KeepGiven(w *layout.Want, have *Have) {
	it := w.Kubelet()
	if it == nil {
		return
	}
	kept := k.item(it.ID)
	given := append([]string{it.Client.Server}, it.Client.OtherServers...)
	if kept.Server.holds(given[0]) {
		given[0] = kept.Server.Value
	}
	if f := have.Files[it.Path]; f != nil && f.Client != nil && follows(kept.Given, f.Client.Server) {
		given = append(given, f.Client.Server)
	}
	kept.Given = sorted(given)
}

// follows reports whether a kubelet that keeps its own certificate has its server from the inventory.
func follows(given []string, server string) bool {
	return !layout.Local(server) && (len(given) == 0 || slices.Contains(given, server))
}

// KeepFiles records a host's absent files, servers, owners and those modes that expose nothing.
func (k Kept) KeepFiles(w *layout.Want, have *Have) {
	for it := range w.All() {
		f := have.Files[it.Path]
		if f == nil && (it.Presence == layout.Optional || it.Presence == layout.Seed) {
			k.item(it.ID).Absent = true
		}
		if f == nil || it.Declared != "" || it.Kind == layout.Link || it.Presence == layout.Observed {
			continue
		}
		kept := k.item(it.ID)
		kept.Adopted = have.hasPair(it) && w.Host.Is(layout.Etcd|layout.ControlPlane)
		if f.Client != nil && f.Client.Server != "" && !SameServer(it.Client, f.Client.Server) {
			kept.Server = &Override{Value: f.Client.Server, Instead: it.Client.Server}
		}
		isSecret := it.Kind != layout.Trust && it.Kind != layout.CRL && it.Kind != layout.Leaf && (it.Kind != layout.Kubeconfig || it.Cert != nil) && it.Secret != layout.ServiceAccountPub
		kept.Access = have.keepAccess(it.Access, f, isSecret)
		kept.KeyAccess = have.keepAccess(it.KeyAccess, have.Files[it.KeyPath], true)
	}
}

func (h *Have) keepAccess(want layout.Access, f *File, isSecret bool) (k KeptAccess) {
	if f == nil {
		return k
	}
	loose := fs.FileMode(0o002)
	if isSecret {
		loose = 0o007
	}
	if !modeFits(want, f) && f.Mode&loose == 0 && f.Mode&0o400 != 0 {
		k.Mode = f.Mode
	}
	if !h.ownerFits(want, f) {
		k.Owner = fmt.Sprintf("%d:%d", f.Owner.UID, f.Owner.GID)
	}
	return k
}

// Pruned returns a copy without what the inventory now lists itself, and with no
// names at all if dropNames is set. The Want has nothing kept.
func (k Kept) Pruned(w *layout.Want, dropNames bool) Kept {
	pruned := Kept{}
	for id, old := range k {
		kept := *old
		if it := w.Item(id); it != nil && it.Cert != nil {
			kept.Names = Without(kept.Names, slices.Concat(it.Cert.Names, it.Cert.OptionalNames))
		}
		if dropNames && len(kept.Names) > 0 {
			kept.Names, kept.AsIs = nil, nil
		}
		if len(kept.Names)+len(kept.Given) > 0 || kept.Adopted || kept.Absent || kept.Serial+kept.Path != "" || kept.Subject != nil || kept.Server != nil ||
			kept.Access != (KeptAccess{}) || kept.KeyAccess != (KeptAccess{}) {
			pruned[id] = &kept
		}
	}
	return pruned
}

// Report tells the user what is kept that the inventory does not say. The Want has nothing kept.
func (k Kept) Report(w *layout.Want) []string {
	var lines, names, files []string
	for _, id := range slices.Sorted(maps.Keys(k)) {
		kept, it := k[id], w.Item(id)
		if it == nil {
			continue
		}
		if len(kept.Names) > 0 {
			names, files = sorted(names, kept.Names), append(files, id)
		}
		if it.Client != nil && kept.Server.holds(it.Client.Server) && !w.Host.Cluster.OwnEndpoint && it.Client.AtEndpoint && !layout.Local(kept.Server.Value) {
			lines = append(lines, fmt.Sprintf("%s keeps the server %s, where the inventory gives %s; correct pki_api_endpoint, or set pki_drop_adopted: true to use the inventory's",
				id, kept.Server.Value, it.Client.Server))
		}
		if it.Cert != nil && kept.Subject.holds(wantedSubject(it.Cert)) && kept.Subject.Value != it.Cert.CommonName {
			lines = append(lines, fmt.Sprintf("%s keeps the common name %q, where the inventory gives %q; set pki_name, or pki_drop_adopted: true to use the inventory's",
				id, kept.Subject.Value, it.Cert.CommonName))
		}
	}
	if len(names) > 0 {
		list := `["` + strings.Join(sorted(w.Host.ExtraNames, names), `", "`) + `"]`
		lines = append(lines, fmt.Sprintf("names that the inventory lacks are kept in %s: %s. To own them, add this to the host's variables: pki_extra_sans: %s. To drop them, set pki_drop_names: true",
			strings.Join(files, ", "), strings.Join(names, ", "), list))
	}
	return lines
}
