// Package clusterca is the module cluster_ca.
package clusterca

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

type options struct {
	Path             string  `json:"path" required:"true" path:"true" doc:"The CA directory. It is made, private, if it is absent."`
	Layout           string  `json:"layout" doc:"Which CAs to have, and under which names. It takes what the role's variable C(pki_layout) does, such as C(kubeadm) or C(k3s). Unset, it is the directory's own, or C(etcd) for a new one."`
	ClusterName      string  `json:"cluster_name" doc:"Recorded in the directory. A call with another name fails before any write."`
	KeyType          string  `json:"key_type" choices:"ecdsa-p256,ecdsa-p384,rsa-2048,rsa-3072,rsa-4096,ed25519" doc:"For new CAs. Unset, it follows the layout. An existing CA keeps its key."`
	ValidFor         any     `json:"valid_for" doc:"The lifetime of a new or renewed CA, such as C(10y) or C(90d); a bare number is days. Ten years unless the layout differs."`
	Subject          subject `json:"subject" doc:"The subject of new CAs, in place of the layout's bare common name. A CA that exists keeps its own. Give it to the phase C(trust) of a rotation too, which makes new ones."`
	Passphrase       string  `json:"passphrase" secret:"true" doc:"Opens encrypted CA keys, and encrypts those that certwright makes or imports."`
	EncryptKeys      *bool   `json:"encrypt_keys" doc:"Whether C(passphrase) also encrypts the CA keys that the directory already has, retired ones included. Unset, it does for all but those that another tool put there."`
	OldPassphrase    string  `json:"old_passphrase" secret:"true" doc:"To change the passphrase, the one that the keys have now."`
	ImportFrom       string  `json:"import_from" path:"true" doc:"A copy of an existing C(pki_root), whose CAs and shared secrets are taken over. Nothing is made then, and nothing is replaced."`
	ParentCert       string  `json:"parent_cert" path:"true" doc:"The certificate file, with its chain, of a CA that signs the new CAs as its intermediates."`
	ParentKey        string  `json:"parent_key" path:"true" doc:"The parent's key file. It is read only to make or renew a CA, and is never copied."`
	ParentPassphrase string  `json:"parent_passphrase" secret:"true" doc:"Opens the parent's key. Unset, C(passphrase) is tried."`
	CSR              bool    `json:"csr" default:"false" doc:"Have an offline root sign the new CAs. Their keys are made here, and C(requests) is returned until C(signed_certs) answers all of them."`
	SignedCerts      string  `json:"signed_certs" doc:"The certificates that the offline root made, with its chain up to the root, in any order. PEM text, or the path of a file or a folder."`
	Renew            bool    `json:"renew" default:"false" doc:"Give each CA that has expired, or is in the last third of its life, a new end. Its key stays, so its certificates stay valid."`
	Persistent       bool    `json:"persistent" default:"false" doc:"Confirms that C(path) outlasts the AWX, execution-environment or CI job that this runs in."`
	Signer           any     `json:"signer" doc:"Where the keys of new CAs live, as one address or a map from a CA's name to one. An address is C(file), C(vault://MOUNT/NAME) for a transit key, or C(ssh-agent://SHA256:FINGERPRINT). With several CAs, a single NAME is a prefix. Unset, a CA's next key goes where its present one is, and its first in a file."`
	UseExistingKey   bool    `json:"use_existing_key" default:"false" doc:"Lets a new CA take over a transit key that exists already."`
	ParentSigner     string  `json:"parent_signer" doc:"The address of the key of C(parent_cert), in place of C(parent_key); or C(vault-pki://MOUNT), for Vault's PKI engine as the parent."`
	wire.SignerLogin
	memberOptions
	ansible.Recorded
}

type ca struct {
	Cert        string `json:"cert" doc:"The certificate, in PEM."`
	Path        string `json:"path" doc:"Its file."`
	Subject     string `json:"subject" doc:"Its subject."`
	Fingerprint string `json:"fingerprint" doc:"Its SHA-256, in lower-case hex."`
	Signer      string `json:"signer" doc:"Where its key is: C(file), or an address."`
	NotAfter    string `json:"not_after" doc:"When it expires, in RFC 3339."`
}

type request struct {
	CSR  string `json:"csr" doc:"The certificate request, in PEM."`
	Path string `json:"path" doc:"Its file."`
}

type result struct {
	ansible.Result
	Requests map[string]request `json:"requests" doc:"Each CA that waits for the offline root, by its name in the layout."`
	CAs      map[string]ca      `json:"cas" doc:"Each CA by its name in the layout. In check mode, a CA that would be made is a throwaway sample."`
	memberResult
}

