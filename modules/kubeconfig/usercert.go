package kubeconfig

import (
	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/login"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/wire"
)

// UserCert is user_cert.
var UserCert = ansible.New("user_cert", ansible.Doc{
	Short: "Sign a Kubernetes user's certificate request",
	Description: `Runs on the CA host, for the playbook C(certwright.kube.user_kubeconfig). The user's key stays where it was made, and nothing that this module takes or returns is secret, bar the passphrase.

Without I(have), every call with a I(csr) issues a new certificate.`,
	Examples: `- name: Sign the request that Jo sent
  certwright.kube.user_cert:
    ca_path: /var/lib/cluster-ca
    user: jo
    groups: [developers]
    valid_for: 30d
    csr: "{{ lookup('file', 'jo.csr') }}"
  register: signed`,
}, signUser)

type signOptions struct {
	CAPath      string `json:"ca_path" path:"true" doc:"The CA directory. Unset, the default of C(pki_ca_dir)."`
	ClusterName string `json:"cluster_name" doc:"If set, the CA directory must be this cluster's."`
	login.Request
	Passphrase string `json:"passphrase" secret:"true" doc:"Opens an encrypted CA key."`
}

type signResult struct {
	ansible.Result
	login.Answer
}

func signUser(c *ansible.Context, o *signOptions) (*signResult, error) {
	path, err := authority.Dir((&wire.CASettings{Path: o.CAPath, Cluster: o.ClusterName}))
	if err != nil {
		return nil, err
	}
	is, err := open(c, path, store.Options{Cluster: o.ClusterName, Passphrase: o.Passphrase})
	if err != nil {
		return nil, err
	}
	defer is.Close()
	answer, err := login.Respond(is, o.Request)
	if err != nil {
		return nil, err
	}
	for _, note := range answer.Notes {
		c.Warn("%s", note)
	}
	return &signResult{Result: ansible.Result{Changed: answer.Reason != "" && o.CSR != ""}, Answer: *answer}, nil
}
