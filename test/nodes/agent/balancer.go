//go:build linux

package main

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// balance hands connections in turn to the API servers whose /readyz passed when last asked,
// and to the others only if all of those refuse. Like HAProxy, it leaves open connections alone.
func balance(address string, servers ...string) {
	ready := make([]atomic.Bool, len(servers))
	for i, server := range servers {
		go checkHealth(server, &ready[i])
	}
	listener, err := net.Listen("tcp", address)
	must(err)
	var turns atomic.Int64
	serve(listener, func(client net.Conn) {
		turn := int(turns.Add(1))
		for _, wanted := range []bool{true, false} {
			var choice []string
			for i := range servers {
				if ready[i].Load() == wanted {
					choice = append(choice, servers[i])
				}
			}
			for i := range choice {
				if server, err := net.DialTimeout("tcp", choice[(turn+i)%len(choice)], 300*time.Millisecond); err == nil {
					splice(client, server)
					return
				}
			}
		}
	})
}

func checkHealth(server string, ready *atomic.Bool) {
	client := &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for range time.Tick(time.Second) {
		response, err := client.Head("https://" + server + "/readyz")
		if err == nil {
			response.Body.Close()
		}
		ready.Store(err == nil && response.StatusCode == http.StatusOK)
	}
}
