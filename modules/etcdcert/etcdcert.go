// Package etcdcert is the module etcd_cert: a host's etcd keys and certificates, kept on
// the CA host with a tarball of them. It never makes a CA and never reaches the host.
package etcdcert

import (
	"crypto/x509"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/folder"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

// Module is etcd_cert.
var Module = ansible.New("etcd_cert", ansible.Doc{
	Short: "Keep a host's etcd certificates on the CA host, with a tarball of them",
	Description: `Runs on the CA host. Makes the keys and certificates of one host, or of a batch, and reissues those that are missing, damaged, expiring, revoked, from another CA or for other names.

The folder I(dest) and the tarball beside it hold C(<prefix>ca.crt) and, for each profile, C(<prefix><profile>.crt) and C(.key). The tarball's bytes change only when one of them does. Tasks for one host with other profiles or prefixes share the tarball; another host's I(dest) is refused.

C(changed) describes the CA host. Distribute the tarball whatever it says, or a rebuilt host gets nothing. The tarball holds private keys, so give the task that fetches it C(no_log).

Calls on one CA directory take turns, so any number of forks is safe.`,
	Examples: `- name: Keep this host's certificates on the CA host
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    name: "{{ inventory_hostname }}"
    sans: ["{{ ansible_host }}", localhost, 127.0.0.1]
  delegate_to: ca-1
  register: etcd_cert

- name: Do the same for several hosts in one call
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    valid_for: 90d
    hosts:
      - {name: etcd-1, sans: [10.0.0.1]}
      - {name: etcd-2, sans: [10.0.0.2]}
      - {name: backup, profiles: [client], prefix: etcd-}`,
}, run)

// MaxHosts is the limit on a batch.
const MaxHosts = 50_000

// chunk is how many hosts share a transaction. It bounds the keys in memory, and each
// one costs a few syncs.
const chunk = 1000

type options struct {
	CAPath string `json:"ca_path" required:"true" path:"true" doc:"The CA directory: one that M(certwright.kube.cluster_ca) made, or any folder with C(ca.crt) and C(ca.key). If it has OpenSSL's C(index.txt), C(serial) and C(certs/), those are kept true."`
	host
	Hosts      []host `json:"hosts" doc:"A batch, in place of I(name). What an entry leaves unset comes from the options beside I(hosts), where I(dest) is the folder that holds each host's own."`
	Passphrase string `json:"passphrase" secret:"true" doc:"Opens an encrypted CA key."`
	ansible.Recorded
}

type host struct {
	Name     string   `json:"name" doc:"The certificates' common name. If it is a host name or an address, server and peer certificates are valid for it."`
	SANs     any      `json:"sans" doc:"Further host names and addresses of server and peer certificates: a list, or a string with commas."`
	Profiles []string `json:"profiles" choices:"server,peer,client" doc:"The certificates to keep. Unset, C(server) and C(peer), which both have server and client usage."`
	Prefix   *string  `json:"prefix" doc:"Starts the name of every file."`
	Dest     string   `json:"dest" path:"true" doc:"The host's folder on the CA host. Unset, C(<ca_path>/hosts/<name>)."`
	layout.Terms
}

type result struct {
	ansible.Result
	Tarball  string                 `json:"tarball,omitempty" doc:"The tarball's path on the CA host, C(<dest>.tgz)."`
	Checksum string                 `json:"checksum,omitempty" doc:"Its SHA-256. In check mode it is absent if the tarball would change."`
	Certs    map[string]certificate `json:"certs,omitzero" doc:"The certificates, by profile."`
	Hosts    map[string]hostResult  `json:"hosts,omitzero" opaque:"true" doc:"For a batch, each host's C(tarball), C(checksum), C(certs) and C(changed), by name."`
}

type hostResult struct {
	Changed  bool                   `json:"changed"`
	Tarball  string                 `json:"tarball"`
	Checksum string                 `json:"checksum,omitempty"`
	Certs    map[string]certificate `json:"certs"`
}

type certificate struct {
	Cert        string   `json:"cert" doc:"The certificate's path."`
	Key         string   `json:"key" doc:"Its key's path."`
	Subject     string   `json:"subject,omitempty" doc:"Its subject."`
	Names       []string `json:"names,omitempty" doc:"Its host names and addresses."`
	Serial      string   `json:"serial,omitempty" doc:"Its serial number, in hexadecimal."`
	Fingerprint string   `json:"fingerprint,omitempty" doc:"Its SHA-256."`
	NotAfter    string   `json:"not_after,omitempty" doc:"Its end, as in RFC 3339."`
}

func run(c *ansible.Context, o *options) (*result, error) {
	switch {
	case (o.Name == "") == (o.Hosts == nil):
		return nil, errors.New("etcd_cert needs either name, for one host, or hosts, for a batch")
	case len(o.Hosts) > MaxHosts:
		return nil, fmt.Errorf("hosts has %d entries, and the limit is %d; split the batch", len(o.Hosts), MaxHosts)
	}
	is, err := sign.Open(o.CAPath, store.Options{Passphrase: o.Passphrase, ReadOnly: c.Check, Now: c.Now, Origin: c.Origin})
	if err != nil {
		return nil, err
	}
	defer is.Close()
	kits, err := o.kits(is)
	if err != nil {
		return nil, err
	}
	for _, warning := range is.Warnings {
		c.Warn("%s", warning)
	}

	r := &result{Hosts: map[string]hostResult{}}
	for part := range slices.Chunk(kits, chunk) {
		if err := r.serve(c, is, part); err != nil {
			return r, err
		}
	}
	if o.Hosts == nil {
		one := r.Hosts[kits[0].Host]
		r.Tarball, r.Checksum, r.Certs, r.Hosts = one.Tarball, one.Checksum, one.Certs, nil
	}
	return r, nil
}

// serve makes some hosts' kits right, on all cores.
func (r *result) serve(c *ansible.Context, is *sign.Issuer, kits []*folder.Folder) error {
	outcomes := make([]*folder.Outcome, len(kits))
	workers, ctx := errgroup.WithContext(c)
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, kit := range kits {
		workers.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				outcomes[i], err = kit.Prepare(is, c.Diff)
			}
			return forHost(kit.Host, err)
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	if err := folder.Commit(is, outcomes...); err != nil {
		return err
	}
	for i, o := range outcomes {
		for _, warning := range slices.Concat(o.Warnings, o.Notices) {
			c.Warn("%s", warning)
		}
		r.Changes = append(r.Changes, o.Changes...)
		kit := kits[i]
		h := hostResult{Changed: len(o.Changes) > 0, Tarball: kit.Tarball(), Checksum: o.Checksum, Certs: map[string]certificate{}}
		for _, pair := range kit.Pairs {
			h.Certs[strings.TrimPrefix(pair.Name, strings.TrimSuffix(kit.CAFile, "ca.crt"))] = describe(kit, pair.Name, o.Certs[pair.Name])
		}
		r.Hosts[kit.Host] = h
	}
	return nil
}

func describe(kit *folder.Folder, profile string, cert *x509.Certificate) certificate {
	d := certificate{Cert: kit.Path(profile + ".crt"), Key: kit.Path(profile + ".key")}
	if cert != nil {
		d.Subject, d.Names, d.NotAfter = cert.Subject.String(), pki.NamesOf(cert), cert.NotAfter.UTC().Format(time.RFC3339)
		d.Serial, d.Fingerprint = pki.Serial(cert), pki.Fingerprint(cert)
	}
	return d
}

func forHost(name string, err error) error {
	if err != nil {
		return fmt.Errorf("host %.300q: %w", name, err)
	}
	return nil
}
