// Package login keeps one user's kubeconfig right. The user's key is made where the
// kubeconfig is and never leaves; the CA sees a Request and gives an Answer, in the
// same process (the module kubeconfig) or on another host (the playbook user_kubeconfig).
//
// It never drops other credentials than the user's own for this cluster: a merge goes
// around them where it can, and otherwise a copy is kept.
package login

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/certwright/certwright/internal/ca/hostkit"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// An Identity is whom the API server takes the user for.
type Identity struct {
	User   string   `json:"user" doc:"The user's name in Kubernetes: the certificate's common name."`
	Groups []string `json:"groups" doc:"The user's groups in Kubernetes: the certificate's organizations."`
}

// A Request asks the CA about a user's certificate. It holds no secret.
type Request struct {
	Identity
	sign.Terms
	Usual string `json:"default_valid_for" doc:"The lifetime of a new certificate if I(valid_for) is unset. Unlike that, it never replaces a longer one."`
	Have  Have   `json:"have" opaque:"true" doc:"The public side of the certificate and the key that the user has."`
	CSR   string `json:"csr" doc:"A certificate request, of which only the key is used. Without one, nothing is signed."`
	Dest  string `json:"dest" doc:"Where the certificate goes, for the ledger."`
}

// Have is the public side of a pair. What does not exist is nil.
type Have struct {
	Cert *plan.File `json:"cert,omitempty"`
	Key  *plan.File `json:"key,omitempty"`
}

// An Answer is the CA's. It holds no secret.
type Answer struct {
	Reason  change.Reason `json:"reason,omitempty" doc:"Why a new certificate is needed, if it is."`
	NewKey  pki.KeyType   `json:"new_key,omitempty" doc:"The type of key to make for it. Absent, the old key stays."`
	Profile string        `json:"profile,omitempty" doc:"What it would say."`
	Cert    string        `json:"cert,omitempty" doc:"The certificate that the user should have, with its chain."`
	Trust   string        `json:"trust,omitempty" doc:"The CA of the API server's certificate."`
	Cluster string        `json:"cluster,omitempty" doc:"The cluster's name, if the CA directory has one."`
	Known   bool          `json:"known,omitempty" doc:"Whether the certificate in I(have) is one that this CA directory gave this user."`
	Notes   []string      `json:"notes,omitempty" doc:"Warnings about the certificate."`
}

func (id Identity) validate() error {
	for _, name := range append([]string{id.User}, id.Groups...) {
		if strings.TrimSpace(name) == "" || len(name) > 1024 || strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name, "{{") {
			return fmt.Errorf("%.100q cannot name a user or a group; give one line of text, with templates filled in", name)
		}
	}
	if len(id.Groups) > pki.MaxNames {
		return fmt.Errorf("%d groups are more than the limit of %d", len(id.Groups), pki.MaxNames)
	}
	return nil
}

// forKubernetes refuses etcd's CA, whose every client certificate can read and write all of etcd.
// Of a folder that another tool made, only the CA's name tells what it is for.
func forKubernetes(is *sign.Issuer, ca *store.CA) error {
	if ca == nil || is.Layout.Kubernetes {
		return nil
	}
	name := strings.ToLower(ca.Cert.Subject.CommonName)
	if name == "kubernetes" || !strings.Contains(name, "etcd") && is.State.Layout == "" {
		return nil
	}
	var layouts []string
	for _, l := range layout.All() {
		if l.Kubernetes {
			layouts = append(layouts, l.Name)
		}
	}
	return fmt.Errorf("%s holds etcd's CA, %q, whose certificates can read and write all of etcd; give a CA directory that has a CA for Kubernetes, "+
		"as cluster_ca makes or imports one with any of the layouts %s", is.Path, ca.Cert.Subject.CommonName, strings.Join(layouts, ", "))
}