// Module makes a layout's CAs.
var Module = ansible.New("cluster_ca", ansible.Doc{
	Short: "Make or import the CAs of an etcd or Kubernetes cluster",
	Description: `Keeps the CAs of one cluster as plain PEM files in a directory on the CA host.

A CA is made only if the directory shows no sign of ever having had it, and is never replaced. A damaged or half-missing CA is an error. Give I(members), so that none is made while a host of the cluster still has an earlier one.

` + rotationDoc + `

Calls on one directory wait for each other, so any number of hosts may delegate to it at once.`,
	Examples: `- name: Have an etcd CA
  certwright.kube.cluster_ca:
    path: /var/lib/certwright/ca/etcd
    members: "{{ groups['etcd'] }}"
    member_path: /etc/etcd/pki
  delegate_to: ca.example.com
  run_once: true

- name: Take over a kubeadm cluster's CAs, and encrypt their keys
  certwright.kube.cluster_ca:
    path: /var/lib/certwright/ca/prod
    layout: kubeadm
    import_from: /etc/kubernetes
    passphrase: "{{ vault_ca_passphrase }}"
` + rotationExamples,
	OwnAction: true,
}, run)

func run(ctx *ansible.Context, o *options) (*result, error) {
	validFor, err := pki.ParseDuration(o.ValidFor)
	if err != nil {
		return nil, fmt.Errorf("valid_for: %w", err)
	}
	name, err := o.Subject.name()
	if err != nil {
		return nil, err
	}
	signers, err := wire.ParseSigners(o.Signer)
	if err != nil {
		return nil, fmt.Errorf("signer: %w", err)
	}
	if o.ImportFrom != "" && o.ParentCert+o.ParentSigner != "" && !o.Renew {
		return nil, errors.New("import_from takes CAs as they are, and parent_cert is for new ones; give one of the two")
	}
	s, err := store.Open(o.Path, store.Options{Layout: o.Layout, Cluster: o.ClusterName, Passphrase: o.Passphrase, OldPassphrase: o.OldPassphrase, Login: o.SignerLogin, ReadOnly: ctx.Check, Now: ctx.Now, Origin: ctx.Origin})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := sign.OneLedger(s); err != nil {
		return nil, err
	}
	how := &wire.CAOptions{
		KeyType: pki.KeyType(o.KeyType), ValidFor: validFor, Subject: name, Renew: o.Renew, Persistent: o.Persistent,
		Request: o.CSR, SignedCerts: o.SignedCerts, EncryptKeys: o.EncryptKeys,
		Signers: signers, UseExistingKey: o.UseExistingKey, ParentSigner: o.ParentSigner,
		ParentCert: o.ParentCert, ParentKey: o.ParentKey, ParentPassphrase: cmp.Or(o.ParentPassphrase, o.Passphrase),
	}
	r := &result{CAs: map[string]ca{}, Requests: map[string]request{}}
	if r.Question, err = o.ask(s); err != nil {
		return r, err
	}
	if o.Rotation != "" {
		r.WaitingFor, err = o.rotate(ctx, s, how)
	}
	if err == nil {
		err = update(s, o, how)
	}
	if waiting, ok := errors.AsType[*authority.Waiting](err); ok {
		s.Warn("%v", waiting)
		err = s.Commit()
	}
	if err != nil {
		return nil, err
	}
	r.Changes, r.Rotation = s.Changes, string(authority.PhaseOf(s))
	for _, row := range s.Layout.CAs {
		if csr, err := s.Read(authority.RequestFile(&row)); err == nil {
			r.Requests[row.Name] = request{CSR: string(csr), Path: s.Abs(authority.RequestFile(&row))}
		}
		if have, _ := s.CAs.Get(row.Name); have != nil { // update has read each.
			if end := have.NotAfter(); s.Now.Before(end) && end.Sub(s.Now) < end.Sub(have.Cert.NotBefore)/3 {
				s.Warn("%s is in the last third of its life: it expires on %s, and all its certificates with it; set renew: true, which keeps them valid",
					s.Abs(row.Cert), end.UTC().Format(time.DateOnly))
			}
			r.CAs[row.Name] = ca{
				Cert: string(pki.EncodeCerts(have.Cert)), Path: s.Abs(row.Cert), Subject: have.Cert.Subject.String(),
				Signer: cmp.Or(have.Public.KeyAt, keys.InFile), Fingerprint: pki.Fingerprint(have.Cert), NotAfter: have.Cert.NotAfter.UTC().Format(time.RFC3339),
			}
		}
	}
	ctx.WarnAll(s.Warnings)
	return r, nil
}

func update(s *store.Store, o *options, how *wire.CAOptions) error {
	var err error
	if o.ImportFrom != "" {
		err = authority.Import(s, o.ImportFrom, o.Passphrase)
	} else {
		var names []string
		for _, row := range s.Layout.CAs {
			names = append(names, row.Name)
		}
		err = authority.MakeCAs(s, how, names)
	}
	if err != nil {
		return err
	}
	if err := authority.MaintainCAs(s, how); err != nil {
		return err
	}
	// An expired CA must get in before it can be renewed or rotated.
	if err := authority.CheckDates(s); err != nil && o.ImportFrom != "" {
		s.Warn("%v", err)
	} else if err != nil {
		return err
	}
	return s.Commit()
}
