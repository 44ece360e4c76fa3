package site_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
)

// heldBack runs site up to the messages of a name, and returns the one that each host would have got.
func heldBack[T any](c *sitetest.Cluster, message string) map[string]*T {
	var mu sync.Mutex
	held := map[string]*T{}
	c.Intercept = func(host, name string, args []byte) ([]byte, error) {
		if name != message {
			return args, nil
		}
		mu.Lock()
		defer mu.Unlock()
		held[host] = new(T)
		return nil, errors.Join(json.Unmarshal(args, &wire.Request[*T]{Message: held[host]}), errors.New("held back"))
	}
	_, _ = sitetest.Try(site.Site, c.Job()) // It fails on purpose.
	c.Intercept = nil
	return held
}

func TestABadTarballInstallsNothing(t *testing.T) {
	const server, peer = "pki/etcd/server.crt", "pki/etcd/peer.crt"
	c := cluster(t, t.TempDir(), "kubeadm")
	held := heldBack[wire.Install](c, "node.install")
	theirs, err := bundle.Unpack(held["b"].Tarball)
	must(t, err)
	edited := func(edit func(*bundle.Bundle)) []byte {
		b, err := bundle.Unpack(held["a"].Tarball)
		must(t, err)
		edit(b)
		data, err := b.Pack()
		must(t, err)
		return data
	}
	before := c.Snapshot()
	for _, tt := range []struct {
		want    string
		tarball []byte
	}{
		{"not a gzip file", []byte("<html>")},
		{"damaged", held["a"].Tarball[:len(held["a"].Tarball)-5]},
		{`it is for "b"`, held["b"].Tarball},
		{`in "/elsewhere"`, edited(func(b *bundle.Bundle) { b.Root = "/elsewhere" })},
		{"outside the root", edited(func(b *bundle.Bundle) { b.Files["../../escape"] = nil })},
		{"does not need", edited(func(b *bundle.Bundle) { b.Files["manifests/pod.yaml"] = nil })},
		{"cannot be read", edited(func(b *bundle.Bundle) { delete(b.Files, peer) })},
		{"not for this host's key", edited(func(b *bundle.Bundle) { b.Files[server] = theirs.Files[server] })},
		{"sealed for another host or file", edited(func(b *bundle.Bundle) { b.Files["pki/sa.key"] = theirs.Files["pki/sa.key"] })},
		{"sealed for another host or file", edited(func(b *bundle.Bundle) { b.Files["pki/sa.key"] = b.Files["pki/ca.key"] })},
		{"not what the CA directory has", edited(func(b *bundle.Bundle) { b.View.CAs["ca"] = b.View.CAs["etcd/ca"] })},
		{"lacks the CA", edited(func(b *bundle.Bundle) { delete(b.View.CAs, "ca") })},
		{"manifest is missing or damaged", edited(func(b *bundle.Bundle) { b.View.CAs["ca"].Chain = nil })},
	} {
		d := *held["a"]
		d.Tarball = tt.tarball
		if _, err := files.Install(&d, false, time.Now()); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, want %q", err, tt.want)
		}
		equal(t, c.Differences(before))
	}
	_, err = files.Install(held["a"], false, time.Now())
	must(t, err)
	if _, err := files.Install(held["a"], false, time.Now()); !errors.Is(err, wire.ErrStale) {
		t.Errorf("a second install of one tarball said %v", err)
	}
}

func TestABadRequestIsNotSigned(t *testing.T) {
	c := ready(t, "etcd")
	for _, name := range []string{"a", "b"} {
		must(t, os.Remove(c.Path(name, "server.key")))
	}
	batch := heldBack[wire.Batch](c, "ca.batch")["localhost"]
	sign := func(csr string) *wire.Answer {
		var fresh wire.Batch
		data, err := json.Marshal(batch)
		must(t, errors.Join(err, json.Unmarshal(data, &fresh)))
		fresh.Hosts[0].Report.CSRs["server.crt"] = csr
		signed, err := authority.Sign(wire.Call{Now: time.Now()}, &fresh)
		if must(t, err); signed.Hosts["b"].Tarball == nil {
			t.Fatal("one host's request stopped another's")
		}
		return signed.Hosts["a"]
	}
	request := func(file string, names ...string) string {
		csr, err := pki.NewCSR(newCA(t, "any", nil).Key, "a", file, names...)
		must(t, err)
		return string(csr)
	}
	own := batch.Hosts[0].Report.CSRs["server.crt"]
	for _, csr := range []string{"", own[:len(own)/2], own + own, batch.Hosts[1].Report.CSRs["server.crt"], request("../server.crt"), strings.Repeat(own, 5000)} {
		if got := sign(csr); got.Tarball != nil || !strings.Contains(fmt.Sprint(got.Problem), "is refused") {
			t.Errorf("%.40q: %q", csr, got.Problem)
		}
	}

	b, err := bundle.Unpack(sign(request("server.crt", "b", "bank.example.com")).Tarball)
	must(t, err)
	certs, err := pki.ParseCerts(b.Files["server.crt"])
	must(t, err)
	equal(t, pki.NamesOf(certs[0]), pki.NamesOf(certOf(c, "a", "server.crt"))...)

	batch.Hosts = make([]*wire.Member, authority.MaxHosts+1)
	if _, err := authority.Sign(wire.Call{Now: time.Now()}, batch); err == nil || !strings.Contains(err.Error(), "of one batch") {
		t.Errorf("too many hosts: %v", err)
	}
}
