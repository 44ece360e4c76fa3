// Package historytest takes clusters through whole histories, and checks after each step what must always hold.
package historytest

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

type vars = sitetest.Vars

func must[T any](v T, err error) T { return moduletest.Must(v, err) }

// A shape is what the model knows of a layout.
type shape struct {
	group string
	// leaves has a certificate for each file of CAs, and lists are the other files that accept keys.
	leaves map[string]string
	lists  []string
	// etcd is the folder of etcd's files.
	etcd     string
	subjects []cadir.Subject
}

var shapes = map[string]shape{
	"etcd": {group: "etcd", leaves: map[string]string{"ca.crt": "peer.crt"}, subjects: []cadir.Subject{cadir.CAs}},
	"kubeadm": {
		group: "control_plane", leaves: map[string]string{"pki/ca.crt": "pki/apiserver.crt", "pki/etcd/ca.crt": "pki/etcd/peer.crt"},
		lists: []string{"pki/sa.pub", "pki/encryption-config.yaml"}, etcd: "pki/etcd/",
		subjects: []cadir.Subject{cadir.CAs, cadir.ServiceAccount, cadir.Encryption},
	},
}

// A world is a cluster where nothing runs, with what the model remembers of it. The model reads only the files.
type world struct {
	*sitetest.Cluster
	shape
	t *testing.T
	// lagging is the host that was rolled back and has not been served since, if any.
	lagging string
	// accepts holds the keys that each host accepted at the last check, and pairs the key of its peer certificate.
	accepts map[string][]string
	pairs   map[string]string
	// dropped keys were accepted once and then by no host. published serials have been in a host's list.
	dropped, published map[string]bool
	// serials maps each key that a peer certificate has had to its serials.
	serials map[string][]string
	// secrets are all CA keys and shared keys on any disk.
	secrets []string
}

func newWorld(t *testing.T, layout string) *world {
	s := shapes[layout]
	w := &world{
		Cluster: sitetest.New(t, t.TempDir(), layout, s.group+":alder,birch"), shape: s, t: t,
		accepts: map[string][]string{}, pairs: map[string]string{}, dropped: map[string]bool{}, published: map[string]bool{}, serials: map[string][]string{},
	}
	maps.Copy(w.Vars, vars{
		"pki_key_type": "ecdsa-p256", "pki_ca_key_type": "ecdsa-p256", "pki_endpoints": []string{},
		"pki_restart_command": "true", "pki_health_command": "true", "pki_accept_downtime": true,
	})
	if len(s.lists) > 0 {
		port := closedPort(t)
		maps.Copy(w.Vars, vars{"pki_encrypt_secrets": true, "pki_token_overlap": "1s", "pki_api_port": port, "pki_api_endpoint": fmt.Sprint("127.0.0.1:", port)})
	}
	w.Site()
	w.check(true)
	return w
}

// clone returns a world that shares the files, but has a memory of its own.
func (w *world) clone() *world {
	c := *w
	c.accepts, c.pairs, c.dropped, c.published, c.serials = maps.Clone(w.accepts), maps.Clone(w.pairs), maps.Clone(w.dropped), maps.Clone(w.published), maps.Clone(w.serials)
	return &c
}

// closedPort returns a port that the test holds, and that refuses connections.
func closedPort(t *testing.T) int {
	fd := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(0, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	return must(syscall.Getsockname(fd)).(*syscall.SockaddrInet4).Port
}

func (w *world) hosts() []string { return w.Groups[w.group] }

func (w *world) certs(host, file string) []*x509.Certificate {
	return must(pki.ParseCerts(w.Read(host, file)))
}

// try runs an operation with extra variables.
func (w *world) try(op site.Operation, extra vars, limit ...string) error {
	saved := maps.Clone(w.Vars)
	maps.Copy(w.Vars, extra)
	job := w.Job(limit...)
	w.Vars = saved
	_, err := sitetest.Try(op, job)
	return err
}

// attempt runs site, which must succeed or leave everything as it was.
func (w *world) attempt(extra vars) error {
	w.t.Helper()
	before := w.Snapshot()
	err := w.try(site.Site, extra)
	if touched := w.Differences(before); err != nil && len(touched) > 0 && len(w.Down) == 0 {
		w.t.Fatalf("site failed (%v) but touched %q", err, touched)
	}
	return err
}

func (w *world) rotation(subject cadir.Subject) *cadir.Rotation {
	var state cadir.State
	must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(w.CADir, cadir.StateFile))), &state))
	return state.Rotations[subject]
}

