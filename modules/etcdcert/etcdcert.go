// Package etcdcert is the module etcd_cert: the module certificate, preset for etcd.
package etcdcert

import (
	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/modules/certificate"
)

// Module is etcd_cert.
var Module = ansible.New("etcd_cert", ansible.Doc{
	Short: "Keep a host's etcd certificates on the CA host, with a tarball of them",
	Description: `Runs on the CA host, so give it C(delegate_to). It makes the keys and certificates of one host, or of a batch, and reissues those that are missing, damaged, expiring, revoked, from another CA or for other names. The CA directory must exist: M(certwright.kube.cluster_ca) makes it. This module is M(certwright.kube.certificate) with etcd's CA and etcd's usages.

The folder I(dest) and the tarball beside it hold C(<prefix>ca.crt) and, for each profile, C(<prefix><profile>.crt) and C(.key). Once the CA has revoked something, they also hold its revocation list, C(<prefix>ca.crl). The tarball's bytes change only when one of these files does. Tasks for one host with other profiles or prefixes share the tarball, and another host's I(dest) is refused.

Give C(tarball) to M(certwright.kube.cert_deploy), which installs the files on the host. C(changed) describes only the CA host, so notify handlers from that task and not from this one. The tarball is a plain one that C(fetch) and C(unarchive) can move too, but it holds private keys.

During a rotation of the CA, run this module and deploy after each phase. C(ca.crt) then holds both CAs, and a certificate from the new CA carries a cross-certificate from the old one.

Calls on one CA directory take turns, so any number of forks is safe.`,
	Examples: `- name: Issue this member's certificates on the CA host
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    name: "{{ inventory_hostname }}"
    sans: ["{{ ansible_host }}", localhost, 127.0.0.1]
    crl: true
  delegate_to: ca-1
  register: certs

- name: Install them
  certwright.kube.cert_deploy:
    src: "{{ certs.tarball }}"
    ca_host: ca-1
    dest: /etc/etcd/pki
    owner: etcd
  notify: Restart etcd

- name: Issue for several hosts in one call
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    valid_for: 90d
    hosts:
      - {name: etcd-1, sans: [10.0.0.1]}
      - {name: etcd-2, sans: [10.0.0.2]}
      - {name: backup, profiles: [client], prefix: etcd-}
  delegate_to: ca-1
  run_once: true

# Do this before the first two tasks, so that the other members get the new list.
- name: Revoke the certificates of a member that has left, and remove its files
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    name: etcd-3
    state: absent
  delegate_to: ca-1
  run_once: true`,
}, run)

type options struct {
	certificate.Call
	certificate.Host
	Hosts []certificate.Host `json:"hosts" doc:"A batch, in place of I(name). What an entry leaves unset comes from the options beside I(hosts), where I(dest) is the folder that holds each host's own."`
}

func run(c *ansible.Context, o *options) (*certificate.Result, error) {
	// An etcd certificate has no groups, and its host may have any name.
	one := certificate.Request{Host: o.Host, Privileged: new(true)}
	if o.State != "present" && o.Profiles == nil {
		one.Profiles = []string{"server", "peer", "client"}
	}
	var batch []certificate.Request
	if o.Hosts != nil {
		batch = make([]certificate.Request, len(o.Hosts))
	}
	for i, host := range o.Hosts {
		batch[i].Host = host
	}
	return certificate.Run(c, o.Call, one, batch)
}
