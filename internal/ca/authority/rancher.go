package authority

import (
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/words"
)

// guardConfigured takes the configuration of k3s or RKE2 as evidence, before a first CA or password is made.
func (r *signing) guardConfigured() error {
	if _, made := r.view.Secrets[layout.Passwd]; made || !r.store.Layout.Datastore {
		return nil
	}
	program := r.store.Layout.Program
	if len(r.view.CAs) == 0 && len(r.Hosts) > 0 && !slices.ContainsFunc(r.Hosts, func(m *member) bool { return m.Host.Overwrite || !m.Host.Rancher().Joins }) {
		return fmt.Errorf("every host's %s is configured to join a server, so the cluster has its CAs elsewhere, and no second set is made; "+
			"add a server that runs to the inventory and set pki_adopt: true, or take the option server off the one that is to start first", program)
	}
	var unknown words.Tally
	for _, m := range r.Hosts {
		if file := m.Host.Rancher().TokenIn; file != "" && r.Secrets.Passwords.Server == "" {
			unknown.Add("the token in "+file+" (pki_token)", m.Host.ID)
		}
		if file := m.Host.Rancher().AgentTokenIn; file != "" && r.Secrets.Passwords.Node == "" {
			unknown.Add("the agent token in "+file+" (pki_agent_token)", m.Host.ID)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	// A snapshot of the datastore opens only with the password, so nobody may be wrong about which that is.
	return fmt.Errorf("%s is configured with a password that the inventory lacks, and a random one would replace it, so nothing is made:\n%s\n"+
		"Give the same in that variable, or take it out of the file", program, unknown)
}
