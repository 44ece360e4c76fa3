// Package kubeapi makes the few requests that restarts and rotations need of an API server and of
// etcd, from a host of the cluster and with that host's own credentials. It links no
// Kubernetes library, and nothing that it returns holds the content of a Secret.
package kubeapi

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"
)

const (
	requestTimeout = time.Minute
	maxAnswer      = 256 << 20
)

// failedCheck matches a line of an API server's health page, which is plain text.
var failedCheck = regexp.MustCompile(`\[-\]\S+ failed`)

// A Client talks to one server over one connection. It follows no redirect and uses no proxy.
type Client struct {
	// Address is host:port.
	Address string
	TLS     *tls.Config
	// Timeout bounds each request, and is a minute if it is zero.
	Timeout time.Duration

	conn   *tls.Conn
	reader *bufio.Reader
}

// A StatusError is an answer other than 2xx.
type StatusError struct {
	Code    int
	Message string
}

func (e *StatusError) Error() string { return fmt.Sprintf("it answers %d %s", e.Code, e.Message) }

// Status returns the HTTP status that an error stands for, or 0.
func Status(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// Close ends the connection. The next request opens another.
func (c *Client) Close() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

// Get decodes a JSON document into out, unless that is nil.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	return c.do(ctx, http.MethodGet, path, "", nil, out)
}

// Text returns a page that is not JSON, such as /readyz or /metrics.
func (c *Client) Text(ctx context.Context, path string) (string, error) {
	var text plainText
	err := c.do(ctx, http.MethodGet, path, "text/plain, */*", nil, &text)
	return string(text), err
}

// plainText takes an answer as it is.
type plainText []byte

// A jsonPatch is a list of steps. Any other patch is merged into the object.
type jsonPatch []struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (c *Client) patch(ctx context.Context, path string, body any) error {
	return c.do(ctx, http.MethodPatch, path, "", body, nil)
}

func (c *Client) do(ctx context.Context, method, path, accept string, body, out any) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout, requestTimeout))
	defer cancel()
	var payload []byte
	if body != nil {
		payload, _ = json.Marshal(body) // Callers pass maps of plain values.
	}
	req, err := http.NewRequest(method, "https://"+c.Address+path, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", "certwright")
	req.Header.Set("Accept", cmp.Or(accept, "application/json, */*"))
	req.Header.Set("Content-Type", "application/json")
	if _, steps := body.(jsonPatch); steps {
		req.Header.Set("Content-Type", "application/json-patch+json")
	} else if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	code, answer, err := c.exchange(ctx, req)
	text, plain := out.(*plainText)
	switch {
	case err != nil:
		c.Close()
		return cmp.Or(ctx.Err(), err)
	case code/100 != 2:
		var status struct{ Message string }
		if json.Unmarshal(answer, &status) != nil {
			status.Message = string(bytes.Join(failedCheck.FindAll(answer, -1), []byte(", ")))
		}
		return &StatusError{code, fmt.Sprintf("%.300s", cmp.Or(status.Message, http.StatusText(code)))}
	case plain:
		*text = answer
	case out != nil && json.Unmarshal(answer, out) != nil:
		return fmt.Errorf("its answer for %s is not what was asked for", req.URL.Path)
	}
	return nil
}

func (c *Client) exchange(ctx context.Context, req *http.Request) (int, []byte, error) {
	if c.conn == nil {
		conn, err := (&tls.Dialer{Config: c.TLS}).DialContext(ctx, "tcp", c.Address)
		if err != nil {
			return 0, nil, err
		}
		c.conn, _ = conn.(*tls.Conn)
		c.reader = bufio.NewReader(conn)
	}
	raw := c.conn.NetConn()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	if err := req.Write(c.conn); err != nil {
		return 0, nil, err
	}
	resp, err := http.ReadResponse(c.reader, req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if resp.Close {
		c.Close()
	}
	return resp.StatusCode, answer, err
}

type metadata struct {
	Name, Namespace, UID, ResourceVersion string
	Labels, Annotations                   map[string]string
}

// metadataOnly spares the server and this host the objects' content.
const metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

// page returns some objects of a list, and the token for the next, which is "" after the last.
func page[T any](ctx context.Context, c *Client, path, selector, accept, token string) ([]T, string, error) {
	var list struct {
		Metadata struct{ Continue string }
		Items    []T
	}
	query := url.Values{"limit": {"100"}, "continue": {token}, "fieldSelector": {selector}}
	if err := c.do(ctx, http.MethodGet, path+"?"+query.Encode(), accept, nil, &list); err != nil {
		return nil, "", fmt.Errorf("cannot list %s: %w", path, err)
	}
	return list.Items, list.Metadata.Continue, nil
}

func each[T any](ctx context.Context, c *Client, path, selector, accept string, do func(T)) error {
	for token := ""; ; {
		items, next, err := page[T](ctx, c, path, selector, accept, token)
		for _, item := range items {
			do(item)
		}
		if token = next; token == "" {
			return err
		}
	}
}