// Respond is the CA's side. What it signs is in the ledger before it returns.
func Respond(is *sign.Issuer, r Request) (*Answer, error) {
	r.Groups = slices.DeleteFunc(slices.Clone(r.Groups), func(group string) bool { return group == "" })
	if err := r.validate(); err != nil {
		return nil, err
	}
	want, err := r.Cert(is.Layout)
	if err != nil {
		return nil, err
	}
	if usual, err := pki.ParseDuration(r.Usual); err != nil {
		return nil, fmt.Errorf("default_valid_for: %w", err)
	} else if usual != 0 && !want.ValidForStated {
		want.ValidFor = usual
	}
	want.CommonName, want.ExactName, want.Usage = r.User, true, pki.ClientAuth
	want.Groups = slices.Compact(slices.Sorted(slices.Values(r.Groups)))
	ca, err := is.Authority(is.Layout.Signs.APIClient)
	if err != nil {
		return nil, err
	}
	if err := forKubernetes(is, ca); err != nil {
		return nil, err
	}
	servers, err := is.Authority(is.Layout.Signs.APIServer)
	if err != nil {
		return nil, err
	}

	v := is.Judge(ca, &want, r.Have.Cert, r.Have.Key, r.Forced())
	a := &Answer{Reason: v.Reason, NewKey: v.NewKey, Profile: plan.DescribeProfile(v), Cluster: is.State.Cluster, Notes: slices.Clone(is.Warnings)}
	if v.Warning != "" {
		a.Notes = append(a.Notes, fmt.Sprintf("the certificate of %q %s", r.User, v.Warning))
	}
	if slices.Contains(r.Groups, "system:masters") {
		a.Notes = append(a.Notes, fmt.Sprintf("%q is in system:masters, which passes every authorization check and cannot be revoked except by "+
			"replacing the CA; bind a group of your own to the role cluster-admin instead", r.User))
	}
	if ca == nil || servers == nil {
		a.Reason = cmp.Or(a.Reason, change.Issuer)
		return a, nil
	}
	a.Trust = string(servers.Public.TrustFile())
	if old := r.Have.Cert.Cert(); old != nil && old.Subject.CommonName == r.User {
		if a.Known = is.Issued(old); !a.Known {
			if a.Known, err = is.Made(old); err != nil {
				return nil, err
			}
		}
	}
	if v.Reason == "" {
		a.Cert = string(ca.Public.LeafFile(r.Have.Cert.Cert()))
		return a, nil
	}
	if err := ca.Allows(v.Profile); err != nil || r.CSR == "" {
		return a, err
	}
	csr, err := pki.ParseCSR([]byte(r.CSR))
	if err != nil {
		return nil, fmt.Errorf("cannot use csr: %w", err)
	}
	if err := is.Admits(csr.PublicKey); err != nil {
		return nil, fmt.Errorf("cannot use csr: %w; make a new key, and a request for that", err)
	}
	if is.Check {
		return a, nil
	}
	cert, err := is.SignUser(ca, v.Profile, csr.PublicKey, r.User, r.Dest)
	if err != nil {
		return nil, err
	}
	a.Cert = string(ca.Public.LeafFile(cert))
	return a, is.Commit()
}

// Issue is the user's side: it has ask judge the certificate that the file holds, gets
// a new one if need be, and writes the file.
func (f File) Issue(r Request, ask func(Request) (*Answer, error)) (*Outcome, error) {
	f.User = r.User
	if err := f.normalize(); err != nil {
		return nil, err
	}
	release, err := f.lock()
	if err != nil {
		return nil, err
	}
	defer release()
	r.Dest = f.Dest
	// The first answer brings the names under which a merged file holds the user.
	a, err := ask(r)
	if err != nil {
		return nil, err
	}
	f.name(a.Cluster)
	old, err := f.survey([]byte(a.Trust))
	if err != nil {
		return nil, err
	}
	if r.Have = old.have; r.Have != (Have{}) {
		if a, err = ask(r); err != nil {
			return nil, err
		}
	}

	c := credentials{ca: []byte(a.Trust), key: old.key, reason: a.Reason, profile: a.Profile, known: func(cert *x509.Certificate) bool {
		return a.Known && cert.Equal(old.have.Cert.Cert())
	}}
	if a.Reason != "" && !f.Check {
		// Nothing is signed for a file that cannot be written.
		if _, err := f.plan(c); err != nil {
			return nil, err
		}
		key, data, err := hostkit.KeyFor(a.NewKey, old.key)
		if err != nil {
			return nil, err
		}
		csr, err := pki.NewCSR(key, r.User, "")
		if err != nil {
			return nil, err
		}
		r.CSR, c.key = string(csr), data
		if a, err = ask(r); err != nil {
			return nil, err
		}
		if certs, err := pki.ParseCerts([]byte(a.Cert)); err != nil || !pki.SameKey(certs[0].PublicKey, key.Public()) {
			return nil, errors.New("the CA gave no certificate for the new key; run again")
		}
	}
	c.ca, c.cert, c.newKey = []byte(a.Trust), []byte(a.Cert), a.NewKey != ""
	o, err := f.write(c)
	if err != nil {
		return nil, err
	}
	o.Warnings = append(a.Notes, o.Warnings...)
	return o, nil
}
