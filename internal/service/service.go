// Package service is the host's side of a renewal or rotation: it says how the host's
// services are, restarts them, and sees that they have loaded their files. It never
// decides whether the cluster can spare them; the controller does.
package service

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/host"
	"github.com/certwright/certwright/internal/kubeapi"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/probe"
	"github.com/certwright/certwright/internal/store"
)

// Settings are what the inventory says about a host's services.
type Settings struct {
	RestartCommand string        `json:"restart_command,omitempty"`
	HealthCommand  string        `json:"health_command,omitempty"`
	Timeout        time.Duration `json:"timeout,omitempty"`
	// Endpoints is nil for the layout's listeners, and empty for none.
	Endpoints  []string `json:"endpoints"`
	KubeletDir string   `json:"kubelet_dir,omitempty"`
}

// Expect is what a rotation's phase asks of a running service, besides serving its leaf.
type Expect struct {
	// CAs are being replaced: a listener that takes their clients must take just those that the view does.
	CAs []string `json:"cas,omitempty"`
	// Probes are client certificates from the new CAs, in DER, and ProbeKey their key.
	Probes   map[string][]byte `json:"probes,omitempty"`
	ProbeKey []byte            `json:"probe_key,omitempty"`
	// TokenKeys asks an API server which keys it verifies tokens with.
	TokenKeys bool `json:"token_keys,omitempty"`
}

// An Action is one thing that a host is asked.
type Action string

// The actions. Those that only read come first.
const (
	Look    Action = "look"
	Inquire Action = "inquire"
	Scan    Action = "scan"

	Restart Action = "restart"
	// Prepare readies the host for a CA rotation.
	Prepare Action = "prepare"
	Publish Action = "publish"
	Rewrite Action = "rewrite"
	// Stage hands CAs and keys to the datastore of k3s or RKE2, and Encrypt runs a step of its key rotation.
	Stage   Action = "stage"
	Encrypt Action = "encrypt"
)

// A Request is an Action with what it needs.
type Request struct {
	Action Action      `json:"action"`
	Host   layout.Host `json:"host"`
	View   *plan.View  `json:"view"`
	Settings
	Expect Expect `json:"expect"`
	// Visible are the services whose default listeners other hosts have, so that this one must too.
	Visible []string `json:"visible,omitempty"`

	// Services are to restart. Started were started by an earlier call, and are only waited for.
	Services []string `json:"services,omitempty"`
	Started  []string `json:"started,omitempty"`
	// StartOnly returns once etcd runs again, because it cannot be healthy before others do.
	StartOnly bool `json:"start_only,omitempty"`

	// PodsBefore and TokenKeys, where set, widen an inquiry.
	PodsBefore time.Time `json:"pods_before,omitzero"`
	TokenKeys  []string  `json:"token_keys,omitempty"`
	// Resource is to be rewritten and Prefixes scanned for, each from Cursor on.
	Resource string   `json:"resource,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"`
	Cursor   []byte   `json:"cursor,omitempty"`

	// Sealed are keys by their path under the root. Without them, Stage only returns the sealing key.
	Sealed map[string][]byte `json:"sealed,omitempty"`
	// Phase is the step of an encryption key's rotation, and Salt that of the view's secrets.
	Phase store.Phase `json:"phase,omitempty"`
	Salt  []byte      `json:"salt,omitempty"`
	// SealTo is the key to which the step's outcome is sealed.
	SealTo []byte `json:"seal_to,omitempty"`
}

// An Answer has the fields that its Action fills. It is safe to log.
type Answer struct {
	Status   *Status         `json:"status,omitempty"`
	Changes  []change.Change `json:"changes,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	// Restarted are the services that were restarted, and Pending those that still must be.
	Restarted []string `json:"restarted,omitempty"`
	Pending   []string `json:"pending,omitempty"`
	// Absent means that no server listens where one would be asked.
	Absent bool `json:"absent,omitempty"`

	Nodes  []kubeapi.Node `json:"nodes,omitempty"`
	Pods   map[string]int `json:"pods,omitempty"`
	Tokens []string       `json:"tokens,omitempty"`
	Count  int            `json:"count,omitempty"`
	Found  []string       `json:"found,omitempty"`
	Cursor []byte         `json:"cursor,omitempty"`

	SealingKey []byte            `json:"sealing_key,omitempty"`
	Sealed     map[string][]byte `json:"sealed,omitempty"`
}

// machine is one host while it answers a request.
type machine struct {
	*Request
	*host.Session
	out *Answer
}

// Do answers a request. With an error it may also return what it had done by then.
func Do(ctx context.Context, r *Request, check bool) (*Answer, error) {
	reads := r.Action == Look || r.Action == Inquire || r.Action == Scan
	if check && !reads {
		return &Answer{}, nil
	}
	session, err := host.Open(r.Host, r.View, reads)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	m := &machine{r, session, &Answer{}}
	do, ok := map[Action]func(context.Context) error{
		Look: m.look, Inquire: m.inquire, Scan: m.scan,
		Restart: m.restart, Prepare: m.prepare, Publish: m.publish, Rewrite: m.rewrite, Stage: m.stage, Encrypt: m.encrypt,
	}[r.Action]
	if !ok {
		return nil, fmt.Errorf("%q is not an action", r.Action)
	}
	err = do(ctx)
	m.out.Pending = session.Pending()
	return m.out, err
}

func (m *machine) warn(format string, args ...any) {
	m.out.Warnings = append(m.out.Warnings, fmt.Sprintf(format, args...))
}

// read returns a file's content, or nil. What is wrong with the layout's files is the survey's to say.
func read(path string) []byte {
	data, _, _ := disk.Read(path, pki.MaxFileSize)
	return data
}

func readCerts(path string) plan.Certs {
	certs, _ := pki.ParseCerts(read(path))
	return certs
}

// pair returns the certificate and key as a client, or nothing if they do not belong together.
func pair(certFile, keyFile []byte) []tls.Certificate {
	certs, _ := pki.ParseCerts(certFile)
	key, err := pki.ParseKey(keyFile, "")
	if err != nil || len(certs) == 0 || !pki.SameKey(key.Public(), certs[0].PublicKey) {
		return nil
	}
	return []tls.Certificate{probe.Pair(certs, key)}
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
		m.out.Changes = append(m.out.Changes, change.Change{Path: path, Action: change.Replace, Reason: change.Content})
	}
	return err
}
