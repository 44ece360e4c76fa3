//go:build long || soak

package cluster_test

import (
	"maps"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/nodes"
)

// installTimer makes a node a controller, with the units of examples/systemd and a drop-in for the timer.
func (c *cluster) installTimer(n *nodes.Node, dropIn string) {
	c.t.Helper()
	vars := maps.Clone(c.vars)
	maps.Copy(vars, lab.Vars{"ansible_ssh_private_key_file": nil, "ansible_ssh_common_args": nil})
	n.Run("useradd --create-home certwright")
	for path, source := range map[string]string{
		"/usr/local/bin/certwright":                    c.Binary(),
		"/etc/certwright/inventory.yml":                c.Inventory(vars),
		"/home/certwright/.ssh/id_ed25519":             c.ClientKey,
		"/home/certwright/.ssh/known_hosts":            c.KnownHosts,
		"/etc/systemd/system/certwright-renew.service": c.Checkout("examples/systemd/certwright-renew.service"),
		"/etc/systemd/system/certwright-renew.timer":   c.Checkout("examples/systemd/certwright-renew.timer"),
	} {
		n.Write(path, c.ReadFile(source))
	}
	n.Write("/etc/systemd/system/certwright-renew.timer.d/lab.conf", "[Timer]\n"+dropIn+"\n")
	n.Run("chmod +x /usr/local/bin/certwright; chown -R certwright /home/certwright; chmod 600 /home/certwright/.ssh/id_ed25519")
}

// verifyKubelets is kubeadm's setting for an API server that checks the kubelets' certificates.
const verifyKubelets = "apiServer: {extraArgs: [{name: kubelet-certificate-authority, value: " + pki + "ca.crt}]}"
