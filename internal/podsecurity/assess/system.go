package assess

import (
	"slices"
	"strings"
)

// nodeSoftware lists the namespaces of RKE2, k3s and Rancher whose software needs the
// node, if only at times: for an upgrade, a scan, or when a volume is attached.
var nodeSoftware = []string{
	"calico-system", "cattle-istio-system", "cattle-logging", "cattle-logging-system", "cattle-monitoring-system",
	"cattle-neuvector-system", "cattle-prometheus", "cattle-sriov-system", "cis-operator-system", "ingress-nginx",
	"istio-system", "kube-system", "longhorn-system", "security-scan", "system-upgrade", "tigera-operator",
}

// isSystem says whether a namespace belongs to RKE2, k3s or Rancher. That alone opens nothing.
func isSystem(name string) bool {
	others := []string{"calico-apiserver", "cert-manager", "fleet-default", "fleet-local", "kube-node-lease", "kube-public", "rancher-alerting-drivers"}
	return strings.HasPrefix(name, "cattle-") || slices.Contains(others, name) || slices.Contains(nodeSoftware, name)
}
