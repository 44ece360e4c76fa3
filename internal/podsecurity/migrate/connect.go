package migrate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/certwright/certwright/internal/sys/kubeapi"
)

// A server is the API as a kubeconfig leads to it. client-go supplies the authentication and
// TLS, and nothing else of it is linked. Errors say what was asked of which server, and what to do.
type server struct {
	*kubeapi.Client
	config *rest.Config
	http   *http.Client
}

// connect reads a kubeconfig; an empty path means kubectl's own search. It sends nothing.
func connect(kubeconfig, contextName string) (*server, error) {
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
	return newClient(config)
}

func newClient(config *rest.Config) (*server, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig's credentials for %s are unusable: %w", config.Host, err)
	}
	address, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	c := &server{config: config, http: client}
	c.Client = &kubeapi.Client{Server: strings.TrimSuffix(address.String(), "/"), Send: client.Do, Explain: c.explain}
	return c, nil
}

// at returns a client with the same credentials for another API server of the cluster, if that answers.
func (c *server) at(ctx context.Context, address string) (*server, error) {
	config := rest.CopyConfig(c.config)
	config.Host = address
	other, err := newClient(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, _, err = other.Version(ctx)
	return other, err
}

// A refused is the API's refusal of a request.
type refused struct {
	*kubeapi.StatusError
	request string
}

func (e refused) Unwrap() error { return e.StatusError }

func (e refused) Error() string {
	switch e.Code {
	case http.StatusUnauthorized:
		return e.request + ": the API server does not accept the kubeconfig's credentials; they may have expired"
	case http.StatusGone:
		return e.request + ": the list changed too much while it was read; run again"
	}
	return fmt.Sprintf("%s: %d %s", e.request, e.Code, e.Message)
}

func (c *server) explain(r kubeapi.Request, err error) error {
	if status, ok := errors.AsType[*kubeapi.StatusError](err); ok {
		return refused{status, r.Method + " " + c.Server + r.Path}
	}
	if errors.Is(err, kubeapi.ErrNotAPI) {
		return fmt.Errorf("%s%s: %w", c.Server, r.Path, err)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot reach the API server %s (%w); check the kubeconfig and the network", c.Server, err)
}

// Started returns when the process that answers was started, by its host's clock.
func (c *server) Started(ctx context.Context) (time.Time, error) {
	seconds, err := c.Metric(ctx, "process_start_time_seconds")
	if err == nil && seconds <= 0 {
		err = fmt.Errorf("%s/metrics has no process_start_time_seconds", c.Server)
	}
	return time.UnixMilli(int64(seconds * 1000)), err
}

// Version returns the server's release, and the minor number in it.
func (c *server) Version(ctx context.Context) (release string, minor int, err error) {
	var info struct{ GitVersion string }
	if err := c.Get(ctx, "/version", &info); err != nil {
		return "", 0, err
	}
	if _, err := fmt.Sscanf(info.GitVersion, "v1.%d", &minor); err != nil {
		return "", 0, fmt.Errorf("%s reports the unsupported version %.40q; is it a Kubernetes API server?", c.Server, info.GitVersion)
	}
	return info.GitVersion, minor, nil
}
