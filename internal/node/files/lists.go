package files

import (
	"cmp"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/proc"
)

// lists returns, by item ID, the revocation lists that may have entries which the CA directory lacks.
func (f *found) lists(view *plan.View, known []string) map[string][]byte {
	lists := map[string][]byte{}
	for it := range f.Want.All() {
		file, ca := f.Files[it.Path], view.CAs[it.CA]
		if it.Kind == layout.CRL && file != nil && file.Sum != "" && !slices.Contains(known, cadir.ShortSum(file.Sum)) && (ca == nil || ca.CRLSum != file.Sum) {
			lists[it.ID] = f.Data[it.Path]
		}
	}
	return lists
}

// findList looks at how the etcd behind a listener was started. It also learns whether the port is for peers.
func findList(s *wire.Served, w *layout.Want) {
	leaf := w.Item(s.Leaf)
	embedded := w.Layout.Datastore && leaf != nil && (leaf.CA == w.Layout.Signs.EtcdServer || leaf.CA == w.Layout.Signs.EtcdPeer)
	for _, p := range proc.Holding(proc.Socket(s.Address)) {
		if !p.Is("etcd") && !embedded {
			continue
		}
		setting := func(name string) string {
			return cmp.Or(p.Flag(name), p.Getenv("ETCD_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))))
		}
		s.Peers = s.Peers || strings.Contains(setting("listen-peer-urls")+",", s.Address[strings.LastIndexByte(s.Address, ':'):]+",")
		flag := map[bool]string{false: "client-crl-file", true: "peer-crl-file"}[s.Peers]
		// A configuration file overrides every flag, and has no setting for a list.
		s.Listless = setting(flag) == "" || setting("config-file") != ""
	}
}
