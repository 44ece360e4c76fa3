package server

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/certwright/certwright/internal/probe"
)

// API is the address of the local API server, and the files of a client that it trusts.
type API struct {
	Address string `json:"address" doc:"Its host and port."`
	CA      string `json:"ca" path:"true" doc:"The CA that signed its certificate."`
	Cert    string `json:"cert" path:"true" doc:"A client certificate."`
	Key     string `json:"key" path:"true" doc:"That certificate's key."`
}

func (a API) config() (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(a.Cert, a.Key)
	if err != nil {
		return nil, err
	}
	ca, err := os.ReadFile(a.CA)
	if err != nil {
		return nil, err
	}
	// Every API server's certificate has this name, whichever address it is reached at.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool(), ServerName: "kubernetes"}
	config.RootCAs.AppendCertsFromPEM(ca)
	return config, nil
}

// startTime tells one process of the API server from the next.
func (a API) startTime(ctx context.Context) (string, error) {
	return a.get(ctx, "/metrics", "process_start_time_seconds ")
}

// get returns the rest of the answer's first line with a prefix. It speaks HTTP/1.0, which
// needs no parser, because net/http would add megabytes to what every host is sent.
func (a API) get(ctx context.Context, path, prefix string) (string, error) {
	config, err := a.config()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", probe.OnThisHost(ctx, a.Address, nil))
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nHost: kubernetes\r\n\r\n", path); err != nil {
		return "", err
	}
	lines := bufio.NewScanner(conn)
	lines.Scan()
	if _, status, _ := strings.Cut(lines.Text(), " "); !strings.HasPrefix(status, "200") {
		return "", fmt.Errorf("https://%s%s answers %.80s", a.Address, path, cmp.Or(status, "nothing"))
	}
	for lines.Scan() {
		if rest, ok := strings.CutPrefix(lines.Text(), prefix); ok {
			return rest, nil
		}
	}
	return "", lines.Err()
}
