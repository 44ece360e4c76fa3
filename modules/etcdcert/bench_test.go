package etcdcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
)

// BenchmarkBatch compares a batch of 5,000 hosts with three profiles ("batch/bare") with
// making and signing as many P-256 keys in a plain loop. It also compares one more host
// afterwards with one in a new directory ("late/early").
func BenchmarkBatch(b *testing.B) {
	const hosts, profiles = 5000, 3
	list := make([]mt.Args, hosts)
	for i := range list {
		list[i] = mt.Args{"name": fmt.Sprintf("host-%d", i), "sans": []string{fmt.Sprintf("10.0.%d.%d", i/250, i%250+1)}}
	}
	var bare, batch, early, late time.Duration
	for b.Loop() {
		f := newFixture(b)
		singles := func(prefix string) func() {
			return func() {
				for i := range 50 {
					f.call("name", fmt.Sprint(prefix, i)).OK()
				}
			}
		}
		early += timed(singles("early-"))
		bare += timed(func() { signBare(f.ca, hosts*profiles) })
		args := mt.Must(json.Marshal(mt.Args{"ca_path": f.dir, "profiles": "server,peer,client", "hosts": list}))
		batch += timed(func() {
			if out, _ := Module.Run(b.Context(), args); strings.Count(string(out), `"serial"`) != hosts*profiles {
				b.Fatalf("the batch gave %.300s", out)
			}
		})
		late += timed(singles("late-"))
	}
	b.ReportMetric(batch.Seconds()/float64(b.N), "batch-s")
	b.ReportMetric(float64(batch)/float64(bare), "batch/bare")
	b.ReportMetric(float64(late)/float64(early), "late/early")
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func signBare(ca *pki.CA, n int) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "host"}, NotBefore: time.Now(), NotAfter: time.Now().Add(pki.Year),
		DNSNames: []string{"host"}, IPAddresses: []net.IP{{10, 0, 0, 1}},
	}
	for range n {
		key := mt.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		mt.Must(x509.CreateCertificate(rand.Reader, template, ca.Cert, key.Public(), ca.Key))
	}
}
