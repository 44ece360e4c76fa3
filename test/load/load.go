// Package load keeps a cluster busy as a careful client would, and tells afterwards what that client saw.
package load

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/certwright/certwright/test/lab"
)

const (
	// attempt is how long one server may take before the client tries the next.
	attempt = time.Second
	// patience is how long a request may go round the servers before it counts as failed.
	patience = 15 * time.Second
	pause    = 20 * time.Millisecond
)

// A Client sends each request to one server, and on a failure to the next. It connects
// anew for each, with its files as they are then, so that a wrong order of trust shows at once.
type Client struct {
	URLs []string
	TLS  func() (*tls.Config, error)
	// Once has a request fail at the first error.
	Once bool
	next int
}

// Do sends a JSON body, and decodes the answer into out unless that is nil.
func (c *Client) Do(method, path string, body, out any) error {
	payload, err := json.Marshal(body)
	if err != nil {
		return err
	}
	// A loaded machine may be slow, but not at all servers round after round.
	for begun, tries := time.Now(), 0; ; tries++ {
		limit := attempt * time.Duration(1+tries/len(c.URLs))
		if c.Once {
			limit = patience
		}
		if err = c.try(method, c.URLs[c.next]+path, payload, out, limit); err == nil || c.Once || time.Since(begun) > patience {
			return err
		}
		c.next = (c.next + 1) % len(c.URLs)
		time.Sleep(pause)
	}
}

func (c *Client) try(method, url string, payload []byte, out any, limit time.Duration) error {
	config, err := c.TLS()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode == http.StatusConflict && method == http.MethodPost:
		return nil // An earlier attempt got through.
	case resp.StatusCode/100 != 2:
		return fmt.Errorf("%s: %s: %.200s", url, resp.Status, answer)
	case out == nil:
		return nil
	}
	return json.Unmarshal(answer, out)
}

// A Result is what a load saw.
type Result struct {
	// Done counts the operations that were acknowledged, and Err holds the first that was not.
	Done int
	Err  error
	// Pause is the longest time between two acknowledgements.
	Pause time.Duration
}

// Start repeats an operation, numbered from 0, until it fails or stop is called.
func Start(every time.Duration, operation func(n int) error) (stop func() Result) {
	stopped, result := make(chan struct{}), make(chan Result, 1)
	go func() {
		var r Result
		defer func() { result <- r }()
		for last := time.Now(); ; r.Done++ {
			if r.Err = operation(r.Done); r.Err != nil {
				return
			}
			r.Pause, last = max(r.Pause, time.Since(last)), time.Now()
			select {
			case <-stopped:
				r.Done++
				return
			case <-time.After(every):
			}
		}
	}()
	return func() Result {
		close(stopped)
		return <-result
	}
}

// Writes puts numbered keys in etcd until check is called. That reads them back from each
// member, and adds any that is lost to the result's error.
func Writes(etcd *lab.Etcd, as lab.Credentials) (check func() Result) {
	client := &Client{TLS: as.TLS}
	for _, m := range etcd.Members {
		client.URLs = append(client.URLs, m.URL)
	}
	prefix := fmt.Sprintf("load/%d/", time.Now().UnixNano())
	key := func(n int) []byte { return fmt.Appendf(nil, "%s%08d", prefix, n) }
	stop := Start(pause, func(n int) error {
		return client.Do(http.MethodPost, "/v3/kv/put", map[string][]byte{"key": key(n), "value": key(n)}, nil)
	})
	return func() Result {
		r := stop()
		for _, url := range client.URLs {
			var got struct{ Kvs []struct{ Key, Value []byte } }
			err := (&Client{URLs: []string{url}, TLS: as.TLS}).Do(http.MethodPost, "/v3/kv/range", map[string][]byte{"key": key(0), "range_end": key(r.Done)}, &got)
			if err == nil && (r.Done == 0 || len(got.Kvs) != r.Done) {
				err = fmt.Errorf("%s has %d of the %d writes that were acknowledged", url, len(got.Kvs), r.Done)
			}
			r.Err = errors.Join(r.Err, err)
		}
		return r
	}
}
