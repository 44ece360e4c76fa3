package audit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Cluster is all that was learned of one cluster.
type Cluster struct {
	*config.Cluster
	// Detected is set if the inventory does not name the layout.
	Detected bool
	// Directory is nil without a CA host, and with a DirectoryErr.
	Directory    *wire.Overview
	DirectoryErr error
	Members      []*Member
	// Strangers are the Nodes that the inventory lacks.
	Strangers []string
	// Warnings are about the inventory.
	Warnings []string
	// Stated are those of the Limits that are no defaults.
	Limits, Stated judge.Limits
	Now            time.Time
	Caller         Caller

	// runs has a Run for each layout that the cluster may have.
	runs []*site.Run
	salt []byte
}

// A Member is one host and its answer, or the reason why there is none.
type Member struct {
	Host     layout.Host
	Answer   *wire.Audited
	Received time.Time
	Err      error

	// The rest is worked out for one that answered.
	have *plan.Have
	// known is set if the CA directory has served this host. Any other is judged as leniently
	// as it would be adopted.
	known bool
	want  *layout.Want
	// items are the wanted ones, and then those that other programs keep.
	items   []layout.Item
	plan    *plan.Plan
	issuers *judge.Issuers
	// loneKey is set if it has an encryption key that the CA directory, or another host, lacks.
	loneKey bool
	// due holds the IDs of the items that the site playbook would renew for their age.
	due map[string]bool
	// said holds what has been found, so that the plan does not say it again.
	said map[remark]bool
}

type remark struct {
	path   string
	reason change.Reason
}

type audit struct {
	*judge.Judge
	c       *Cluster
	fixes   fixes
	view    *plan.View
	members []*Member
	// everywhere has the CAs of all hosts and of the CA directory.
	everywhere *judge.Issuers
	census     census
	// onDisk holds the bytes of every leaf of every host.
	onDisk map[string]bool
}

// managed reports whether there is a CA directory to judge against.
func (a *audit) managed() bool { return len(a.view.CAs) > 0 }

func (a *audit) basis() string {
	text := "Layout " + a.c.Layout.Name
	if a.c.Detected {
		text += " (detected)"
	}
	if a.managed() {
		return fmt.Sprintf("%s, judged against the CA directory %s on %s.", text, a.c.Directory.Path, a.c.CAHost)
	}
	return text + ", judged against the hosts' own CAs."
}

// say records a finding about one of the host's files, unless that reason has been given for it.
func (a *audit) say(m *Member, path string, severity finding.Severity, reason change.Reason, fix, format string, args ...any) {
	if !m.said[remark{path, reason}] || path == "" {
		m.said[remark{path, reason}] = true
		a.Find(judge.Place{Host: m.Host.ID, Path: path}, severity, reason, fix, format, args...)
	}
}

// sayForSite is say for what the site playbook mends, provided that it may run.
func (a *audit) sayForSite(m *Member, path string, severity finding.Severity, reason change.Reason, format string, args ...any) {
	fix := a.fixes.site()
	if a.c.Undone && !a.fixes.adopt {
		fix, format = a.fixes.whoSigns(m), format+"; with force_etcd_cert_refresh: false, site mends nothing until the inventory has cert_management: none"
	}
	a.say(m, path, severity, reason, fix, format, args...)
}

// sayReplace is say for what new files for the item would mend.
func (a *audit) sayReplace(m *Member, it *layout.Item, path string, severity finding.Severity, reason change.Reason, format string, args ...any) {
	if fix := a.fixes.beyondSite(m, it); fix != "" {
		a.say(m, path, severity, reason, fix, format, args...)
	} else {
		a.sayForSite(m, path, severity, reason, format, args...)
	}
}

func (a *audit) silent(name, effect string, err error) {
	reason, fix := change.Unreadable, a.fixes.operation("audit", "-v")
	if unreachable, ok := errors.AsType[*transport.UnreachableError](err); ok {
		reason, fix, err = finding.Unreachable, a.fixes.reach(name), unreachable.Err
	}
	a.Find(judge.Place{Host: name}, finding.Unknown, reason, fix, "%s: %v", effect, err)
}

func (a *audit) admit(m *Member) {
	if m.Err != nil {
		a.Hosts = append(a.Hosts, finding.Host{Name: m.Host.ID})
		a.silent(m.Host.ID, "nothing is known of its files", m.Err)
		return
	}
	m.have, m.issuers, m.due, m.said = m.Answer.Have, judge.NewIssuers(a.everywhere), map[string]bool{}, map[remark]bool{}
	m.want = a.wanted(m)
	a.Hosts = append(a.Hosts, finding.Host{Name: m.Host.ID, Answered: true, SkewSeconds: int64(m.skew() / time.Second)})
	m.items = slices.Concat(m.want.Items, m.want.Foreign(m.Answer.KubeletDir))
	for _, f := range m.have.Files {
		m.issuers.Add(f.Certs)
		a.everywhere.Add(f.Certs)
		if cert := f.Cert(); cert != nil && judge.IsLeaf(cert) {
			a.onDisk[string(cert.Raw)] = true
		}
	}
	a.members = append(a.members, m)
}

// wanted is what the site playbook would ask of the host, with all that adoption keeps.
func (a *audit) wanted(m *Member) *layout.Want {
	if a.managed() {
		if known := a.c.Directory.Hosts[m.Host.ID]; known != nil {
			m.known = true
			return a.view.Want(m.Host, known.Kept)
		}
	}
	bare := a.view.Want(m.Host, nil)
	if len(m.have.Files) == 0 {
		return bare
	}
	kept := plan.Kept{}
	kept.KeepFiles(bare, m.have)
	for it := range bare.All() {
		if cert := m.have.Files[it.Path].Cert(); it.Cert != nil && cert != nil {
			kept.KeepNames(bare, it, cert)
			kept.KeepIdentity(it, cert)
		}
	}
	return a.view.Want(m.Host, kept)
}

// leafLimits returns the limits for an item's certificate, and makes the report's no longer than those.
func (a *audit) leafLimits(m *Member, it *layout.Item) judge.Limits {
	if it == nil || it.Cert == nil || plan.SelfRotated(it, m.have.Files[it.Path]) {
		return a.Limits
	}
	l := a.Limits.Fit(a.c.Stated, judge.Lifetime{ValidFor: it.Cert.ValidFor, RenewBefore: it.Cert.RenewBefore})
	a.WarningSeconds, a.CriticalSeconds = min(a.WarningSeconds, int64(l.Warning.Seconds())), min(a.CriticalSeconds, int64(l.Critical.Seconds()))
	return l
}

func (m *Member) skew() time.Duration { return m.have.Clock.Sub(m.Received) }

// findCAs shows where a host's files are, or that they may not be read. To issue new ones could give a cluster a second CA.
const findCAs = `find /etc /var/lib/rancher -maxdepth 5 -name "*ca.crt" -o -name ca.pem`

// nothingFound gives one finding a host, and not one a file, when the audit looks in the wrong place.
func (a *audit) nothingFound() bool {
	if a.managed() || slices.ContainsFunc(a.members, func(m *Member) bool { return len(m.have.Files) > 0 }) {
		return false
	}
	for _, m := range a.members {
		what := "of the layout " + a.c.Layout.Name + " in " + m.want.Host.Root
		if a.c.Detected {
			what = "of any layout"
		}
		a.say(m, m.Host.Root, finding.Unknown, change.Missing, a.fixes.on(m.Host.ID, findCAs),
			"it has no file %s that this user can see; set pki_root, pki_layout or ansible_become, or else issue them with site", what)
	}
	return true
}
