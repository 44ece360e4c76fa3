// Package certificate is the module certificate: a host's keys and certificates from any CA
// of the directory, kept on the CA host with a tarball of them. etcd_cert is a preset of it.
// It never makes a CA and never reaches the host.
package certificate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/folder"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/install"
)

// Module is certificate.
var Module = ansible.New("certificate", ansible.Doc{
	Short: "Keep a host's certificate from any CA of the directory, with a tarball of it",
	Description: `Runs on the CA host, so give it C(delegate_to). It makes a key and a certificate for the host I(name), and reissues them when they are missing, damaged, expiring, revoked, from another CA, or for another subject, other names or another usage. The CA directory must exist: M(certwright.kube.cluster_ca) makes it.

The files go in the host's folder I(dest), and in the tarball beside it: C(<file>.crt), C(<file>.key), the CA as I(ca_file) and, once that CA has revoked something, its revocation list. Give C(tarball) to M(certwright.kube.cert_deploy), which installs the files on the host. C(changed) describes only the CA host, so notify handlers from that task and not from this one.

All calls with the same I(name) share one folder and one tarball. A host that needs several certificates takes a loop of this module, and then one task that deploys them.

The certificate has exactly the I(usage) that is asked for. One that would make its holder an administrator or a part of Kubernetes is refused without I(privileged).

With I(csr), the key stays on the host. M(certwright.kube.certificate_request) makes the key and the request there.

During a rotation of the CA, run this module and deploy after each phase. The CA file then holds both CAs, and a certificate from the new CA carries a cross-certificate from the old one.

Calls on one CA directory take turns, so any number of forks is safe.`,
	Examples: `- name: Issue a client certificate for Prometheus, as client.crt and client.key
  certwright.kube.certificate:
    ca_path: /var/lib/cluster-ca
    name: "{{ inventory_hostname }}"
    ca: etcd
    usage: client
    common_name: prometheus
  delegate_to: ca-1
  register: certs

- name: Install it
  certwright.kube.cert_deploy:
    src: "{{ certs.tarball }}"
    ca_host: ca-1
    dest: /etc/prometheus/etcd
    owner: prometheus
  notify: Reload Prometheus

- name: Issue what an API server needs
  certwright.kube.certificate:
    ca_path: /var/lib/cluster-ca
    name: "{{ inventory_hostname }}"
    file: "{{ item.file }}"
    ca: "{{ item.ca }}"
    ca_file: "{{ item.ca_file | default('ca.crt') }}"
    usage: "{{ item.usage | default('client') }}"
    common_name: "{{ item.common_name }}"
    groups: "{{ item.groups | default([]) }}"
    sans: "{{ item.sans | default([]) }}"
    privileged: true
  loop:
    - file: apiserver
      ca: kubernetes
      usage: server
      common_name: kube-apiserver
      sans: ["{{ ansible_host }}", 10.96.0.1, kubernetes, kubernetes.default, kubernetes.default.svc]
    - {file: apiserver-kubelet-client, ca: kubernetes, common_name: kube-apiserver-kubelet-client, groups: ["system:masters"]}
    - {file: apiserver-etcd-client, ca: etcd, ca_file: etcd/ca.crt, common_name: kube-apiserver-etcd-client}
    - {file: front-proxy-client, ca: front-proxy, ca_file: front-proxy-ca.crt, common_name: front-proxy-client}
  delegate_to: ca-1
  register: certs

- name: Install all of them
  certwright.kube.cert_deploy:
    src: "{{ certs.results[-1].tarball }}"
    ca_host: ca-1
    dest: /etc/kubernetes/pki

- name: Revoke all that a retired host has, and remove its folder
  certwright.kube.certificate:
    ca_path: /var/lib/cluster-ca
    name: cp-3
    state: absent
  delegate_to: ca-1
  run_once: true`,
}, func(c *ansible.Context, o *options) (*Result, error) { return Run(c, o.Call, o.Request, o.Hosts) })

// MaxHosts is the limit on a batch.
const MaxHosts = 50_000

// chunk is how many hosts share a transaction. It bounds the keys in memory, and each
// one costs a few syncs.
const chunk = 1000

type options struct {
	Call
	Request
	Hosts []Request `json:"hosts" doc:"A batch, in place of I(name). What an entry leaves unset comes from the options beside I(hosts), where I(dest) is the folder that holds each host's own."`
}

// A Call is the options that hold for all hosts of a batch.
type Call struct {
	CAPath string `json:"ca_path" required:"true" path:"true" doc:"The CA directory: one that M(certwright.kube.cluster_ca) made, or any folder with C(ca.crt) and C(ca.key). If it has OpenSSL's C(index.txt), C(serial) and C(certs/), those are kept true."`
	State  string `json:"state" default:"present" choices:"present,revoked,absent" doc:"C(revoked) revokes the certificates, and those that they replaced. C(absent) also removes their files from the CA host. Unless further options pick a certificate, that is all that the module has issued for I(name). The new revocation list reaches the other hosts with their next tarball. A later C(present) issues a new certificate with a new key."`
	CRL    bool   `json:"crl" default:"false" doc:"Put the CA's revocation list in the tarball even while it is empty. Set this if etcd runs with C(--client-crl-file) or C(--peer-crl-file), since it needs the file to exist. The list is named after the CA file, as in C(ca.crl)."`
	install.Ownership
	Passphrase string `json:"passphrase" secret:"true" doc:"Opens an encrypted CA key."`
	wire.SignerLogin
	ansible.Recorded
}

