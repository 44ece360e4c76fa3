// Package kubeconfig is the module kubeconfig. It never returns a key.
package kubeconfig

import (
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/folder"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/userconfig"
)

// Module is kubeconfig.
var Module = ansible.New("kubeconfig", ansible.Doc{
	Short: "Write a kubeconfig, or merge one into another",
	Description: `The credentials come from one of three places. With I(ca_path) and I(user), the module runs on the CA host and issues the user's certificate. It does so again when that is expiring, revoked, from another CA, or for another user or other groups. With I(ca_cert), I(client_cert) and I(client_key), it runs on any host and uses those files. With I(src), it runs on any host and merges that kubeconfig into I(dest).

If the task has C(register), an issued kubeconfig also goes in a tarball, which M(certwright.kube.cert_deploy) installs on another host. That holds one file, named as I(dest) is.

A new server or namespace changes the file and keeps the certificate. Credentials that are not this task's own are never lost: a merge goes around them, and otherwise a copy of the file is kept beside it.

Kubernetes checks no revocation list, so it accepts a certificate until that expires. Give people short lifetimes.`,
	Examples: `- name: Issue the scheduler's kubeconfig on the CA host
  certwright.kube.kubeconfig:
    dest: /var/lib/kubeconfigs/{{ inventory_hostname }}/scheduler.conf
    server: https://{{ ansible_host }}:6443
    ca_path: /var/lib/cluster-ca
    user: system:kube-scheduler
  delegate_to: ca-1
  register: scheduler

- name: Install it as /etc/kubernetes/scheduler.conf
  certwright.kube.cert_deploy:
    src: "{{ scheduler.tarball }}"
    ca_host: ca-1
    dest: /etc/kubernetes

- name: Give the deployment job on the CA host a kubeconfig
  certwright.kube.kubeconfig:
    dest: /home/ci/.kube/config
    owner: ci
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
    client_key: ~/staging/me.key

- name: Add the kubeconfig that k3s wrote, under a name and an address of its own
  certwright.kube.kubeconfig:
    dest: ~/.kube/config
    src: ~/Downloads/k3s.yaml
    cluster_name: edge
    server: https://edge.example:6443`,
}, run)

type options struct {
	Dest        string   `json:"dest" required:"true" path:"true" doc:"The kubeconfig."`
	Server      string   `json:"server" doc:"The API server's URL, such as C(https://api.example:6443). It is required, except with I(src) and to revoke."`
	State       string   `json:"state" default:"present" choices:"present,revoked,absent" doc:"C(revoked) revokes every certificate that I(ca_path) has issued to I(user) for this I(dest). C(absent) also takes their contexts out of I(dest) and, without I(merge), removes that file once it is empty."`
	Src         string   `json:"src" path:"true" doc:"A kubeconfig on the same host, to be merged into I(dest) whatever I(merge) says. All of its contexts are taken, with tokens and exec plugins. With I(server), I(cluster_name), I(context) or I(user), only its current context is, and gets that address and those names."`
	Tarball     *bool    `json:"tarball" doc:"Keep a tarball of an issued kubeconfig, which is a second copy of its key, in the CA directory. Unset, one is made only for a task with C(register), and one that exists is kept current. Backups leave it out. There is none with I(merge), or without I(embed)."`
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
	install.Ownership
	Passphrase string `json:"passphrase" secret:"true" doc:"Opens an encrypted CA key, or an encrypted I(client_key) that is to be embedded."`
	wire.SignerLogin
	ansible.Recorded
}

type result struct {
	ansible.Result
	Dest     string `json:"dest" doc:"The kubeconfig's absolute path."`
	Context  string `json:"context" doc:"The name of the context."`
	NotAfter string `json:"not_after,omitempty" doc:"The certificate's end, as in RFC 3339. In check mode it is absent if a new one would be issued."`
	Tarball  string `json:"tarball,omitempty" doc:"The path of the tarball on the CA host, for M(certwright.kube.cert_deploy)."`
	Checksum string `json:"checksum,omitempty" doc:"Its SHA-256. In check mode it is absent if the tarball would change."`
}

// A call opens the CA directory at its first question, so that it is locked after the kubeconfig.
type call struct {
	*options
	*ansible.Context
	issuer *sign.Issuer
}

