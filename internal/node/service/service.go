// Package service is the host's side of a renewal or rotation: it says how the host's
// services are, restarts them, and sees that they have loaded their files. It never
// decides whether the cluster can spare them; the controller does.
package service

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/sys/disk"
)

// machine is one host while it answers a message.
type machine struct {
	*wire.Context
	*files.Session
	out *wire.Effects
	// limit names the variable that Timeout is from.
	limit string
	now   func() time.Time
}

func (m *machine) warn(format string, args ...any) {
	m.out.Warnings = append(m.out.Warnings, fmt.Sprintf(format, args...))
}

// probeClient returns the run's client from the named CA's successor, if there is one.
func (m *machine) probeClient(ca string) []tls.Certificate {
	key, _ := x509.ParsePKCS8PrivateKey(m.Expect.ProbeKey)
	signer, ok := key.(crypto.Signer)
	if !ok || m.Expect.Probes[ca] == nil {
		return nil
	}
	return []tls.Certificate{{Certificate: [][]byte{m.Expect.Probes[ca]}, PrivateKey: signer}}
}

// rewriteFile gives a file that is not the layout's new content, with the mode and owner that it has.
func (m *machine) rewriteFile(path string, data []byte) error {
	_, info, err := disk.Read(path, pki.MaxFileSize)
	if err == nil {
		err = disk.WriteFile(disk.File{Path: path, Data: data, Mode: info.Mode().Perm(), Owner: disk.Keep(path)})
	}
	if err == nil {
		m.changed(path)
	}
	return err
}

// changed records that a file, or an object of the cluster, has new content.
func (m *machine) changed(what string) {
	m.out.Changes = append(m.out.Changes, change.Change{Path: what, Action: change.Replace, Reason: change.Content})
}
