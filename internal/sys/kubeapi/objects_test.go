package kubeapi_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/certwright/certwright/internal/sys/kubeapi"
)

func TestEitherLabelMarksAControlPlane(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"kind": "NodeList", "metadata": {}, "items": [
			{"metadata": {"name": "a", "labels": {"node-role.kubernetes.io/control-plane": ""}}},
			{"metadata": {"name": "b", "labels": {"node-role.kubernetes.io/master": ""}}},
			{"metadata": {"name": "c", "labels": {"node-role.kubernetes.io/worker": ""}}}]}`)
	}))
	defer server.Close()
	nodes, err := (&kubeapi.Client{Server: server.URL, Send: server.Client().Do}).Nodes(t.Context())
	if err != nil || len(nodes) != 3 || !nodes[0].ControlPlane || !nodes[1].ControlPlane || nodes[2].ControlPlane {
		t.Errorf("got %+v, %v", nodes, err)
	}
}
