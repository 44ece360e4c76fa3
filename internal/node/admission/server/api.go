package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/certwright/certwright/internal/sys/kubeapi"
	"github.com/certwright/certwright/internal/sys/probe"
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
	metrics, err := a.get(ctx, "/metrics")
	for line := range strings.Lines(metrics) {
		if seconds, ok := strings.CutPrefix(line, "process_start_time_seconds "); ok {
			return strings.TrimSpace(seconds), nil
		}
	}
	return "", err
}

// get opens a connection of its own, so that it is never an old process that answers.
func (a API) get(ctx context.Context, path string) (string, error) {
	config, err := a.config()
	if err != nil {
		return "", err
	}
	client := kubeapi.Client{Address: probe.OnThisHost(ctx, a.Address, nil), TLS: config, Timeout: checkTimeout}
	defer client.Close()
	text, err := client.Text(ctx, path)
	if err != nil {
		return "", fmt.Errorf("https://%s%s: %w", a.Address, path, err)
	}
	return text, nil
}
