package layout

import (
	"cmp"
	"slices"
)

// Masters is the group that bypasses authorization.
const Masters = "system:masters"

// admins has rights only because kubeadm gives it some.
const admins = "kubeadm:cluster-admins"

// The releases in which kubeadm changed the groups of its certificates.
var (
	adminsSince = Release(29, 0)
	// From here the API server's client for kubelets has rights by its name, and no group.
	// Patch releases of the three versions before do the same.
	grouplessSince, grouplessBackports = Release(36, 1), Release(33, 0)
)

// A Grouping is the groups of a certificate whose rights depend on the release that runs.
type Grouping struct {
	Groups []string
	// Others are accepted in place of Groups, and kept on renewal.
	Others [][]string
	// Guessed is set if the release is neither seen nor stated.
	Guessed bool
}

// Accepts reports whether a certificate may have these groups.
func (g *Grouping) Accepts(groups []string) bool {
	return slices.ContainsFunc(append([][]string{g.Groups}, g.Others...), func(one []string) bool { return slices.Equal(one, groups) })
}

// byVersion is a client that was in Masters up to 1.28 and is in groups since.
func byVersion(h *Host, user string, groups ...string) *Cert {
	if v := h.Cluster.Version; v != 0 && v < adminsSince {
		return client(user, Masters)
	}
	c := client(user, groups...)
	if h.Cluster.Version == 0 {
		c.OtherGroups = [][]string{{Masters}}
	}
	return c
}

// A Power is what a client may do only if it has the groups of the release that runs.
type Power uint8

// The powers.
const (
	OverCluster Power = iota + 1
	OverKubelets
)

func privileged(h *Host, user string, power Power) *Cert {
	c := byVersion(h, user, admins)
	c.Power = power
	return c
}

// grouping returns the groups that give the power. The API server's own release beats the
// inventory's, which may have been raised before an upgrade or forgotten after one.
func (p Power) grouping(h *Host) *Grouping {
	groupsIn := func(v Version) []string {
		switch {
		case v != 0 && v < adminsSince:
			return []string{Masters}
		case v >= grouplessSince && p == OverKubelets:
			return nil
		}
		return []string{admins}
	}
	stated, v := h.Cluster.Version, h.Cluster.Version
	if h.Found.API != nil {
		v = cmp.Or(h.Found.API.Version, stated)
	}
	g := &Grouping{Groups: groupsIn(v), Guessed: v == 0}
	if stated == 0 || !slices.Equal(groupsIn(stated), g.Groups) {
		g.Others = [][]string{{Masters}, groupsIn(min(v, adminsSince))}
	}
	if p == OverKubelets && (v == 0 || v >= grouplessBackports) {
		g.Others = append(g.Others, nil)
	}
	return g
}
