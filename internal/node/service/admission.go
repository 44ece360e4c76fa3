package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/admission"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/kubeapi"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/probe"
	"github.com/certwright/certwright/internal/sys/statedir"
)

// inspectAdmission never fails: the controller weighs what each host could tell.
func inspectAdmission(ctx context.Context, q wire.InspectAdmission, m *machine) (out wire.Inspected, err error) {
	if out.Findings, err = admission.Inspect(admission.ServerOf(m.Want, q.File)); err != nil {
		out.Unread = err.Error()
	}
	for _, ca := range m.trusted(m.Want.Layout.Signs.APIClient) {
		out.Findings.ClientCAs = append(out.Findings.ClientCAs, pki.Fingerprint(ca))
	}
	var namespace struct{ Metadata struct{ UID string } }
	client, err := m.api(ctx)
	if err == nil {
		defer client.Close()
		err = client.Get(ctx, kubeapi.Namespaces.Path("", "kube-system"), &namespace)
	}
	if out.ClusterID = namespace.Metadata.UID; err != nil {
		out.Unasked = err.Error()
	}
	return out, nil
}

// withAdmission runs do with the edits that a wish takes, and the journal of those that were made.
func (m *machine) withAdmission(wish wire.AdmissionWish, readOnly bool, do func([]admission.Edit, *admission.Journal) error) error {
	if m.HealthCommand == "" && len(m.administrators()) == 0 {
		return fmt.Errorf("cannot check the API server's health, since %s has no administrator's certificate; correct pki_root, or set pki_health_command", m.Want.Host.Root)
	}
	dir, err := disk.ExpandHome(m.Want.Host.StateDir)
	if dir == "" {
		dir, err = statedir.DataDir()
	}
	if err != nil {
		return err
	}
	journal, err := admission.OpenJournal(filepath.Join(dir, "pod-security"), readOnly)
	if err != nil {
		return err
	}
	defer journal.Close()
	edits, err := admission.Plan(admission.ServerOf(m.Want, wish.File), wish.Default)
	if err != nil {
		return err
	}
	return do(edits, journal)
}

func planAdmission(_ context.Context, q wire.PlanAdmission, m *machine) (out wire.AdmissionPlan, err error) {
	err = m.withAdmission(q.AdmissionWish, true, func(edits []admission.Edit, journal *admission.Journal) error {
		if out.Changes = journal.Changes(edits); len(out.Changes) > 0 {
			return m.method(q.Service).usable(q.Service)
		}
		return nil
	})
	if errors.Is(err, admission.ErrRancher) {
		return wire.AdmissionPlan{Rancher: true}, nil
	}
	return out, err
}

func setAdmission(ctx context.Context, q wire.SetAdmission, m *machine) error {
	m.limit, m.Expect.OnlyAPI = "pod_security_timeout", true
	return m.withAdmission(q.AdmissionWish, false, func(edits []admission.Edit, journal *admission.Journal) error {
		changes := journal.Changes(edits)
		if len(changes) == 0 {
			return nil
		}
		// RKE2's command returns while the old API server, a static pod, still answers.
		before := m.trace(ctx, q.Service)
		before.mark(probe.OnThisHost(ctx, m.ownAPI(), nil))
		manifest := listener.Read(m.Want.Manifest(q.Service))
		if err := journal.Write(edits, clock.Now(ctx)); err != nil {
			return err
		}
		// From here the work is finished either way, even if the controller hangs up.
		ctx := context.WithoutCancel(ctx)
		tried := listener.Read(m.Want.Manifest(q.Service))
		cause := m.reconfigured(ctx, q, manifest, before)
		if cause == nil {
			m.out.Changes = changes
			return journal.Finish()
		}
		cause = fmt.Errorf("the API server did not come back with the new admission configuration (%w)", cause)
		if err := journal.Restore(); err != nil {
			return fmt.Errorf("%w, and the old files could not be put back (%w); %s lists them", cause, err, journal.Path())
		}
		// The old process may never have stopped, so any healthy one will do.
		if err := errors.Join(m.reconfigured(ctx, q, tried, traces{}), journal.Finish()); err != nil {
			return fmt.Errorf("%w. The old files are back, but it is not healthy with them either (%w); see its log", cause, err)
		}
		return fmt.Errorf("%w. The old files are back and it is healthy again; its log says what it refused", cause)
	})
}

// reconfigured restarts the API server, unless its manifest has changed and the kubelet therefore does.
func (m *machine) reconfigured(ctx context.Context, q wire.SetAdmission, oldManifest []byte, before traces) error {
	if !m.isPod(q.Service) || bytes.Equal(oldManifest, listener.Read(m.Want.Manifest(q.Service))) {
		if err := m.method(q.Service).launch(ctx, q.Service); err != nil {
			return err
		}
	}
	_, err := m.back(ctx, wire.Restart{Services: []string{q.Service}, Blind: q.Blind}, before)
	return err
}