func (c *call) open() (err error) {
	if c.issuer == nil {
		c.issuer, err = sign.Open(c.CAPath, store.Options{Passphrase: c.Passphrase, Login: c.SignerLogin, ReadOnly: c.Check, Now: c.Now, Origin: c.Origin})
	}
	return err
}

func run(ctx *ansible.Context, o *options) (*result, error) {
	c := &call{options: o, Context: ctx}
	defer func() {
		if c.issuer != nil {
			c.issuer.Close()
		}
	}()
	outcome, err := c.write()
	if err != nil {
		return nil, err
	}
	c.WarnAll(outcome.Warnings)
	r := &result{Result: ansible.Result{Changes: outcome.Changes}, Dest: outcome.Dest, Context: outcome.Context}
	if outcome.Cert != nil {
		r.NotAfter = outcome.Cert.NotAfter.UTC().Format(time.RFC3339)
	}
	if c.issuer == nil {
		return r, nil
	}
	c.WarnAll(c.issuer.Warnings)
	name := filepath.Base(r.Dest)
	tarball := c.issuer.Abs(filepath.Join(cadir.KubeconfigsDir, name+"-"+pki.Sum([]byte(r.Dest))[:12]+".tgz"))
	wanted := !c.Unregistered || disk.Exists(tarball)
	if o.Tarball != nil {
		wanted = *o.Tarball
	}
	var changes []change.Change
	switch {
	case o.State == "revoked":
	case o.Merge:
	case o.State == "present" && wanted && o.Embed:
		r.Tarball = tarball
		changes, r.Checksum, err = folder.Keep(c.issuer.Store, tarball, []bundle.Member{{Name: name, Data: outcome.Data, Mode: 0o600}}, c.Check)
	default:
		changes, err = install.Remove(c.Check, tarball)
	}
	r.Changes = slices.Concat(c.issuer.Changes, r.Changes, changes)
	return r, err
}

func (c *call) write() (*userconfig.Outcome, error) {
	rights, err := c.Rights()
	if err != nil {
		return nil, err
	}
	file := userconfig.File{
		Dest: c.Dest, Server: c.Server, Cluster: c.ClusterName, Context: c.options.Context, User: c.User, Namespace: c.Namespace,
		Embed: c.Embed, Merge: c.Merge, Check: c.Check, Now: c.Now, Rights: rights,
	}
	given := userconfig.Paths{CA: c.CACert, Cert: c.ClientCert, Key: c.ClientKey}
	issued := c.CAPath != "" && c.User != "" && given == userconfig.Paths{} && c.Src == ""
	switch {
	case c.State != "present" && !issued:
		return nil, fmt.Errorf("state: %s is for a kubeconfig that was issued; give its ca_path and user, and no src, ca_cert, client_cert or client_key", c.State)
	case c.State != "present":
		file.Rights = install.Rights{}
		return file.Withdraw(c.State == "absent", c.revoke)
	case c.CAPath == "" && len(c.Groups) > 0:
		return nil, errors.New("groups cannot change a certificate that exists; leave it out, or issue one with ca_path")
	case c.Src != "" && c.CAPath == "" && given == userconfig.Paths{}:
		return file.Import(c.Src)
	case !issued && (c.CAPath+c.Src != "" || given.CA == "" || given.Cert == "" || given.Key == ""):
		return nil, errors.New("kubeconfig needs either ca_path and user, to issue a certificate, or all of ca_cert, client_cert and client_key, or src")
	case strings.TrimSpace(c.Server) == "":
		return nil, errors.New("option server is required")
	case !issued:
		return file.Assemble(given, c.Passphrase)
	}
	return file.Issue(wire.UserCert{User: c.User, Groups: c.Groups, Terms: c.Terms}, func(m *wire.UserCert) (*wire.UserAnswer, error) {
		if err := c.open(); err != nil {
			return nil, err
		}
		return c.issuer.User(m)
	})
}

func (c *call) revoke(dest string) (owns func(*x509.Certificate) bool, err error) {
	if err := c.open(); err != nil {
		return nil, err
	}
	serials, err := folder.RevokeUser(c.issuer, c.User, dest)
	if err != nil {
		return nil, err
	}
	return func(cert *x509.Certificate) bool {
		return slices.Contains(serials, pki.Serial(cert)) && c.issuer.Issued(cert)
	}, c.issuer.Commit()
}