// turn begins or resumes a rotation. A key's last phase waits for time or for an API server, so the test opens it.
func (w *world) turn(subject cadir.Subject, extra vars) error {
	if subject == cadir.CAs {
		return w.try(rotate.CAs, extra)
	}
	extra = maps.Clone(extra)
	extra["pki_rotate_secrets"] = subject
	err := w.try(rotate.Secrets, extra)
	rot := w.rotation(subject)
	if pause := extra["pki_rotation_pause_after"]; rot == nil || rot.Phase != cadir.Switch || rot.Settled.IsZero() || (pause != nil && pause != "") || w.attempt(nil) != nil {
		return err
	}
	step := wire.Step{CASettings: wire.CASettings{Path: w.CADir, RunKey: bundle.NewKey()}, Subject: subject, From: cadir.Switch, Lease: cadir.Lease{ID: "test"}}
	for _, step.Action = range []wire.Action{wire.Advance, wire.LetGo} {
		must(authority.Take(wire.Call{Now: time.Now()}, &step))
	}
	return w.try(rotate.Secrets, extra)
}

func (w *world) until(subject cadir.Subject, pause cadir.Phase) error {
	return w.turn(subject, vars{"pki_rotation_pause_after": map[cadir.Phase]string{cadir.Trust: "trust", cadir.Switch: "switch"}[pause]})
}

func (w *world) backUp() *backup.Snapshot { return must(backup.Take(w.CADir, time.Now())) }

// restore loses the CA directory, and puts a backup in its place.
func (w *world) restore(s *backup.Snapshot) {
	must(0, os.RemoveAll(w.CADir))
	must(s.Restore(w.CADir, false, time.Now(), cadir.Origin{}))
	w.secrets = nil
}

func (w *world) revoke(host string) error {
	s := must(store.Open(w.CADir, store.Options{Now: time.Now()}))
	defer s.Close()
	if _, err := authority.Revoke(s, wire.Selection{Certs: w.certs(host, w.etcd+"peer.crt")[:1]}); err != nil {
		return err
	}
	return s.Commit()
}

// listed returns the serials in a host's revocation list.
func (w *world) listed(host string) (serials []string) {
	if der, err := os.ReadFile(w.Path(host, w.etcd+"ca.crl")); err == nil {
		for _, e := range must(x509.ParseRevocationList(der)).RevokedCertificateEntries {
			serials = append(serials, e.SerialNumber.Text(16))
		}
	}
	return serials
}

var encryptionKey = regexp.MustCompile(`"secret": ?"([^"]+)"`)

// keysIn names the keys in a file of certificates, of keys, or of encryption providers.
func keysIn(data []byte) (ids []string) {
	for _, match := range encryptionKey.FindAllSubmatch(data, -1) {
		ids = append(ids, string(match[1]))
	}
	if bytes.Contains(data, []byte("-----BEGIN")) {
		for _, key := range must(pki.ParsePublicKeys(data)) {
			ids = append(ids, pki.KeyID(key))
		}
	}
	return ids
}

