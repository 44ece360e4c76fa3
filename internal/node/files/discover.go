package files

import (
	"path"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/node/distro/kubeadm"
	"github.com/certwright/certwright/internal/node/distro/rancher"
	"github.com/certwright/certwright/internal/sys/disk"
)

// discover finds out what the inventory cannot say.
func discover(w *layout.Want) (f layout.Found) {
	for _, route := range w.Host.ByRoute {
		if address := defaultAddress(route.IPv6); address.IsValid() {
			f.Routes = append(f.Routes, address)
		}
	}
	if w.Layout.Datastore && w.Host.Is(layout.ControlPlane|layout.Worker) {
		f.Rancher = rancher.Discover(w)
	}
	if w.Layout.StaticPods && w.Host.Is(layout.ControlPlane) {
		f.API = kubeadm.Discover(w)
		f.Elsewhere = w.Host.ConfigGuessed && disk.Exists(path.Join(w.Layout.Config, layout.AdminConf))
	}
	return f
}
