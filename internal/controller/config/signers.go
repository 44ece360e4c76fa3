package config

import (
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// readSigners reads where CA keys live, and the way to them. It needs the hosts' tables.
func (c *Cluster) readSigners() error {
	v, ca := c.Vars(), &c.Settings.CA
	ca.Signers, ca.ParentSigner = Read(v, wire.ParseSigners, "pki_ca_signer"), v.String("pki_parent_signer")
	ca.UseExistingKey = v.Bool("pki_ca_use_existing_key")
	c.Settings.Login = wire.SignerLogin{
		VaultAddr:         v.String("pki_vault_addr"),
		VaultToken:        v.Secret("pki_vault_token"),
		VaultRoleID:       v.Secret("pki_vault_role_id"),
		VaultSecretID:     v.Secret("pki_vault_secret_id"),
		VaultAppRoleMount: v.String("pki_vault_approle_mount"),
		VaultCACert:       ReadText(v, pemOrPath, "pki_vault_ca_cert"),
		VaultNamespace:    v.String("pki_vault_namespace"),
		SSHAgentSocket:    ReadText(v, caPath, "pki_ssh_agent_socket"),
	}
	ca.NodeKeys = map[string]string{}
	for _, name := range c.With(layout.ControlPlane | layout.Etcd) {
		h, _ := c.Host(name) // A host with a fault in its variables says so when it is served.
		for _, it := range h.Table.Items {
			switch {
			case it.Kind != layout.CAKey:
			case it.Demanded != "":
				ca.NodeKeys[it.CA] = "without " + it.Path + ", " + it.Demanded
			case it.Presence == layout.Required && len(it.Restart) > 0:
				ca.NodeKeys[it.CA] = it.Restart[0] + " signs with " + it.Path
			}
		}
	}
	return v.Err
}
