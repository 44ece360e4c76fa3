// Package usercert is the module user_cert. It never sees the user's key.
package usercert

import (
	"fmt"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// Module is user_cert.
var Module = ansible.New("user_cert", ansible.Doc{
	Short: "Sign a Kubernetes user's certificate request",
	Description: `Runs on the CA host, and returns the certificate. The user's key stays where it was made.

Without I(have), every call with a I(csr) issues a new certificate. For a whole kubeconfig, use M(certwright.kube.kubeconfig) or the playbook C(certwright.kube.access).`,
	Examples: `- name: Sign the request that Jo sent
  certwright.kube.user_cert:
    ca_path: /var/lib/cluster-ca
    user: jo
    groups: [developers]
    valid_for: 30d
    csr: "{{ lookup('file', 'jo.csr') }}"
  register: signed`,
}, run)

type options struct {
	CAPath      string   `json:"ca_path" path:"true" doc:"The CA directory. Unset, the default of C(pki_ca_dir)."`
	ClusterName string   `json:"cluster_name" doc:"If set, the CA directory must be this cluster's."`
	User        string   `json:"user" doc:"The user's name in Kubernetes: the certificate's common name."`
	Groups      []string `json:"groups" doc:"The user's groups in Kubernetes: the certificate's organizations."`
	layout.Terms
	Usual string `json:"default_valid_for" doc:"The lifetime of a new certificate if I(valid_for) is unset. Unlike that, it never replaces a longer one."`
	Have  struct {
		Cert *plan.File `json:"cert"`
		Key  *plan.File `json:"key"`
	} `json:"have" opaque:"true" doc:"The public side of the certificate and the key that the user has."`
	CSR        string `json:"csr" doc:"A certificate request, of which only the key is used. Without one, nothing is signed."`
	Dest       string `json:"dest" doc:"Where the certificate goes, for the ledger."`
	Passphrase string `json:"passphrase" secret:"true" doc:"Opens an encrypted CA key."`
	wire.SignerLogin
	ansible.Recorded
}

type result struct {
	ansible.Result
	wire.UserAnswer
}

func run(c *ansible.Context, o *options) (*result, error) {
	usual, err := pki.ParseDuration(o.Usual)
	if err != nil {
		return nil, fmt.Errorf("default_valid_for: %w", err)
	}
	a, err := ca.SignUser(wire.Call{Check: c.Check, Now: c.Now}, &wire.UserCert{
		CA:   wire.CASettings{Path: o.CAPath, Cluster: o.ClusterName, Passphrase: o.Passphrase, Login: o.SignerLogin, Origin: c.Origin},
		User: o.User, Groups: o.Groups, Terms: o.Terms, Usual: usual, Cert: o.Have.Cert, Key: o.Have.Key, CSR: o.CSR, Dest: o.Dest,
	})
	if err != nil {
		return nil, err
	}
	c.WarnAll(a.Warnings)
	return &result{Result: ansible.Result{Changed: a.Reason != "" && o.CSR != ""}, UserAnswer: *a}, nil
}
