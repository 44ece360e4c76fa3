package layout

import (
	"cmp"
	"slices"
	"strings"
)

// A Service is a program that loads some of a host's files.
type Service struct {
	Name string
	// Unit is its usual systemd unit.
	Unit string `json:",omitzero"`
	// Command is the shell line that has it read its files again, in place of any restart.
	Command string `json:",omitzero"`
}

// The services whose part in a cluster the engine knows. A table may name others.
const (
	ServiceEtcd = "etcd"
	// ServiceEtcdEvents is kubespray's second cluster, which has the same files.
	ServiceEtcdEvents        = "etcd-events"
	ServiceAPIServer         = "kube-apiserver"
	ServiceControllerManager = "kube-controller-manager"
	ServiceScheduler         = "kube-scheduler"
	ServiceKubelet           = "kubelet"
	// ServiceServer and ServiceAgent are the one process of k3s or RKE2.
	ServiceServer = "server"
	ServiceAgent  = "agent"
	// ServiceClient is whatever the restart command of an etcd client restarts.
	ServiceClient = "client"
)

// serviceOrder has each service after those that it needs.
var serviceOrder = []string{ServiceEtcd, ServiceEtcdEvents, ServiceServer, ServiceAPIServer, ServiceControllerManager, ServiceScheduler, ServiceKubelet, ServiceAgent, ServiceClient}

// InOrder returns the services once each, in the order in which they restart: the known ones, and then the others by name.
func InOrder(lists ...[]string) []string {
	rank := func(service string) uint { return uint(slices.Index(serviceOrder, service)) }
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a, b)) })
	return slices.Compact(all)
}

// Service returns the named service. One that the table does not describe is a unit of that name.
func (w *Want) Service(name string) Service {
	if s := find(w.Host.Table.Services, func(s *Service) bool { return s.Name == name }); s != nil {
		return *s
	}
	return Service{Name: name, Unit: name}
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
	for it := range w.All() {
		if match(it) {
			all = append(all, it.Restart...)
		}
	}
	return InOrder(all)
}

// AllServices returns every service of the host.
func (w *Want) AllServices() []string {
	all := w.Services(func(*Item) bool { return true })
	for _, s := range w.Host.Table.Services {
		all = append(all, s.Name)
	}
	return InOrder(all)
}

// OwnServices returns those that load the layout's own items, as against declared ones.
func (w *Want) OwnServices() []string {
	return w.Services(func(it *Item) bool { return it.Declared == "" })
}

// FilesOf returns the paths of all that a service loads.
func (w *Want) FilesOf(service string) (paths []string) {
	for it := range w.All() {
		if slices.Contains(it.Restart, service) {
			paths = append(paths, it.Paths()...)
		}
	}
	return paths
}

// Outside returns the place on this host of a well-known path. If the root is /mnt/etc/kubernetes,
// as in a mounted image, then /var/lib/kubelet is /mnt/var/lib/kubelet.
func (w *Want) Outside(path string) string {
	if prefix, ok := strings.CutSuffix(w.Host.Root, w.Layout.Root); ok {
		return prefix + path
	}
	return path
}

// Manifest is where a service's static pod would be described, or "" if the layout has none.
func (w *Want) Manifest(service string) string {
	if !w.Layout.StaticPods || service == ServiceKubelet || w.Service(service).Command != "" {
		return ""
	}
	if w.Host.ManifestDir != "" {
		return w.Abs(w.Host.ManifestDir + "/" + service + ".yaml")
	}
	return cmp.Or(w.Host.Config, w.Layout.Config, w.Host.Root) + "/manifests/" + service + ".yaml"
}

// Kubelet returns the kubeconfig of a kubelet that keeps its own certificate, or nil.
func (w *Want) Kubelet() *Item {
	return find(w.Items, func(it *Item) bool { return it.Client != nil && it.Client.SelfRotating })
}

// KubeletServing returns the pair that the kubelet is given to serve, or nil.
func (w *Want) KubeletServing() *Item { return w.Item(kubeletServingID) }

const kubeletServingID = "kubelet/kubelet.crt"

// Signer returns the file from which the controller manager signs during a rotation, or nil.
func (w *Want) Signer() *Item { return find(w.Items, func(it *Item) bool { return it.SignerOnly }) }
