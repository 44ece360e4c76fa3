package server

import (
	"context"
	"encoding/json"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/node/admission"
	"github.com/certwright/certwright/internal/sys/disk"
)

// inspect never fails: the controller weighs what each host could tell.
func inspect(ctx context.Context, r *Request) *Status {
	status := &Status{}
	var err error
	if status.Findings, err = admission.Inspect(r.Server); err != nil {
		status.Unread = err.Error()
	}
	if data, _, err := disk.Read(r.ClientCA, maxFileSize); err == nil {
		cas, _ := pki.ParseCerts(data) // A damaged file is no evidence.
		for _, ca := range cas {
			status.Findings.ClientCAs = append(status.Findings.ClientCAs, pki.Fingerprint(ca))
		}
	}
	var namespace struct{ Metadata struct{ UID string } }
	text, err := r.API.get(ctx, "/api/v1/namespaces/kube-system")
	if err == nil {
		err = json.Unmarshal([]byte(text), &namespace)
	}
	if status.ClusterID = namespace.Metadata.UID; err != nil {
		status.Unhealthy = err.Error()
	}
	return status
}
