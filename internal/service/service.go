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

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/host"
	"github.com/certwright/certwright/internal/pki"
)

// Settings are what the inventory says about a host's services.
type Settings struct {
	RestartCommand string        `json:"restart_command,omitempty"`
	HealthCommand  string        `json:"health_command,omitempty"`
	Timeout        time.Duration `json:"timeout,omitempty"`
}

// Expect is what a rotation's phase asks of a running service, besides serving its leaf.
type Expect struct {
	// CAs are being replaced: a listener that takes their clients must take just those that the view does.
	CAs []string `json:"cas,omitempty"`
	// Renewed is set if they have only been given a new end, so that the view's files are their last.
	Renewed bool `json:"renewed,omitempty"`
	// Probes are client certificates from the new CAs, in DER, and ProbeKey their key.
	Probes   map[string][]byte `json:"probes,omitempty"`
	ProbeKey []byte            `json:"probe_key,omitempty"`
	// TokenKeys asks an API server which keys it verifies tokens with.
	TokenKeys bool `json:"token_keys,omitempty"`
}

// machine is one host while it answers a message.
type machine struct {
	*Context
	*host.Session
	out *Effects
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
