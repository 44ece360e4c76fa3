package layout

import (
	"cmp"
	"slices"
	"strings"
)

// serviceOrder has each service after those that it needs.
var serviceOrder = []string{ServiceEtcd, ServiceEtcdEvents, ServiceServer, ServiceAPIServer, ServiceControllerManager, ServiceScheduler, ServiceKubelet, ServiceAgent, ServiceClient}

// InOrder returns the services once each, in the order in which they restart.
func InOrder(lists ...[]string) []string {
	all := slices.Concat(lists...)
	return slices.DeleteFunc(slices.Clone(serviceOrder), func(s string) bool { return !slices.Contains(all, s) })
}

// IsEtcd reports whether the service is a member of an etcd cluster, and nothing else.
func IsEtcd(service string) bool { return service == ServiceEtcd || service == ServiceEtcdEvents }

// Vital reports whether the cluster stops when too many hosts lack the service.
func Vital(service string) bool {
	return IsEtcd(service) || service == ServiceAPIServer || service == ServiceServer
}

// Services returns those that load any of the host's items that match.
func (w *Want) Services(match func(*Item) bool) []string {
	var all []string
	for i := range w.Items {
		if match(&w.Items[i]) {
			all = append(all, w.Items[i].Restart...)
		}
	}
	return InOrder(all)
}

// AllServices returns every service of the host.
func (w *Want) AllServices() []string {
	// An agent gets its certificates from a server, so no item names it.
	if w.Layout.Program != "" && !w.Host.Is(ControlPlane) && w.Host.Is(Worker) {
		return []string{ServiceAgent}
	}
	return w.Services(func(*Item) bool { return true })
}

// FilesOf returns the paths of all that a service loads.
func (w *Want) FilesOf(service string) (paths []string) {
	for i := range w.Items {
		if it := &w.Items[i]; slices.Contains(it.Restart, service) {
			paths = append(paths, it.Path)
			if it.KeyPath != "" {
				paths = append(paths, it.KeyPath)
			}
		}
	}
	return paths
}

// Outside returns the place on this host of a well-known path that no table has. A root
// that is the usual one under a prefix moves it along.
func (w *Want) Outside(path string) string {
	if prefix, ok := strings.CutSuffix(w.Host.Root, w.Layout.Root); ok {
		return prefix + path
	}
	return path
}

// Manifest is where a service's static pod would be described, or "" if the layout has none.
func (w *Want) Manifest(service string) string {
	if w.Layout.Discovery == "" || service == ServiceKubelet {
		return ""
	}
	if w.Host.ManifestDir != "" {
		return w.Abs(w.Host.ManifestDir + "/" + service + ".yaml")
	}
	return cmp.Or(w.Host.Config, w.Layout.Config, w.Host.Root) + "/manifests/" + service + ".yaml"
}

// Kubelet returns the kubeconfig of a kubelet that keeps its own certificate, or nil.
func (w *Want) Kubelet() *Item {
	return w.first(func(it *Item) bool { return it.Client != nil && it.Client.SelfRotating })
}

// KubeletServing returns the pair that the kubelet is given to serve, or nil.
func (w *Want) KubeletServing() *Item { return w.Item(kubeletServingID) }

const kubeletServingID = "kubelet/kubelet.crt"

// Signer returns the file from which the controller manager signs during a rotation, or nil.
func (w *Want) Signer() *Item { return w.first(func(it *Item) bool { return it.SignerOnly }) }

func (w *Want) first(match func(*Item) bool) *Item {
	for i := range w.Items {
		if match(&w.Items[i]) {
			return &w.Items[i]
		}
	}
	return nil
}
