package wire

import (
	"errors"
	"fmt"
	"strings"
)

// Signers say where the keys of new CAs live, by address. A CA that they do not name gets
// its key where its predecessor has it, or else in a file.
type Signers struct {
	All  string            `json:"all,omitempty"`
	ByCA map[string]string `json:"by_ca,omitempty"`
}

// ParseSigners reads one address, or a map from a CA's name to one. The CA host judges the addresses.
func ParseSigners(value any) (s Signers, err error) {
	switch v := value.(type) {
	case nil:
	case string:
		s.All = strings.TrimSpace(v)
	case map[string]any:
		s.ByCA = map[string]string{}
		for name, address := range v {
			text, ok := address.(string)
			if !ok {
				return s, fmt.Errorf("the entry for %s is not text; give an address, such as vault://transit/NAME", name)
			}
			s.ByCA[name] = strings.TrimSpace(text)
		}
	default:
		err = errors.New("it is neither an address, such as vault://transit/NAME, nor a map from the names of CAs to addresses")
	}
	return s, err
}

// A SignerLogin is the way to the CA keys that are in no file. It is never stored.
// Every module that signs has these options.
type SignerLogin struct {
	VaultAddr         string `json:"vault_addr,omitempty" doc:"For a CA whose key is in Vault or OpenBao, the server's URL. Unset, C(VAULT_ADDR) on the CA host."`
	VaultToken        string `json:"vault_token,omitempty" secret:"true" doc:"A token for Vault. With neither this nor C(vault_role_id), C(VAULT_TOKEN) on the CA host."`
	VaultRoleID       string `json:"vault_role_id,omitempty" secret:"true" doc:"Logs in to Vault with AppRole, in place of a token."`
	VaultSecretID     string `json:"vault_secret_id,omitempty" secret:"true" doc:"The secret ID for C(vault_role_id)."`
	VaultAppRoleMount string `json:"vault_approle_mount,omitempty" doc:"Where AppRole is mounted, below C(auth/). Unset, C(approle)."`
	VaultCACert       string `json:"vault_ca_cert,omitempty" doc:"The CA that verifies Vault's certificate, as PEM text or a path on the CA host. Unset, C(VAULT_CACERT) or the system's CAs."`
	VaultNamespace    string `json:"vault_namespace,omitempty" doc:"The namespace in Vault. Unset, C(VAULT_NAMESPACE) on the CA host."`
	SSHAgentSocket    string `json:"ssh_agent_socket,omitempty" doc:"For a CA whose key is in an ssh-agent, the agent's socket on the CA host. Unset, C(SSH_AUTH_SOCK) there."`
}
