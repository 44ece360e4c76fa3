// Package kube is a small JSON client for the Kubernetes API: client-go supplies the
// kubeconfig, authentication and TLS, and nothing else of it is linked. Lists are paged
// and never held whole. Errors say what was asked of which server, and what to do.
package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	requestTimeout = time.Minute
	throttledTries = 6
)

// A Client talks to one cluster.
type Client struct {
	// Server is the API's URL.
	Server string

	config *rest.Config
	http   *http.Client
}

// Connect reads a kubeconfig; an empty path means kubectl's own search. It sends nothing.
func Connect(kubeconfig, contextName string) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
	name := strings.Join(rules.GetLoadingPrecedence(), ", ")
	raw, err := rules.Load()
	if err != nil {
		// A parser's message may quote the file, which holds credentials.
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("kubeconfig %s does not exist on the controller", name)
		}
		return nil, fmt.Errorf("kubeconfig %s is unreadable or is not a kubeconfig; try it with kubectl", name)
	}
	// Unlike the deferred loader, this never falls back to the cluster that it runs in.
	config, err := clientcmd.NewNonInteractiveClientConfig(*raw, contextName, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("kubeconfig %s names no cluster; set the option kubeconfig, or context", name)
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", name, err)
	}
	config.UserAgent, config.Timeout = "certwright", requestTimeout
	return newClient(config)
}

func newClient(config *rest.Config) (*Client, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig's credentials for %s are unusable: %w", config.Host, err)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{Server: strings.TrimSuffix(server.String(), "/"), config: config, http: client}, nil
}

// At returns a client with the same credentials for another API server of the cluster.
func (c *Client) At(server string) (*Client, error) {
	config := rest.CopyConfig(c.config)
	config.Host = server
	return newClient(config)
}

// Reconnect makes the next request open a new connection, which a load balancer may
// give to another API server.
func (c *Client) Reconnect() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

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
	// MetadataOnly asks for a list without its objects' content.
	MetadataOnly bool
}

// A StatusError is the API's refusal of a request.
type StatusError struct {
	Code    int
	Message string
	Request string
}

func (e *StatusError) Error() string {
	switch e.Code {
	case http.StatusUnauthorized:
		return fmt.Sprintf("%s: the API server does not accept the kubeconfig's credentials; they may have expired", e.Request)
	case http.StatusGone:
		return fmt.Sprintf("%s: the list changed too much while it was read; run again", e.Request)
	}
	return fmt.Sprintf("%s: %s", e.Request, e.Message)
}

// Code returns the HTTP status of a refusal, and 0 for any other error.
func Code(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// Do sends a request, decodes the answer into out unless that is nil, and returns the
// server's warnings. An out that is an io.Writer gets the answer as it is.
func (c *Client) Do(ctx context.Context, r Request, out any) (warnings []string, err error) {
	response, err := c.send(ctx, r)
	for try := 1; err == nil && response.StatusCode == http.StatusTooManyRequests && try < throttledTries; try++ {
		_ = response.Body.Close()
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // Absent means soon.
		if err = Pause(ctx, time.Duration(min(max(seconds, 1), 10))*time.Second); err == nil {
			response, err = c.send(ctx, r)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the API server %s (%w); check the kubeconfig and the network", c.Server, err)
	}
	defer func() { _ = response.Body.Close() }()

	if response.StatusCode >= http.StatusMultipleChoices {
		status := metav1.Status{Message: response.Status}
		_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&status) // A proxy's answer may not be JSON.
		return nil, &StatusError{response.StatusCode, status.Message, r.Method + " " + c.Server + r.Path}
	}
	if raw, ok := out.(io.Writer); ok {
		if _, err := io.Copy(raw, response.Body); err != nil {
			return nil, fmt.Errorf("%s%s broke off: %w", c.Server, r.Path, err)
		}
	} else if out != nil {
		if err := json.NewDecoder(response.Body).Decode(out); err != nil {
			return nil, fmt.Errorf("%s%s did not answer as a Kubernetes API does: %w", c.Server, r.Path, err)
		}
	}
	_, _ = io.Copy(io.Discard, response.Body) // Lets the connection be used again.
	headers, _ := utilnet.ParseWarningHeaders(response.Header["Warning"])
	for _, h := range headers {
		warnings = append(warnings, h.Text)
	}
	return warnings, nil
}

// Started returns when the process that answers was started, by its host's clock.
func (c *Client) Started(ctx context.Context) (time.Time, error) {
	var metrics strings.Builder
	if _, err := c.Do(ctx, Request{Method: http.MethodGet, Path: "/metrics"}, &metrics); err != nil {
		return time.Time{}, err
	}
	for line := range strings.Lines(metrics.String()) {
		if text, ok := strings.CutPrefix(line, "process_start_time_seconds "); ok {
			if seconds, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && seconds > 0 {
				return time.UnixMilli(int64(seconds * 1000)), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%s/metrics has no process_start_time_seconds", c.Server)
}

func (c *Client) send(ctx context.Context, r Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = json.Marshal(r.Body); err != nil {
			return nil, err
		}
	}
	target := c.Server + r.Path + "?" + r.Query.Encode()
	if r.DryRun {
		target += "&dryRun=All"
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if r.User != "" {
		request.Header.Set("Impersonate-User", r.User)
		request.Header["Impersonate-Group"] = r.Groups
	}
	if r.MetadataOnly {
		request.Header.Set("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json")
	}
	request.Header.Set("Content-Type", "application/json")
	if r.Method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return response, err
}

// Delete asks for an object's deletion and does not wait. A missing object is no error.
func (c *Client) Delete(ctx context.Context, path string) error {
	_, err := c.Do(ctx, Request{Method: http.MethodDelete, Path: path}, nil)
	if Code(err) == http.StatusNotFound {
		return nil
	}
	return err
}

// A Filter narrows a list. PageSize is 500 unless set.
type Filter struct {
	Namespace, Labels, Fields string
	PageSize                  int
	MetadataOnly              bool
}

// Each calls visit for every object of a resource, a page at a time.
func Each[T any](ctx context.Context, c *Client, r Resource, f Filter, visit func(*T)) error {
	if f.PageSize == 0 {
		f.PageSize = 500
	}
	query := url.Values{"limit": {strconv.Itoa(f.PageSize)}, "labelSelector": {f.Labels}, "fieldSelector": {f.Fields}}
	for {
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []*T            `json:"items"`
		}
		if _, err := c.Do(ctx, Request{Method: http.MethodGet, Path: r.Path(f.Namespace, ""), Query: query, MetadataOnly: f.MetadataOnly}, &page); err != nil {
			return err
		}
		for _, item := range page.Items {
			visit(item)
		}
		if page.Metadata.Continue == "" {
			return nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// Pause waits, unless the context ends first.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