// A Result is what the module returns.
type Result struct {
	ansible.Result
	hostResult
	Hosts map[string]batchResult `json:"hosts,omitzero" opaque:"true" doc:"For a batch, each host's C(tarball), C(checksum), C(certs) and C(changed), by name."`
}

type hostResult struct {
	Tarball  string                 `json:"tarball,omitempty" doc:"The tarball's path on the CA host, C(<dest>.tgz)."`
	Checksum string                 `json:"checksum,omitempty" doc:"Its SHA-256. In check mode it is absent if the tarball would change."`
	Certs    map[string]certificate `json:"certs,omitzero" doc:"The certificates, by the name of their file without the prefix and C(.crt), such as C(server)."`
}

type batchResult struct {
	Changed bool `json:"changed"`
	hostResult
}

type certificate struct {
	Cert        string   `json:"cert" doc:"The certificate's path on the CA host."`
	Key         string   `json:"key,omitempty" doc:"Its key's path, unless the key stays on the host."`
	Subject     string   `json:"subject,omitempty" doc:"Its subject."`
	Names       []string `json:"names,omitempty" doc:"Its host names and addresses."`
	Serial      string   `json:"serial,omitempty" doc:"Its serial number, in hexadecimal."`
	Fingerprint string   `json:"fingerprint,omitempty" doc:"Its SHA-256."`
	NotAfter    string   `json:"not_after,omitempty" doc:"Its end, as in RFC 3339."`
}

// Run serves one request or, with its options as the defaults, a batch.
func Run(c *ansible.Context, call Call, one Request, batch []Request) (*Result, error) {
	switch {
	case (one.Name == "") == (batch == nil):
		return nil, errors.New("give either name, for one host, or hosts, for a batch")
	case len(batch) > MaxHosts:
		return nil, fmt.Errorf("hosts has %d entries, and the limit is %d; split the batch", len(batch), MaxHosts)
	}
	is, err := sign.Open(call.CAPath, store.Options{Passphrase: call.Passphrase, Login: call.SignerLogin, ReadOnly: c.Check, Now: c.Now, Origin: c.Origin})
	if err != nil {
		return nil, err
	}
	defer is.Close()
	folders, err := call.folders(is, one, batch)
	if err != nil {
		return nil, err
	}
	r := &Result{Hosts: map[string]batchResult{}}
	for part := range slices.Chunk(folders, chunk) {
		outcomes, err := call.prepare(c, is, part)
		if err == nil {
			err = folder.Commit(is, outcomes...)
		}
		if err != nil {
			return r, err
		}
		for _, o := range outcomes {
			c.WarnAll(slices.Concat(o.Warnings, o.Notices))
			r.add(o)
		}
	}
	c.WarnAll(is.Warnings)
	if r.Changes = append(is.Changes, r.Changes...); batch == nil {
		r.hostResult, r.Hosts = r.Hosts[folders[0].Host].hostResult, nil
	}
	return r, nil
}

// prepare works on several folders at once.
func (call Call) prepare(c *ansible.Context, is *sign.Issuer, folders []*folder.Folder) ([]*folder.Outcome, error) {
	if call.State != "present" {
		return folder.Revoke(is, folders, call.State == "absent")
	}
	outcomes := make([]*folder.Outcome, len(folders))
	workers, ctx := errgroup.WithContext(c)
	// A goroutine for each folder would grow a new stack each time.
	for first, step := 0, is.Keys.Workers(); first < step; first++ {
		workers.Go(func() (err error) {
			for i := first; i < len(folders) && err == nil; i += step {
				if err = ctx.Err(); err == nil {
					outcomes[i], err = folders[i].Prepare(is, c.Diff)
				}
				err = forHost(folders[i].Host, err)
			}
			return err
		})
	}
	return outcomes, workers.Wait()
}

func (r *Result) add(o *folder.Outcome) {
	h := hostResult{Tarball: o.Tarball(), Checksum: o.Checksum, Certs: map[string]certificate{}}
	for _, pair := range o.Pairs {
		d := certificate{Cert: o.Path(pair.Name + ".crt")}
		if pair.Requested == nil {
			d.Key = o.Path(pair.Name + ".key")
		}
		if cert := o.Certs[pair.Name]; cert != nil {
			d.Subject, d.Names, d.NotAfter = cert.Subject.String(), pki.NamesOf(cert), cert.NotAfter.UTC().Format(time.RFC3339)
			d.Serial, d.Fingerprint = pki.Serial(cert), pki.Fingerprint(cert)
		}
		h.Certs[strings.TrimPrefix(pair.Name, o.Prefix)] = d
	}
	r.Changes, r.Hosts[o.Host] = append(r.Changes, o.Changes...), batchResult{len(o.Changes) > 0, h}
}

func forHost(name string, err error) error {
	if err != nil {
		return fmt.Errorf("host %.300q: %w", name, err)
	}
	return nil
}
