//go:build linux

package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
)

// witness stands where etcd, a kubelet or an extension server would. It prints the serial
// number of each client's certificate, and gives that as the answer to any request.
func witness(address, cert, key string) {
	server := &http.Server{
		Addr: address,
		TLSConfig: &tls.Config{ClientAuth: tls.RequireAnyClientCert, VerifyConnection: func(state tls.ConnectionState) error {
			fmt.Println(state.PeerCertificates[0].SerialNumber)
			return nil
		}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, r.TLS.PeerCertificates[0].SerialNumber)
		}),
	}
	must(server.ListenAndServeTLS(cert, key))
}
