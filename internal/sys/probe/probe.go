// Package probe shakes hands with a TLS listener to learn which certificates it serves,
// and whether it takes a client certificate. It also asks etcd how it is; see [Etcd].
//
// A handshake verifies nothing, since an expired or foreign certificate is just what callers
// look for, and so it never sends anything but one request for the public page /version.
package probe

import (
	"bufio"
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"
)

// DefaultTimeout bounds a probe whose Target sets no limit.
const DefaultTimeout = 5 * time.Second

// Errors of Handshake that callers tell apart.
var (
	ErrClosed  = errors.New("nothing listens there")
	ErrTimeout = errors.New("it did not answer in time")
	// ErrRefused is in a Result's Refusal if the listener said no, as against saying nothing.
	ErrRefused = errors.New("it refused the client certificate")
)

// A Target is a listener and the way to approach it.
type Target struct {
	// Address is host:port.
	Address string
	// Name is the one that it is asked for, if that is not the host of Address.
	Name string
	// Clients are the pairs to choose from: the first whose issuer the listener names is
	// shown, and otherwise the very first.
	Clients []tls.Certificate
	// Timeout bounds the whole probe.
	Timeout time.Duration
}

// A Result is what a listener showed.
type Result struct {
	// Chain is what it served, the leaf first. It is never empty.
	Chain []*x509.Certificate
	// Asked is set if it asked for a client certificate.
	Asked bool
	// Issuers are the subjects, in DER, of the CAs whose clients it said that it takes.
	Issuers [][]byte
	// Accepted is set if a client certificate was shown and the listener took it.
	Accepted bool
	// Refusal says why a client certificate that was shown does not count as accepted.
	Refusal error
}

// Pair makes a client pair of a key and its certificates, the leaf first.
func Pair(chain []*x509.Certificate, key crypto.Signer) tls.Certificate {
	pair := tls.Certificate{PrivateKey: key}
	for _, cert := range chain {
		pair.Certificate = append(pair.Certificate, cert.Raw)
	}
	return pair
}

// Handshake probes a listener. It fails only if no certificate was served: a listener that
// demands a client certificate has shown its own by the time it refuses ours.
func Handshake(ctx context.Context, t Target) (*Result, error) {
	limit := cmp.Or(t.Timeout, DefaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w (%s)", ErrTimeout, limit))
	defer cancel()
	explain := func(err error) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return ErrClosed
		}
		return err
	}

	host, _, err := net.SplitHostPort(t.Address)
	if err != nil {
		return nil, err
	}
	// The dialer gets no deadline of its own, so that a timeout always shows in ctx first.
	dialCtx, stopDial := context.WithCancel(context.WithoutCancel(ctx))
	defer stopDial()
	context.AfterFunc(ctx, stopDial)
	raw, err := new(net.Dialer).DialContext(dialCtx, "tcp", t.Address)
	if err != nil {
		return nil, explain(err)
	}
	defer raw.Close()
	context.AfterFunc(ctx, func() { _ = raw.Close() })

	result, tickets := &Result{}, &ticketWatch{}
	conn := tls.Client(raw, &tls.Config{
		ServerName:         cmp.Or(t.Name, host),
		InsecureSkipVerify: true,
		NextProtos:         []string{"http/1.1"},
		ClientSessionCache: tickets,
		VerifyConnection: func(state tls.ConnectionState) error {
			result.Chain = state.PeerCertificates
			return nil
		},
		GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			result.Asked, result.Issuers = true, request.AcceptableCAs
			return choose(t.Clients, request), nil
		},
	})
	err = conn.Handshake()
	if len(result.Chain) == 0 {
		return nil, explain(fmt.Errorf("it served no certificate: %w", err))
	}
	if err == nil {
		defer conn.Close()
	}
	if !result.Asked || len(t.Clients) == 0 {
		return result, nil
	}
	if err == nil {
		err = confirm(conn, tickets)
	}
	if isAlert(err) {
		result.Refusal = fmt.Errorf("%w (%w)", ErrRefused, err)
	} else if result.Accepted = err == nil; err != nil {
		result.Refusal = explain(err)
	}
	return result, nil
}

func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func choose(clients []tls.Certificate, request *tls.CertificateRequestInfo) *tls.Certificate {
	for i := range clients {
		if request.SupportsCertificate(&clients[i]) == nil {
			return &clients[i]
		}
	}
	if len(clients) > 0 {
		return &clients[0]
	}
	return &tls.Certificate{}
}

// confirm waits for a sign that the client certificate was taken. In TLS 1.3 the client's
// handshake ends before the listener has looked at it, and Kubernetes' servers take any
// certificate in TLS and judge it only when a request comes.
func confirm(conn *tls.Conn, tickets *ticketWatch) error {
	// k3s adds the names that it is asked for to its certificate; it has this one already.
	// A failed write is left to the read, which finds the alert that explains it.
	_, _ = io.WriteString(conn, "GET /version HTTP/1.1\r\nHost: localhost\r\nUser-Agent: certwright\r\nConnection: close\r\n\r\n")
	line, err := bufio.NewReader(io.LimitReader(conn, 256)).ReadString('\n')
	if status := strings.Fields(line); len(status) > 1 && strings.HasPrefix(status[0], "HTTP/") && status[1] == "401" {
		return fmt.Errorf("%w (401 Unauthorized)", ErrRefused)
	}
	if isAlert(err) {
		return err
	}
	// etcd's peer port hangs up on a trusted certificate that lacks the caller's address.
	if line != "" || tickets.seen || conn.ConnectionState().Version < tls.VersionTLS13 {
		return nil
	}
	return fmt.Errorf("it hung up after the handshake: %w", err)
}

// A ticketWatch notes a session ticket, which a listener that asks for a client
// certificate sends only once it has verified that. It never resumes a session.
type ticketWatch struct{ seen bool }

func (*ticketWatch) Get(string) (*tls.ClientSessionState, bool) { return nil, false }

func (w *ticketWatch) Put(_ string, session *tls.ClientSessionState) {
	w.seen = w.seen || session != nil
}
