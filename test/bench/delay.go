package main

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/certwright/certwright/test/lab"
)

// A network is proxies on loopback that delay all traffic to some hosts, and count it.
// It limits no bandwidth and loses no packet.
type network struct {
	roundTrip time.Duration

	mu      sync.Mutex
	traffic traffic
}

// Traffic is what went through a network.
type traffic struct {
	// sent counts the bytes to all hosts.
	sent int
	// roundTrips is the most that any one connection waited for, one after another.
	roundTrips int64
}

// distant moves the hosts behind a network. Write their inventory afterwards.
func (b *bench) distant(hosts []*lab.Host, roundTrip time.Duration) *network {
	n := &network{roundTrip: roundTrip}
	known := b.ReadFile(b.KnownHosts)
	for _, h := range hosts {
		listener, err := net.Listen("tcp", h.Address+":0")
		b.check(err)
		b.Cleanup(func() { _ = listener.Close() })
		go n.serve(listener, h.Endpoint())
		h.Port = listener.Addr().(*net.TCPAddr).Port
		h.Vars["ansible_port"] = h.Port
		known += knownhosts.Line([]string{h.Endpoint()}, h.HostKey) + "\n"
	}
	b.WriteFile(b.KnownHosts, known)
	return n
}

// count returns the traffic of the connections that are used during work.
func (n *network) count(work func()) traffic {
	n.mu.Lock()
	n.traffic = traffic{}
	n.mu.Unlock()
	work()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.traffic
}

func (n *network) serve(listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go n.connect(client, target)
	}
}

func (n *network) connect(client net.Conn, target string) {
	defer client.Close()
	time.Sleep(n.roundTrip) // TCP's own handshake.
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	// Each end knows how many crossings, one after another, led to what it has heard.
	var atClient, atServer atomic.Int64
	atClient.Store(2)
	atServer.Store(2)
	var ways sync.WaitGroup
	ways.Go(func() { n.carry(client, server, &atClient, &atServer, func(t *traffic, size int) { t.sent += size }) })
	ways.Go(func() {
		n.carry(server, client, &atServer, &atClient, func(t *traffic, _ int) { t.roundTrips = max(t.roundTrips, atClient.Load()/2) })
	})
	ways.Wait()
}

// carry copies one direction, and holds each piece back for half a round trip.
func (n *network) carry(from, to net.Conn, atFrom, atTo *atomic.Int64, note func(t *traffic, size int)) {
	type piece struct {
		data      []byte
		due       time.Time
		crossings int64
	}
	underWay := make(chan piece, 1024)
	go func() {
		defer close(underWay)
		buffer := make([]byte, 64<<10)
		for {
			size, err := from.Read(buffer)
			if err != nil {
				return
			}
			underWay <- piece{append([]byte(nil), buffer[:size]...), time.Now().Add(n.roundTrip / 2), atFrom.Load() + 1}
		}
	}()
	for p := range underWay {
		time.Sleep(time.Until(p.due))
		atTo.Store(p.crossings)
		n.mu.Lock()
		note(&n.traffic, len(p.data))
		n.mu.Unlock()
		_, _ = to.Write(p.data) // If that end has gone, the other direction passes it on.
	}
	_ = to.(*net.TCPConn).CloseWrite()
}
