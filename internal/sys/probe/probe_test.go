package probe_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/probe"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newPair(name string) (tls.Certificate, *x509.CertPool) {
	ca := must(pki.NewCA(name, must(pki.GenerateKey(pki.ECDSAP256)), pki.Year, nil, time.Now()))
	key := must(pki.GenerateKey(pki.ECDSAP256))
	cert := must(ca.Issue(pki.Profile{CommonName: "leaf", Usage: pki.ServerAuth | pki.ClientAuth, ValidFor: pki.Day}, key.Public(), time.Now()))
	pool := x509.NewCertPool()
	pool.AddCert(ca.Cert)
	return probe.Pair([]*x509.Certificate{cert}, key), pool
}

func TestClientCertificates(t *testing.T) {
	good, pool := newPair("ca")
	twin, _ := newPair("ca")
	stranger, _ := newPair("other")
	answer := func(http.ResponseWriter, *http.Request) {}
	styles := map[string]struct {
		auth    tls.ClientAuthType
		handler http.HandlerFunc
	}{
		"etcd":      {tls.RequireAndVerifyClientCert, answer},
		"etcd peer": {tls.RequireAndVerifyClientCert, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
		"open":      {tls.NoClientCert, answer},
		"kubernetes": {tls.RequestClientCert, func(w http.ResponseWriter, r *http.Request) {
			if _, err := r.TLS.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: pool}); err != nil {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}},
	}
	for style, s := range styles {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			server := httptest.NewUnstartedServer(s.handler)
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			server.TLS = &tls.Config{Certificates: []tls.Certificate{good}, ClientAuth: s.auth, ClientCAs: pool, MaxVersion: version}
			server.StartTLS()
			t.Cleanup(server.Close)
			for name, c := range map[string]struct {
				clients []tls.Certificate
				trusted bool
			}{
				"none": {}, "trusted": {[]tls.Certificate{good}, true}, "same issuer name": {[]tls.Certificate{twin}, false},
				"stranger": {[]tls.Certificate{stranger}, false}, "choice": {[]tls.Certificate{stranger, good}, true},
			} {
				t.Run(fmt.Sprint(style, "/", tls.VersionName(version), "/", name), func(t *testing.T) {
					got, err := probe.Handshake(t.Context(), probe.Target{Address: server.Listener.Addr().String(), Clients: c.clients, Timeout: time.Minute})
					if err != nil {
						t.Fatal(err)
					}
					asked := s.auth != tls.NoClientCert
					if string(got.Chain[0].Raw) != string(good.Certificate[0]) || got.Asked != asked ||
						got.Accepted != (asked && c.trusted) || errors.Is(got.Refusal, probe.ErrRefused) != (asked && !c.trusted && c.clients != nil) {
						t.Errorf("got %+v", got)
					}
				})
			}
		}
	}
}

func TestListenersThatServeNothing(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	target := probe.Target{Address: silent.Addr().String(), Timeout: 100 * time.Millisecond}
	if _, err := probe.Handshake(t.Context(), target); !errors.Is(err, probe.ErrTimeout) {
		t.Errorf("silent listener: %v", err)
	}
	silent.Close()
	target.Timeout = time.Minute
	if _, err := probe.Handshake(t.Context(), target); !errors.Is(err, probe.ErrClosed) {
		t.Errorf("closed port: %v", err)
	}
	plain := httptest.NewServer(nil)
	defer plain.Close()
	target.Address = plain.Listener.Addr().String()
	if _, err := probe.Handshake(t.Context(), target); err == nil || errors.Is(err, probe.ErrTimeout) || errors.Is(err, probe.ErrClosed) {
		t.Errorf("plain HTTP: %v", err)
	}
}

func TestOnThisHost(t *testing.T) {
	for address, want := range map[string]string{"127.3.2.1:2379": "127.3.2.1:2379", "192.0.2.77:2379": "127.0.0.1:2379"} {
		if got := probe.OnThisHost(t.Context(), address, nil); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}
