// Package certrequest is the module certificate_request. It never returns a key, and never replaces one.
package certrequest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/replace"
)

// Module is certificate_request.
var Module = ansible.New("certificate_request", ansible.Doc{
	Short: "Make a key on a host, and return a certificate request for it",
	Description: `Runs on the host that will use the key, so that the key never leaves it. Give C(csr) to M(certwright.kube.certificate), and that module's tarball to M(certwright.kube.cert_deploy). The key must lie where the certificate will, under the same name: C(server.key) for C(server.crt).

A key that exists is never replaced here, since its certificate may be in use. With I(force) or another I(key_type), the new key waits beside it as C(<key>.new), and the request is for the new one. M(certwright.kube.cert_deploy) then switches the key and the certificate together.

The request holds only the public key. The subject and the names are options of M(certwright.kube.certificate).`,
	Examples: `- name: Have a key on this host
  certwright.kube.certificate_request:
    key: /etc/backup/pki/client.key
    owner: backup
  register: request

- name: Have the CA host certify it
  certwright.kube.certificate:
    ca_path: /var/lib/cluster-ca
    name: "{{ inventory_hostname }}"
    ca: etcd
    usage: client
    csr: "{{ request.csr }}"
  delegate_to: ca-1
  register: certs

- name: Install client.crt and ca.crt beside the key
  certwright.kube.cert_deploy:
    src: "{{ certs.tarball }}"
    ca_host: ca-1
    dest: /etc/backup/pki
    owner: backup`,
	Member: true,
}, run)

type options struct {
	Key     string `json:"key" required:"true" path:"true" doc:"The key's file. Its folder is made if it is absent."`
	KeyType string `json:"key_type" choices:"ecdsa-p256,ecdsa-p384,rsa-2048,rsa-3072,rsa-4096,ed25519" doc:"The type of the key. Unset, an existing key is kept, and a first one is C(ecdsa-p256)."`
	Force   bool   `json:"force" default:"false" doc:"Make a new key even if there is one, as is needed after a revocation."`
	install.Ownership
}

type result struct {
	ansible.Result
	CSR string `json:"csr" doc:"The certificate request, in PEM. In check mode, that for a key which would be made is a throwaway sample."`
	Key string `json:"key" doc:"The file with the request's key: I(key), or the new one beside it."`
}

func run(c *ansible.Context, o *options) (*result, error) {
	rights, err := o.Rights()
	if err != nil {
		return nil, err
	}
	if o.Key, err = filepath.Abs(o.Key); err != nil {
		return nil, err
	}
	if !c.Check {
		lock, err := rights.Lock(o.Key)
		if err != nil {
			return nil, err
		}
		defer lock.Release()
	}
	path, data, reason, err := o.choose(c.Now)
	if err != nil {
		return nil, err
	}
	key, err := pki.ParseKey(data, "")
	if err != nil {
		return nil, err
	}
	csr, err := pki.NewCSR(key, filepath.Base(o.Key), "")
	if err != nil {
		return nil, err
	}
	// Only a key that waits is ever written over, and that has no certificate on this host.
	output := replace.Output{What: "the key", Kind: replace.Pair, Ours: func(string) bool { return true }}
	if _, err := output.Check(o.Key); err != nil {
		return nil, err
	}
	job, err := install.Read(install.Want(install.Copy(path, data, rights.Private(o.Key))), nil, c.Now).Prepare(plan.Input{}, output)
	if err != nil {
		return nil, err
	}
	if written := job.Writing(path); written != nil {
		written.Reason, written.After = reason, fmt.Sprintf("key type: %s\n", pki.TypeOf(key.Public()))
	}
	if !c.Check {
		if err := job.Save(); err != nil {
			return nil, fmt.Errorf("cannot write %s: %w; remove the cause and run again", path, err)
		}
	}
	return &result{Result: ansible.Result{Changes: job.Changes}, CSR: string(csr), Key: path}, nil
}

// choose returns the file with the key that is to be certified, and why that is new if it is.
func (o *options) choose(now time.Time) (path string, data []byte, reason change.Reason, err error) {
	next := o.Key + ".new"
	found := install.Read(install.Want(layout.Item{Kind: layout.BareKey, Path: o.Key}, layout.Item{Kind: layout.BareKey, Path: next}), nil, now)
	fits := func(f *plan.File) bool {
		return f != nil && f.KeyID != "" && !f.KeyType.Weak() && (o.KeyType == "" || string(f.KeyType) == o.KeyType)
	}
	keyType := pki.ECDSAP256
	switch old := found.Files[o.Key]; {
	case fits(found.Files[next]):
		return next, found.Data[next], "", nil
	case old == nil:
		path, reason = o.Key, change.Missing
	case old.Denied != "" || old.KeyID == "" && !o.Force:
		return "", nil, "", fmt.Errorf("cannot use %s: %s; repair it, or set force: true to have it replaced with the next certificate", o.Key, cmp.Or(old.Denied, old.Damage))
	case fits(old) && !o.Force:
		return o.Key, found.Data[o.Key], "", nil
	default:
		if path, reason = next, change.KeyType; o.Force {
			reason = change.Forced
		}
		if old.KeyType.Supported() {
			keyType = old.KeyType
		}
	}
	key, err := pki.GenerateKey(cmp.Or(pki.KeyType(o.KeyType), keyType))
	if err == nil {
		data, err = pki.EncodeKey(key)
	}
	return path, data, reason, err
}
