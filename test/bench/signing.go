package main

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/modules"
	"github.com/certwright/certwright/test/lab"
)

func init() {
	register("memory", "peak memory of one call of each module", benchMemory)
	register("signing", "a batch for 5,000 hosts on the CA host, beside making and signing the keys", benchSigning)
}

// module runs a module as a process, which must succeed. Args is JSON, or a value for it.
func (b *bench) module(name string, args any) (string, usage) {
	text, isJSON := args.([]byte)
	if !isJSON {
		var err error
		text, err = json.Marshal(args)
		b.check(err)
	}
	cmd := b.Command(b.Binary(), "module", name, "-")
	cmd.Stdin = bytes.NewReader(text)
	result, u := b.metered(cmd)
	return result.OK().Stdout, u
}

type transportFunc func(module string, args []byte) ([]byte, error)

func (f transportFunc) Call(_ context.Context, _, module string, args []byte) ([]byte, error) {
	return f(module, args)
}

func address(i int) string { return net.IPv4(10, byte(i>>16), byte(i>>8), byte(i)).String() }

// siteOnFolders runs the engine on hosts that are mere folders, so that the modules get
// the very arguments that they get in use.
func (b *bench) siteOnFolders(n int, call transportFunc) (*site.Result, error) {
	text := fmt.Sprintf("[all:vars]\npki_ca_host=localhost\npki_ca_dir=%s\npki_root=%s/pki\npki_state_dir=%[2]s/state\n[etcd]\n",
		b.CADir, b.Path("hosts/{{inventory_hostname}}"))
	for i := range n {
		text += fmt.Sprintf("node%d ansible_host=%s\n", i, address(i+1))
	}
	inv, _, err := inventory.Load(inventory.Sources{Paths: []string{b.WriteFile("hosts.ini", text)}})
	b.check(err)
	return site.Site(context.Background(), &site.Job{Inventory: inv, Selected: inv.Groups["all"], Transport: call})
}

func benchMemory(b *bench) {
	peaks, turn := map[string]megabytes{}, make(chan struct{}, 1)
	call := func(module string, args any) string {
		turn <- struct{}{}
		defer func() { <-turn }()
		out, u := b.module(module, args)
		peaks[module] = max(peaks[module], u.Peak)
		return out
	}
	b.show("hosts in the batch of the roles", b.scaled(30))
	_, err := b.siteOnFolders(b.scaled(30), func(module string, args []byte) ([]byte, error) { return []byte(call(module, args)), nil })
	b.check(err)
	ca := b.Path("kubeadm-ca")
	call("cluster_ca", lab.Vars{"path": ca, "layout": "kubeadm"})
	call("kubeconfig", lab.Vars{"ca_path": ca, "user": "jane", "server": "https://api.example:6443", "dest": b.Path("jane.conf")})
	call("etcd_cert", lab.Vars{"ca_path": ca, "name": "node", "profiles": profiles})
	for _, module := range slices.Sorted(maps.Keys(peaks)) {
		b.under(module, peaks[module], 30)
	}
}

var profiles = []string{"server", "peer", "client"}

func benchSigning(b *bench) {
	n := b.scaled(5000)
	b.show("P-256 certificates", 3*n)
	bare := b.medians(timing(func() { b.bareSigning(3*n, 1) }), timing(func() { b.bareSigning(3*n, runtime.NumCPU()) }))
	b.show("bare cost: make and sign that many keys in a loop", bare[0])
	b.show("  the same on all cores", bare[1])
	judge := func(what string, u usage) {
		b.show(fmt.Sprintf("%s, with %.1f s of CPU and %s", what, u.CPU.Seconds(), u.Peak), u.Wall)
		b.atMost(what+" / bare cost", ratio(u.Wall, bare[0]), 4)
	}

	b.module("cluster_ca", lab.Vars{"path": b.CADir})
	var signed usage
	ctx, cores := context.Background(), make(chan struct{}, 4*runtime.NumCPU())
	_, err := b.siteOnFolders(n, func(name string, args []byte) ([]byte, error) {
		switch name {
		case "ca.describe", "ca.batch":
			out, u := b.module(name, args)
			signed.Wall, signed.CPU, signed.Peak = signed.Wall+u.Wall, signed.CPU+u.CPU, max(signed.Peak, u.Peak)
			return []byte(out), nil
		case "node.install":
			return wire.Failure(errors.New("the benchmark installs nothing")), nil
		}
		cores <- struct{}{}
		defer func() { <-cores }()
		return modules.Call(ctx, name, args), nil
	})
	b.check(err)
	b.expectLedger(b.CADir, 3*n)
	judge("a batch of the roles", signed)

	large, small := b.Path("large-ca"), b.Path("small-ca")
	b.module("cluster_ca", lab.Vars{"path": large})
	b.module("cluster_ca", lab.Vars{"path": small})
	hosts := make([]lab.Vars, n)
	for i := range hosts {
		hosts[i] = lab.Vars{"name": fmt.Sprint("node", i), "sans": []string{address(i + 1)}}
	}
	_, u := b.module("etcd_cert", lab.Vars{"ca_path": large, "profiles": profiles, "hosts": hosts})
	b.expectLedger(large, 3*n)
	judge("etcd_cert with hosts", u)

	calls := 0
	single := func(ca string) func() time.Duration {
		return func() (total time.Duration) {
			const repeats = 10
			for range repeats {
				calls++
				_, u := b.module("etcd_cert", lab.Vars{"ca_path": ca, "name": fmt.Sprint("late", calls), "profiles": profiles})
				total += u.Wall
			}
			return total / repeats
		}
	}
	t := b.medians(single(large), single(small))
	b.show("one etcd_cert call after the batch", t[0])
	b.show("one etcd_cert call on a new CA", t[1])
	b.atMost("after the batch / on a new CA (1, give or take noise)", ratio(t[0], t[1]), 1.25)
}

// expectLedger makes sure that what was timed did the work.
func (b *bench) expectLedger(ca string, certificates int) {
	if lines := strings.Count(b.ReadFile(ca+"/"+cadir.LedgerFile), `"event":"issued"`); lines < certificates {
		b.Fatalf("bench: the ledger has %d entries, want %d", lines, certificates)
	}
}

func (b *bench) bareSigning(n, workers int) {
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	b.check(err)
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "etcd-ca"}, PublicKey: caKey.Public()}
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error {
			for i := worker; i < n; i += workers {
				key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
				if err != nil {
					return err
				}
				name := fmt.Sprint("node", i)
				if _, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
					Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: time.Now(), NotAfter: time.Now().AddDate(1, 0, 0),
				}, ca, key.Public(), caKey); err != nil {
					return err
				}
			}
			return nil
		})
	}
	b.check(group.Wait())
}
