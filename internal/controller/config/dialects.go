package config

import "github.com/certwright/certwright/internal/core/layout"

// A dialect reads an installer's own variables wherever ours are unset, so that its inventory works as it is.
type dialect struct {
	cluster func(*Cluster, *Vars)
	// host is told whether the addresses are only those by which Ansible connects.
	host func(c *Cluster, v *Vars, h *layout.Host, defaultAddresses bool)
}

var dialects = map[string]dialect{
	"kubespray":  {kubesprayCluster, kubesprayHost},
	"k3s":        {k3sAnsibleCluster, k3sAnsibleHost},
	"k3s-legacy": {k3sAnsibleCluster, k3sAnsibleHost},
}
