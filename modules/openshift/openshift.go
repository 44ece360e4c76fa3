// Package openshift holds the private messages of the roles etcd_ca, etcd_server_certificates
// and etcd_client_certificates, which stand in for OpenShift 3's.
//
// As there, keys are made on the CA host and kept in generated_certs. Unlike there, they
// travel sealed to their host inside module results, so they are never in a log and
// never in a file on the controller. The package host has the hosts' side.
package openshift

import (
	"path/filepath"

	"github.com/certwright/certwright/modules/openshift/host"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/opensslca"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// caName is the name of the layout's one CA.
const caName = "ca"

// directory is OpenShift's description of its CA directory.
type directory struct {
	Dir  string `json:"dir" required:"true" path:"true"`
	Cert string `json:"cert" required:"true" path:"true"`
	Key  string `json:"key" required:"true" path:"true"`
	opensslca.Paths
	Generated  string `json:"generated_certs_dir" required:"true" path:"true"`
	ValidFor   string `json:"valid_for" required:"true"`
	Passphrase string `json:"passphrase" secret:"true"`
	wire.SignerLogin
}

// open locks the directory, as one of the layout openshift with the CA's files where
// the variables say.
func (a directory) open(c *ansible.Context) (*store.Store, error) {
	if err := host.Absolute(a.Dir, a.Cert, a.Key, a.Index, a.Serial, a.Certs, a.Generated); err != nil {
		return nil, err
	}
	usual, err := layout.Get("openshift")
	if err != nil {
		return nil, err
	}
	moved, row := *usual, *usual.CA(caName)
	// Both are absolute, so there is a way from one to the other.
	row.Cert, _ = filepath.Rel(a.Dir, a.Cert)
	row.Key, _ = filepath.Rel(a.Dir, a.Key)
	moved.CAs = []layout.CA{row}
	s, err := store.Open(a.Dir, store.Options{Passphrase: a.Passphrase, Login: a.SignerLogin, ReadOnly: c.Check, Now: c.Now, Origin: c.Origin})
	if err != nil {
		return nil, err
	}
	s.Layout = &moved
	if err := sign.OneLedger(s); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}
