package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

// identify stops unless the cluster is the one that the request means. The evidence is
// inside the cluster, since a proxy such as Rancher's has an address and a CA of its own.
func (m *migration) identify() error {
	other := func(format string, args ...any) error {
		return fmt.Errorf("the kubeconfig reaches another cluster than the inventory's, so nothing was changed: at %s, %s. "+
			"Name the right one in pod_security_kubeconfig or pod_security_context", m.client.Server, fmt.Sprintf(format, args...))
	}
	if wanted := strings.TrimSpace(m.request.ClusterID); wanted != "" {
		var id string
		err := kubeapi.Each(m, m.client.Client, kubeapi.Namespaces, kubeapi.Filter{Fields: "metadata.name=kube-system"}, func(ns *corev1.Namespace) { id = string(ns.UID) })
		if err == nil && !strings.EqualFold(id, wanted) {
			return other("kube-system has the UID %s, not %.60s", id, wanted)
		}
		return err
	}
	if len(m.request.Servers.ClientCAs) == 0 {
		return nil
	}
	// Every API server publishes its client CAs here.
	var trusted []string
	err := kubeapi.Each(m, m.client.Client, kubeapi.ConfigMaps, kubeapi.Filter{Namespace: "kube-system", Fields: "metadata.name=extension-apiserver-authentication"}, func(c *corev1.ConfigMap) {
		cas, _ := pki.ParseCerts([]byte(c.Data["client-ca-file"])) // Damage is no evidence.
		for _, ca := range cas {
			trusted = append(trusted, pki.Fingerprint(ca))
		}
	})
	switch {
	case err != nil || slices.ContainsFunc(trusted, func(ca string) bool { return slices.Contains(m.request.Servers.ClientCAs, ca) }):
		return err
	case len(trusted) > 0:
		return other("the API server trusts none of the hosts' client CAs")
	}
	err = wire.Unidentified(errors.New("the hosts' API servers do not answer, and the cluster does not publish its client CA"))
	if m.Check || m.request.State == wire.SecurityPlanned {
		m.Warn("%v", err)
		return nil
	}
	return err
}
