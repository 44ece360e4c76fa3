// Package ca lists the messages that the CA host answers. The packages below it do the work.
package ca

import (
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/ca/deployed"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
)

// Handlers has a row for each message.
var Handlers = []wire.Handler{
	wire.Handle(authority.Note),
	wire.Handle(authority.Describe),
	wire.Handle(authority.Sign),
	wire.Handle(authority.Take),
	wire.Handle(authority.RevokeIn),
	wire.Handle(authority.LedgerPage),
	wire.Handle(func(_ wire.Call, m *wire.VerifyLedger) (*cadir.Verdict, error) { return authority.VerifyLedger(m) }),
	wire.Handle(backup.Save),
	wire.Handle(backup.Download),
	wire.Handle(backup.Upload),
	wire.Handle(backup.Receive),
	wire.Handle(deployed.Offer),
	wire.Handle(deployed.Ship),
	wire.Handle(deployed.Record),
	wire.Handle(SignUser),
}

// SignUser answers a question about a Kubernetes user's certificate.
func SignUser(c wire.Call, m *wire.UserCert) (*wire.UserAnswer, error) {
	path, err := authority.Dir(&m.CA)
	if err != nil {
		return nil, err
	}
	is, err := sign.Open(path, store.Options{Cluster: m.CA.Cluster, Passphrase: m.CA.Passphrase, Login: m.CA.Login, ReadOnly: c.Check, Now: c.Now, Origin: m.CA.Origin})
	if err != nil {
		return nil, err
	}
	defer is.Close()
	return is.User(m)
}