// check fails unless the hosts trust each other, no key is lost, and nothing has come back that was dropped or revoked.
// With drops, a key that every host has just given up counts as dropped.
func (w *world) check(drops bool) {
	w.t.Helper()
	current := slices.DeleteFunc(slices.Clone(w.hosts()), func(host string) bool { return host == w.lagging })
	var before, after []string
	for _, host := range w.hosts() {
		var accepts []string
		for _, file := range slices.Concat(slices.Collect(maps.Keys(w.leaves)), w.lists) {
			accepts = append(accepts, keysIn(w.Read(host, file))...)
		}
		peer := w.certs(host, w.etcd+"peer.crt")[0]
		key := pki.KeyID(peer.PublicKey)
		if w.serials[key] = append(w.serials[key], pki.Serial(peer)); host != w.lagging {
			if slices.ContainsFunc(accepts, func(k string) bool { return w.dropped[k] && !slices.Contains(w.accepts[host], k) }) {
				w.t.Fatalf("%s accepts a dropped key again", host)
			}
			if w.pairs[host] != pki.Serial(peer) && slices.ContainsFunc(w.serials[key], func(serial string) bool { return w.published[serial] }) {
				w.t.Fatalf("%s has got a certificate for a revoked key", host)
			}
			w.trusted(host, current)
			before, after = append(before, w.accepts[host]...), append(after, accepts...)
		}
		w.accepts[host], w.pairs[host] = accepts, pki.Serial(peer)
	}
	for _, key := range before {
		w.dropped[key] = w.dropped[key] || drops && !slices.Contains(after, key)
	}
	for _, host := range current {
		for _, serial := range w.listed(host) {
			w.published[serial] = true
		}
	}
	w.keepsSecrets()
}

// trusted fails unless the others accept the host's certificates, tokens and Secrets.
func (w *world) trusted(host string, others []string) {
	w.t.Helper()
	for _, other := range others {
		for trust, leaf := range w.leaves {
			options := x509.VerifyOptions{Roots: x509.NewCertPool()}
			options.Roots.AppendCertsFromPEM(w.Read(other, trust))
			options.Intermediates = x509.NewCertPool()
			options.Intermediates.AppendCertsFromPEM(w.Read(host, leaf))
			if _, err := w.certs(host, leaf)[0].Verify(options); err != nil {
				w.t.Fatalf("%s does not accept the %s of %s: %v", other, leaf, host, err)
			}
		}
		for _, list := range w.lists {
			if used := keysIn(w.Read(host, strings.Replace(list, ".pub", ".key", 1)))[0]; !slices.Contains(keysIn(w.Read(other, list)), used) {
				w.t.Fatalf("the %s of %s lacks the key that %s uses", list, other, host)
			}
		}
	}
}

func (w *world) keepsSecrets() {
	w.t.Helper()
	var now []string
	must(0, filepath.WalkDir(w.Dir, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "ca.key") || strings.HasSuffix(path, "sa.key") || strings.HasSuffix(path, "encryption-config.yaml") {
			now = append(now, keysIn(must(os.ReadFile(path)))...)
		}
		return err
	}))
	if slices.ContainsFunc(w.secrets, func(key string) bool { return !slices.Contains(now, key) }) {
		w.t.Fatal("a CA key or a shared key is on no disk any more")
	}
	w.secrets = now
}

// clean fails if a host still accepts a dropped key or holds a revoked certificate, or its list has lost an entry.
func (w *world) clean() {
	w.t.Helper()
	for _, host := range w.hosts() {
		for _, file := range slices.Concat(slices.Collect(maps.Keys(w.leaves)), w.lists) {
			if slices.ContainsFunc(keysIn(w.Read(host, file)), func(key string) bool { return w.dropped[key] }) {
				w.t.Fatalf("the %s of %s has a dropped key", file, host)
			}
		}
		for serial := range w.published {
			if !slices.Contains(w.listed(host), serial) || pki.Serial(w.certs(host, w.etcd+"peer.crt")[0]) == serial {
				w.t.Fatalf("%s has the revoked %s, or its list has lost that", host, serial)
			}
		}
	}
}
