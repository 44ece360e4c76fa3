package keys

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Vault is a session with Vault or OpenBao, which begins at the first call.
type Vault struct {
	login  wire.SignerLogin
	client func() (*api.Client, error)
}

// A call is tried this often, after waits that start at vaultFirstWait and double, and all within vaultTimeout.
const (
	vaultTries     = 5
	vaultFirstWait = 200 * time.Millisecond
	vaultTimeout   = 30 * time.Second
)

// vaultPath matches a mount, which may have several parts.
const vaultPath = `(?:\w[\w.-]*/)*\w[\w.-]*`

var errPlainHTTP = errors.New("plain HTTP is only for a Vault on loopback, since it would show the token to the network; use https://")

func newVault(login wire.SignerLogin) *Vault {
	// A token that was read from a file ends in a newline.
	for _, field := range []*string{&login.VaultAddr, &login.VaultToken, &login.VaultRoleID, &login.VaultSecretID} {
		*field = strings.TrimSpace(*field)
	}
	v := &Vault{login: login}
	v.client = sync.OnceValues(v.connect)
	return v
}

func (v *Vault) connect() (*api.Client, error) {
	l := v.login
	config, err := v.config()
	if err != nil {
		return nil, err
	}
	client, err := api.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use Vault's environment variables on the CA host: %w", err)
	}
	client.SetWrappingLookupFunc(func(string, string) string { return "" })
	if l.VaultNamespace != "" {
		client.SetNamespace(l.VaultNamespace)
	}
	token := cmp.Or(l.VaultToken, strings.TrimSpace(client.Token()))
	switch {
	case l.VaultRoleID != "" && l.VaultToken != "":
		return nil, errors.New("there are two ways to log in to Vault; give one of pki_vault_token and pki_vault_role_id")
	case l.VaultRoleID == "" && l.VaultSecretID != "":
		return nil, errors.New("pki_vault_secret_id needs pki_vault_role_id")
	case l.VaultRoleID != "":
		client.ClearToken()
		path := "auth/" + strings.Trim(cmp.Or(l.VaultAppRoleMount, "approle"), "/") + "/login"
		answer, err := client.Logical().Write(path, map[string]any{"role_id": l.VaultRoleID, "secret_id": l.VaultSecretID})
		if err != nil {
			return nil, v.explain(client, path, err)
		}
		token, _ = answer.TokenID() // Without one, the next call is refused.
	}
	// An agent or a proxy of Vault's adds a token of its own, so there may be none.
	client.SetToken(token)
	return client, nil
}

func (v *Vault) config() (*api.Config, error) {
	config := api.DefaultConfig()
	if config.Error != nil {
		return nil, fmt.Errorf("cannot use Vault's environment variables on the CA host: %w", config.Error)
	}
	config.Address, config.AgentAddress = cmp.Or(v.login.VaultAddr, config.AgentAddress, os.Getenv(api.EnvVaultAddress)), ""
	if config.Address == "" {
		return nil, errors.New("there is no address of Vault; set pki_vault_addr, or VAULT_ADDR on the CA host")
	}
	if u, err := url.Parse(config.Address); err != nil || u.User != nil || (u.Scheme != "unix" && (u.Host == "" || (u.Scheme != "https" && u.Scheme != "http"))) {
		return nil, errors.New("the address of Vault is not of the form https://HOST:PORT; correct pki_vault_addr or VAULT_ADDR")
	}
	if err := trust(config, v.login.VaultCACert); err != nil {
		return nil, fmt.Errorf("cannot use pki_vault_ca_cert: %w; give PEM text, or a path on the CA host", err)
	}
	transport := config.HttpClient.Transport.(*http.Transport)
	transport.TLSClientConfig.InsecureSkipVerify = false // Whatever VAULT_SKIP_VERIFY says.
	// Proxy is asked before every request, and so also sees where a redirect leads.
	proxy := transport.Proxy
	transport.Proxy = func(r *http.Request) (*url.URL, error) {
		if r.URL.Scheme == "https" {
			return proxy(r)
		}
		if host := r.URL.Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return nil, errPlainHTTP
		}
		return nil, nil
	}
	if os.Getenv(api.EnvVaultClientTimeout) == "" {
		config.Timeout = vaultTimeout
	}
	config.MaxRetries, config.CheckRetry = vaultTries-1, worthRetrying
	config.Backoff = func(_, _ time.Duration, try int, _ *http.Response) time.Duration { return vaultFirstWait << try }
	return config, nil
}

