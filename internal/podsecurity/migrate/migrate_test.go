package migrate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/podsecurity"
)

// The rest of this package is tested against real API servers, in test/podsecurity.
func TestAServerWithoutPodSecurityAdmissionIsLeftAlone(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/version" {
			t.Errorf("unexpected %s %s", r.Method, r.URL)
		}
		fmt.Fprint(w, `{"gitVersion": "v1.22.17+rke2r1"}`)
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	text := "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + server.URL + "'}}]}"
	if err := os.WriteFile(kubeconfig, []byte("kind: Config\napiVersion: v1\n<<: "+text), 0o600); err != nil {
		t.Fatal(err)
	}
	_, _, err := Run(Call{Context: t.Context()}, &podsecurity.Request{Kubeconfig: kubeconfig, State: wire.SecurityMigrated})
	if err == nil || !strings.Contains(err.Error(), "v1.22.17+rke2r1, which is unsupported") {
		t.Errorf("got %v", err)
	}
}

func TestKubeadmNeedsTheFlagAndItsMount(t *testing.T) {
	const flag = "apiServer:\n  extraArgs: {admission-control-config-file: /etc/kubernetes/admission/a.yaml}\n"
	for config, want := range map[string]string{
		"apiServer: {}": "lacks admission-control-config-file",
		flag:            "mounts nothing",
		flag + "  extraVolumes: [{mountPath: /etc/kubernetes/adm}]":        "mounts nothing",
		flag + "  extraVolumes: [{mountPath: /etc/kubernetes/admission/}]": "",
	} {
		if got := strings.Join(kubeadmObstacles(config), " "); !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: %s", config, got)
		}
	}
}
