// Package clustersecrets is the module cluster_secrets.
package clustersecrets

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/folder"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
)

type options struct {
	CAPath         string `json:"ca_path" required:"true" path:"true" doc:"The CA directory, as C(cluster_ca) made it. Its layout decides which secrets there are."`
	Token          string `json:"token" secret:"true" doc:"The password that k3s or RKE2 servers join with, bare or as a C(K10) token. It beats the stored one, which beats a random one."`
	AgentToken     string `json:"agent_token" secret:"true" doc:"The password that agents join with. Without one, given or stored, it is random, or else the servers' if C(token) gives that."`
	EncryptSecrets bool   `json:"encrypt_secrets" default:"false" doc:"Also make an EncryptionConfiguration with an aescbc key. One that exists is never removed."`
	ansible.Recorded
}

type result struct {
	ansible.Result
	Tarball  string `json:"tarball,omitempty" doc:"The path of the tarball on the CA host, for M(certwright.kube.cert_deploy). It is absent if the layout has no secrets."`
	Checksum string `json:"checksum,omitempty" doc:"Its SHA-256. In check mode it is absent if the tarball would change."`
}

// Module makes a layout's shared secrets.
var Module = ansible.New("cluster_secrets", ansible.Doc{
	Short: "Make the secrets that a cluster's control-plane hosts share",
	Description: `Runs on the CA host, after M(certwright.kube.cluster_ca). Keeps the service-account key and the encryption configuration in the CA directory and, for k3s and RKE2, the passwd file and the IPsec key.

The secrets also go in a tarball, which M(certwright.kube.cert_deploy) installs on a control-plane host. Each has the last part of its name in the layout, so the layout C(kubeadm) gives C(sa.key) and C(sa.pub).

A key is made once and never replaced. A replaced password stays in the directory's folder C(retired). No secret is ever returned.`,
	Examples: `- name: Have the shared secrets of a k3s cluster
  certwright.kube.cluster_secrets:
    ca_path: /var/lib/certwright/ca/edge
    token: "{{ vault_k3s_token }}"
    encrypt_secrets: true
  delegate_to: ca.example.com
  run_once: true

- name: Have a service-account key
  certwright.kube.cluster_secrets:
    ca_path: /var/lib/cluster-ca
  delegate_to: ca-1
  run_once: true
  register: secrets

- name: Install sa.key and sa.pub
  certwright.kube.cert_deploy:
    src: "{{ secrets.tarball }}"
    ca_host: ca-1
    dest: /etc/kubernetes/pki
`,
}, run)

func run(ctx *ansible.Context, o *options) (*result, error) {
	how := &wire.SecretOptions{Encrypt: o.EncryptSecrets}
	var err error
	if how.Passwords.Server, err = secret.ParseToken(o.Token); err != nil {
		return nil, fmt.Errorf("token: %w", err)
	}
	if how.Passwords.Node, err = secret.ParseToken(o.AgentToken); err != nil {
		return nil, fmt.Errorf("agent_token: %w", err)
	}
	s, err := store.Open(o.CAPath, store.Options{Public: true, ReadOnly: ctx.Check, Now: ctx.Now, Origin: ctx.Origin})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	switch hasCA := slices.ContainsFunc(s.Layout.CAs, func(ca layout.CA) bool { return s.Has(ca.Cert) }); {
	case !hasCA && ctx.Check:
		ctx.Warn("there is no CA in %s yet, so check mode cannot list the secrets that would be made", s.Path)
		made := []change.Change{{Path: s.Abs(cadir.SecretsTarball), Action: change.Create, Reason: change.Missing}}
		return &result{Result: ansible.Result{Changes: made}, Tarball: s.Abs(cadir.SecretsTarball)}, nil
	case !hasCA:
		return nil, fmt.Errorf("there is no CA in %s; correct ca_path, or run cluster_ca first", s.Path)
	case len(s.Layout.Secrets) == 0:
		ctx.Warn("%s has the layout %s, which has no shared secrets", s.Path, s.Layout.Name)
	case s.Layout.Secret(layout.Passwd) == nil && how.Passwords != secret.Passwords{}:
		ctx.Warn("token and agent_token are for k3s and RKE2, and mean nothing to the layout %s", s.Layout.Name)
	}
	if err := authority.MakeSecrets(s, how); err != nil {
		return nil, err
	}
	if err := s.Commit(); err != nil {
		return nil, err
	}
	r := &result{Result: ansible.Result{Changes: s.Changes}}
	return r, r.pack(s, ctx.Check)
}

func (r *result) pack(s *store.Store, check bool) error {
	var members []bundle.Member
	for _, row := range s.Layout.Secrets {
		data, err := s.Secrets.Get(row.Name)
		if err != nil {
			return err
		}
		m := bundle.Member{Name: filepath.Base(row.Path), Data: data, Mode: 0o600}
		if row.Format == secret.PublicKeys {
			m.Mode = 0o644
		}
		if row.Path != "" && data != nil {
			members = append(members, m)
		}
	}
	if len(members) == 0 {
		return nil
	}
	changes, checksum, err := folder.Keep(s, s.Abs(cadir.SecretsTarball), members, check)
	r.Changes, r.Tarball, r.Checksum = append(r.Changes, changes...), s.Abs(cadir.SecretsTarball), checksum
	return err
}