func trust(config *api.Config, ca string) error {
	if strings.Contains(ca, "-----BEGIN") {
		return config.ConfigureTLS(&api.TLSConfig{CACertBytes: []byte(ca)})
	}
	path, err := disk.ExpandHome(ca)
	if err != nil {
		return err
	}
	return config.ConfigureTLS(&api.TLSConfig{CACert: path})
}

// worthRetrying is true of what passes by itself: a quota, a change of leader, a dropped connection.
func worthRetrying(ctx context.Context, answer *http.Response, err error) (bool, error) {
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return !untrusted && !errors.Is(err, errPlainHTTP) && !errors.Is(err, http.ErrSchemeMismatch), nil
	}
	code := answer.StatusCode
	return code == http.StatusTooManyRequests || code == http.StatusPreconditionFailed || code >= http.StatusInternalServerError, nil
}

// call writes the body to the path or, with none, reads it. It decodes the answer's data into out, and reports whether there was any.
func (v *Vault) call(path string, body map[string]any, out any) (bool, error) {
	client, err := v.client()
	if err != nil {
		return false, err
	}
	var answer *api.Secret
	if body == nil {
		answer, err = client.Logical().Read(path)
	} else {
		answer, err = client.Logical().Write(path, body)
	}
	if err != nil {
		return false, v.explain(client, path, err)
	}
	if answer == nil || answer.Data == nil {
		return false, nil
	}
	data, err := json.Marshal(answer.Data)
	if err == nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		return false, fmt.Errorf("the answer of Vault at %s to %s is not understood (%w); check that the mount is of the right kind", client.Address(), path, err)
	}
	return true, nil
}

// errRejected marks a request that Vault understood and found wrong.
var errRejected = errors.New("refuses")

// explain says which kind of failure it is.
func (v *Vault) explain(client *api.Client, path string, err error) error {
	at, said, status := "Vault at "+client.Address(), err.Error(), 0
	if answer, ok := errors.AsType[*api.ResponseError](err); ok {
		said, status = strings.Join(answer.Errors, "; "), answer.StatusCode
	}
	// A proxy's page, or an old release's refusal of a login, may repeat what it was sent.
	for _, secret := range []string{client.Token(), v.login.VaultRoleID, v.login.VaultSecretID} {
		if secret != "" {
			said = strings.ReplaceAll(said, secret, "********")
		}
	}
	said = shown.Line(fmt.Sprintf("%.300s", strings.Join(strings.Fields(said), " ")))
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, errPlainHTTP):
		return fmt.Errorf("%s: %w", at, errPlainHTTP)
	case untrusted:
		return fmt.Errorf("the TLS certificate of %s is not trusted (%s); give its CA as pki_vault_ca_cert, and use a name that it has", at, said)
	case errors.Is(err, context.DeadlineExceeded) || os.IsTimeout(err):
		return fmt.Errorf("%s is too slow: the call of %s timed out; run again, or raise VAULT_CLIENT_TIMEOUT on the CA host from %s", at, path, client.ClientTimeout())
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("%s is over quota: it turned %s away %d times (%s); run again later, or raise its rate limit", at, path, vaultTries, said)
	case status == http.StatusServiceUnavailable && strings.Contains(said, "sealed"):
		return fmt.Errorf("%s is sealed; unseal it and run again", at)
	case status == 0 || status > http.StatusInternalServerError:
		return fmt.Errorf("%s is down or unreachable (%s); check it and pki_vault_addr, and run again", at, said)
	case strings.HasPrefix(path, "auth/"):
		return fmt.Errorf("%s refuses the login (%s); check pki_vault_role_id and pki_vault_secret_id, which may have expired or been used up", at, said)
	case status == http.StatusForbidden && client.Token() == "":
		return fmt.Errorf("%s refuses %s without a login (%s); set pki_vault_token, or pki_vault_role_id and pki_vault_secret_id, or VAULT_TOKEN on the CA host", at, path, said)
	case status == http.StatusForbidden:
		return fmt.Errorf("%s refuses %s (%s); the token has expired, or its policy lacks that path", at, path, said)
	case status == http.StatusNotFound:
		return fmt.Errorf("%s has no such engine as %s needs (%s); enable it, or correct the mount or pki_vault_namespace", at, path, said)
	}
	return fmt.Errorf("%s %w %s (%s)", at, errRejected, path, said)
}
