// Package migrate takes a cluster from PodSecurityPolicy to Pod Security Admission
// through its API. It keeps no state outside the cluster: each run reads how far the cluster has
// come, so every step can be repeated or resumed. It never lowers a label, and never
// loosens PSP until the API server is seen to refuse privileged pods without it. The
// server is asked about every template before and after that.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/internal/podsecurity/helm"
)

const (
	// Pod Security Admission is on by default from 1.23, and PSP is gone from 1.25.
	firstWithAdmission = 23
	firstWithoutPSP    = 25
	// parallel is how many namespaces are labelled or probed at once.
	parallel = 8
)

// A Call is the circumstances of a run.
type Call struct {
	context.Context
	// Check forbids any change.
	Check bool
	Warn  func(format string, args ...any)
}

// A migration is one run.
type migration struct {
	Call
	request *podsecurity.Request
	client  *server
	helm    *helm.Upgrader
	// impersonates is false if asking in another's name is known not to work.
	impersonates bool
	cluster
	changes []change.Change
	// done has a line for the report about each thing that was done besides the plan.
	done []string
	// probed is set once this run's probes have been tried. unproven is why the default cannot be counted on.
	probed   bool
	unproven error
	// open is set if one of them was admitted.
	open bool
}

// Run brings the cluster to the requested state. When it has to stop, it returns the
// plan and what it did by then, with the reason.
func Run(c Call, request *podsecurity.Request) (*podsecurity.Outcome, []change.Change, error) {
	if err := validate(request); err != nil {
		return nil, nil, err
	}
	client, err := connect(request.Kubeconfig, request.Context)
	if err != nil {
		return nil, nil, err
	}
	m := &migration{Call: c, request: request, client: client}
	m.exemptions = request.Servers.Exemptions
	m.helm = &helm.Upgrader{Client: client.Client, Kubeconfig: request.Kubeconfig, Context: request.Context, Charts: request.HelmCharts}
	if err := m.survey(); err != nil {
		return nil, nil, err
	}
	if err = m.preflight(); err == nil {
		err = m.act()
	}
	if !m.probed && m.hasPSP() && len(m.remaining()) == 0 {
		m.unproven = m.inferDefault()
	}
	return m.outcome(), m.changes, err
}

func validate(r *podsecurity.Request) error {
	for i, name := range r.ExemptNamespaces {
		if r.ExemptNamespaces[i] = strings.TrimSpace(name); validation.IsDNS1123Label(r.ExemptNamespaces[i]) != nil {
			return fmt.Errorf("exempt_namespaces: %.80q is not a namespace's name; list each in full, in lower case", name)
		}
	}
	for _, server := range r.APIServers {
		if u, err := url.Parse(server); err != nil || u.Scheme != "https" || u.Host == "" {
			return fmt.Errorf("api_servers: %.80q is not of the form https://host:port", server)
		}
	}
	if r.HelmUpgrade && r.State != wire.SecurityMigrated && r.State != wire.SecurityPlanned {
		return errors.New("helm_upgrade needs state: migrated, because a chart's pods lose their PSP with the upgrade")
	}
	return nil
}

func (m *migration) act() error {
	switch m.request.State {
	case wire.SecurityLabelled:
		return m.label()
	case wire.SecurityMigrated:
		for _, step := range []func() error{m.label, m.handOver, m.upgradeReleases} {
			if err := step(); err != nil {
				return err
			}
		}
	case wire.SecurityReverted:
		return m.revert()
	case wire.SecurityRepaired:
		return m.repairReleases()
	case wire.SecurityReady:
		return m.gate()
	}
	return nil
}

func (m *migration) record(path string, action change.Action, before, after string) {
	reason := change.Content
	if action == change.Create {
		reason = change.Missing
	}
	m.changes = append(m.changes, change.Change{Path: path, Action: action, Reason: reason, Before: before, After: after})
}

// some joins the first few items of a list that may be very long.
func some(items []string, separator string) string {
	const shown = 10
	if len(items) > shown {
		items = append(slices.Clone(items[:shown]), fmt.Sprintf("and %d more", len(items)-shown))
	}
	return strings.Join(items, separator)
}
