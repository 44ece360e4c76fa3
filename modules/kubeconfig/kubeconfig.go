// Package kubeconfig is the module kubeconfig. It never returns a key.
package kubeconfig

import (
	"errors"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/userconfig"
)

// Module is kubeconfig.
var Module = ansible.New("kubeconfig", ansible.Doc{
	Short: "Write a kubeconfig, or merge one into another",
	Description: `With I(ca_path), it runs on the CA host and issues the user's certificate, and again when that is expiring, revoked, from another CA, or for another user or other groups. With I(ca_cert), I(client_cert) and I(client_key), it runs on any host and uses those files.

The file gets mode 0600. A new server or namespace changes the file and keeps the certificate.`,
	Examples: `- name: Give the deployment job a kubeconfig
  certwright.kube.kubeconfig:
    dest: /srv/ci/kubeconfig
    server: https://api.example:6443
    ca_path: /var/lib/cluster-ca
    user: deployer
    groups: [deployers]
    valid_for: 30d

- name: Add a cluster to my own kubeconfig, from files
  certwright.kube.kubeconfig:
    dest: ~/.kube/config
    merge: true
    cluster_name: staging
    server: https://staging.example:6443
    ca_cert: ~/staging/ca.crt
    client_cert: ~/staging/me.crt
    client_key: ~/staging/me.key`,
}, run)

type options struct {
	Dest        string   `json:"dest" required:"true" path:"true" doc:"The kubeconfig."`
	Server      string   `json:"server" required:"true" doc:"The API server's URL, such as C(https://api.example:6443)."`
	CAPath      string   `json:"ca_path" path:"true" doc:"The CA directory that issues the certificate of I(user), or any folder with C(ca.crt) and C(ca.key)."`
	User        string   `json:"user" doc:"The user's name in Kubernetes: the certificate's common name."`
	Groups      []string `json:"groups" doc:"The user's groups in Kubernetes: the certificate's organizations."`
	CACert      string   `json:"ca_cert" path:"true" doc:"In place of I(ca_path), the file with the CA of the API server's certificate."`
	ClientCert  string   `json:"client_cert" path:"true" doc:"With I(ca_cert), the file with the user's certificate."`
	ClientKey   string   `json:"client_key" path:"true" doc:"With I(ca_cert), the file with the user's key."`
	Embed       bool     `json:"embed" default:"true" doc:"Put the certificates and the key into the kubeconfig. Otherwise it names their files, and issued ones are written beside it."`
	ClusterName string   `json:"cluster_name" doc:"The name of the cluster's entry. Unset, the name that the CA directory records, or C(kubernetes)."`
	Context     string   `json:"context" doc:"The name of the context. Unset, C(<user>@<cluster_name>)."`
	Namespace   string   `json:"namespace" doc:"The context's namespace."`
	Merge       bool     `json:"merge" default:"false" doc:"Add to I(dest), and keep its other entries, its comments and its current context. Otherwise I(dest) is replaced, and a copy is kept if it held anything else."`
	layout.Terms
	Passphrase string `json:"passphrase" secret:"true" doc:"Opens an encrypted CA key, or an encrypted I(client_key) that is to be embedded."`
	ansible.Recorded
}

type result struct {
	ansible.Result
	Dest     string `json:"dest" doc:"The kubeconfig's absolute path."`
	Context  string `json:"context" doc:"The name of the context."`
	NotAfter string `json:"not_after,omitempty" doc:"The certificate's end, as in RFC 3339. In check mode it is absent if a new one would be issued."`
}

func run(c *ansible.Context, o *options) (*result, error) {
	outcome, err := o.write(c, userconfig.File{
		Dest: o.Dest, Server: o.Server, Cluster: o.ClusterName, Context: o.Context, User: o.User, Namespace: o.Namespace,
		Embed: o.Embed, Merge: o.Merge, Check: c.Check, Now: c.Now,
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range outcome.Warnings {
		c.Warn("%s", warning)
	}
	r := &result{Result: ansible.Result{Changes: outcome.Changes}, Dest: outcome.Dest, Context: outcome.Context}
	if outcome.Cert != nil {
		r.NotAfter = outcome.Cert.NotAfter.UTC().Format(time.RFC3339)
	}
	return r, nil
}

func (o *options) write(c *ansible.Context, file userconfig.File) (*userconfig.Outcome, error) {
	given := userconfig.Paths{CA: o.CACert, Cert: o.ClientCert, Key: o.ClientKey}
	switch {
	case o.CAPath == "" && given.CA != "" && given.Cert != "" && given.Key != "":
		if len(o.Groups) > 0 {
			return nil, errors.New("groups cannot change the certificate in client_cert; leave it out, or issue one with ca_path")
		}
		return file.Assemble(given, o.Passphrase)
	case o.CAPath == "" || o.User == "" || given != userconfig.Paths{}:
		return nil, errors.New("kubeconfig needs either ca_path and user, to issue a certificate, or all of ca_cert, client_cert and client_key")
	}
	// The CA directory is locked at the first question, and so after the kubeconfig.
	var is *sign.Issuer
	defer func() {
		if is != nil {
			is.Close()
		}
	}()
	return file.Issue(wire.UserCert{User: o.User, Groups: o.Groups, Terms: o.Terms}, func(m *wire.UserCert) (_ *wire.UserAnswer, err error) {
		if is == nil {
			if is, err = sign.Open(o.CAPath, store.Options{Passphrase: o.Passphrase, ReadOnly: c.Check, Now: c.Now, Origin: c.Origin}); err != nil {
				return nil, err
			}
		}
		return is.User(m)
	})
}
