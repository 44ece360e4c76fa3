package keys

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
)

// What needs a real Vault or agent is in test/custody.
func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "VAULT_") || name == "SSH_AUTH_SOCK" {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// The transport's own judge is asked, and nothing is sent.
func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	config, err := newVault(wire.SignerLogin{VaultAddr: "http://127.0.0.1"}).config()
	if err != nil {
		t.Fatal(err)
	}
	for host, allowed := range map[string]bool{
		"127.0.0.1:8200": true, "127.9.9.9": true, "[::1]:8200": true, "localhost:8200": true,
		"192.0.2.1:8200": false, "vault.invalid": false, "127.0.0.1.invalid": false, "localhost.invalid": false, "0.0.0.0": false,
	} {
		via, err := config.HttpClient.Transport.(*http.Transport).Proxy(httptest.NewRequest(http.MethodGet, "http://"+host, nil))
		if via != nil || errors.Is(err, errPlainHTTP) == allowed {
			t.Errorf("%s: %v, through %v", host, err, via)
		}
	}
}

func TestAnErrorDoesNotRepeatTheToken(t *testing.T) {
	var calls atomic.Int32
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		http.Error(w, "<h1>no entry for\n"+r.Header.Get("X-Vault-Token")+" in "+r.Header.Get("X-Vault-Namespace"), http.StatusForbidden)
	}))
	defer gateway.Close()
	_, err := Reach(wire.SignerLogin{VaultAddr: gateway.URL, VaultToken: "s3cret", VaultNamespace: "team"}, false).Make(Order{Address: "vault://a/b/key"})
	if said := fmt.Sprint(err); !strings.Contains(said, "refuses a/b/keys/key (<h1>no entry for ******** in team)") || calls.Load() != 1 {
		t.Errorf("after %d calls: %s", calls.Load(), said)
	}
}

func TestAQueueJoinsWhatWaits(t *testing.T) {
	for _, failure := range []error{nil, errors.New("sealed")} {
		synctest.Test(t, func(t *testing.T) {
			var sizes []int
			q := newQueue(func(inputs [][]byte) ([][]byte, error) {
				sizes = append(sizes, len(inputs))
				time.Sleep(20 * time.Millisecond)
				return inputs, failure
			})
			var callers sync.WaitGroup
			for i := range 1 + Overlap + 5 {
				callers.Go(func() {
					if got, err := q.sign(fmt.Append(nil, i)); !errors.Is(err, failure) || (err == nil && string(got) != fmt.Sprint(i)) {
						t.Errorf("caller %d got %q, %v", i, got, err)
					}
				})
				synctest.Wait()
			}
			callers.Wait()
			// Nothing is tried after a failure.
			if want := map[bool]string{true: fmt.Sprint([]int{1, Overlap, 5}), false: "[1]"}[failure == nil]; fmt.Sprint(sizes) != want {
				t.Errorf("the batches had %v, want %s", sizes, want)
			}
		})
	}
}
