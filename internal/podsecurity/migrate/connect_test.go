package migrate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/clock/clocktest"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

func serve(t *testing.T, handler http.HandlerFunc) (*server, *httptest.Server) {
	t.Helper()
	fake := httptest.NewServer(handler)
	t.Cleanup(fake.Close)
	c, err := newClient(&rest.Config{Host: fake.URL + "/k8s/clusters/c-1/"})
	if err != nil {
		t.Fatal(err)
	}
	return c, fake
}

func TestListsArePagedAndSurviveThrottling(t *testing.T) {
	throttled := false
	c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case r.URL.Path != "/k8s/clusters/c-1/api/v1/pods" || query.Get("limit") != "500":
			http.NotFound(w, r)
		case query.Get("continue") == "":
			fmt.Fprint(w, `{"metadata": {"continue": "a+b"}, "items": [1, 2]}`)
		case !throttled:
			throttled = true
			w.WriteHeader(http.StatusTooManyRequests)
		case query.Get("continue") == "a+b":
			fmt.Fprint(w, `{"items": [3]}`)
		}
	})
	var got []int
	if err := kubeapi.Each(clock.With(t.Context(), &clocktest.Skipping{}), c.Client, kubeapi.Pods, kubeapi.Filter{}, func(n *int) { got = append(got, *n) }); err != nil || !slices.Equal(got, []int{1, 2, 3}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestErrorsSayWhatIsWrong(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"may have expired":        func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"502 Bad Gateway":         func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", http.StatusBadGateway) },
		"as a Kubernetes API":     func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"unsupported version":     func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"gitVersion": "v2.0.0"}`) },
		"cannot reach the API se": nil,
	} {
		c, server := serve(t, handler)
		if handler == nil {
			server.Close()
		}
		if _, _, err := c.Version(t.Context()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), server.URL) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
