// Package kubeapi is the one client of the Kubernetes API. It links no Kubernetes library:
// on a host it has the host's own certificate, and a caller that has a kubeconfig
// brings the HTTP client for that. Lists are paged, and never held whole.
package kubeapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/sys/clock"
)

const (
	requestTimeout = time.Minute
	maxAnswer      = 256 << 20
	// throttledTries is how often a request is sent to a server that says it is too busy.
	throttledTries = 6
)

// failedCheck matches a line of an API server's health page, which is plain text.
var failedCheck = lazy.Regexp(`\[-\]\S+ failed`)

// A Client talks to one server. With Address and TLS it follows no
// redirect and uses no proxy, and is not for concurrent use.
type Client struct {
	// Address is host:port.
	Address string
	TLS     *tls.Config
	// Server, the API's URL, and Send take the place of Address and TLS.
	Server string
	Send   func(*http.Request) (*http.Response, error)
	// Timeout bounds each request, and is a minute if it is zero.
	Timeout time.Duration
	// Explain, if set, puts each failure in the caller's words.
	Explain func(Request, error) error

	transport *http.Transport
}

// A Request is one call of the API.
type Request struct {
	Method, Path string
	Query        url.Values
	// Body is sent as JSON; for PATCH, as a merge patch.
	Body   any
	DryRun bool
	// User and Groups, if set, are whom to impersonate.
	User   string
	Groups []string

	accept string
	// once is set where the status 429 is a verdict, and no sign of a busy server.
	once bool
}

// A StatusError is an answer other than 2xx.
type StatusError struct {
	Code    int
	Message string
}

func (e *StatusError) Error() string { return fmt.Sprintf("it answers %d %.300s", e.Code, e.Message) }

// ErrNotAPI means that an answer could not be read.
var ErrNotAPI = errors.New("it did not answer as a Kubernetes API does")

// Status returns the HTTP status that an error stands for, or 0.
func Status(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// Close ends the connection. The next request opens another.
func (c *Client) Close() {
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
}

// Get decodes a JSON document into out, unless that is nil.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	return c.Do(ctx, Request{Method: http.MethodGet, Path: path}, out)
}

// plainText takes an answer as it is.
type plainText []byte

// A jsonPatch is a list of steps. Any other patch is merged into the object.
type jsonPatch []struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Patch changes an object.
func (c *Client) Patch(ctx context.Context, path string, body any) error {
	return c.Do(ctx, Request{Method: http.MethodPatch, Path: path, Body: body}, nil)
}

// Delete asks for an object's deletion and does not wait. A missing object is no error.
func (c *Client) Delete(ctx context.Context, path string) error {
	if err := c.Do(ctx, Request{Method: http.MethodDelete, Path: path}, nil); Status(err) != http.StatusNotFound {
		return err
	}
	return nil
}

// Do sends a request, and decodes the answer into out unless that is nil.
func (c *Client) Do(ctx context.Context, r Request, out any) error {
	_, err := c.Exchange(ctx, r, out)
	return err
}

// Exchange is Do for a caller that needs the answer's header too.
func (c *Client) Exchange(ctx context.Context, r Request, out any) (http.Header, error) {
	header, err := c.try(ctx, r, out)
	for tries := 1; Status(err) == http.StatusTooManyRequests && !r.once && tries < throttledTries; tries++ {
		seconds, _ := strconv.Atoi(header.Get("Retry-After")) // Absent means soon.
		if !clock.Sleep(ctx, time.Duration(min(max(seconds, 1), 10))*time.Second) {
			break
		}
		header, err = c.try(ctx, r, out)
	}
	if err != nil && c.Explain != nil {
		err = c.Explain(r, err)
	}
	return header, err
}

func (c *Client) try(ctx context.Context, r Request, out any) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout, requestTimeout))
	defer cancel()
	req, err := r.http(ctx, cmp.Or(c.Server, "https://"+c.Address))
	if err != nil {
		return nil, err
	}
	send := c.Send
	if send == nil {
		c.transport = cmp.Or(c.transport, &http.Transport{TLSClientConfig: c.TLS, DisableCompression: true})
		send = c.transport.RoundTrip
	}
	resp, err := send(req)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	text, plain := out.(*plainText)
	switch {
	case err != nil:
		return nil, cmp.Or(ctx.Err(), err)
	case resp.StatusCode/100 != 2:
		var status struct{ Message string }
		if json.Unmarshal(answer, &status) != nil {
			status.Message = string(bytes.Join(failedCheck().FindAll(answer, -1), []byte(", ")))
		}
		err = &StatusError{Code: resp.StatusCode, Message: cmp.Or(status.Message, http.StatusText(resp.StatusCode))}
	case plain:
		*text = answer
	case out != nil && json.Unmarshal(answer, out) != nil:
		err = ErrNotAPI
	}
	return resp.Header, err
}

func (r Request) http(ctx context.Context, server string) (req *http.Request, err error) {
	var payload []byte
	if r.Body != nil {
		if payload, err = json.Marshal(r.Body); err != nil {
			return nil, err
		}
	}
	query := url.Values{}
	if maps.Copy(query, r.Query); r.DryRun {
		query.Set("dryRun", "All")
	}
	if req, err = http.NewRequestWithContext(ctx, r.Method, strings.TrimSuffix(server+r.Path+"?"+query.Encode(), "?"), bytes.NewReader(payload)); err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "certwright")
	req.Header.Set("Accept", cmp.Or(r.accept, "application/json, */*"))
	req.Header.Set("Content-Type", "application/json")
	if _, steps := r.Body.(jsonPatch); steps {
		req.Header.Set("Content-Type", "application/json-patch+json")
	} else if r.Method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if r.User != "" {
		req.Header["Impersonate-User"], req.Header["Impersonate-Group"] = []string{r.User}, r.Groups
	}
	return req, nil
}
