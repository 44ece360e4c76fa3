package audit

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Cluster is all that was learned of one cluster.
type Cluster struct {
	Name   string
	Layout *layout.Layout
	// Detected is set if the inventory does not name the layout.
	Detected bool
	// CAHost is empty if the inventory names none. Directory is nil then, and with a DirectoryErr.
	CAHost       string
	Directory    *wire.Overview
	DirectoryErr error
	Members      []*Member
	// Strangers are the Nodes that the inventory lacks.
	Strangers []string
	// Warnings are about the inventory.
	Warnings []string
	// Undone is set if kubespray would undo any change, so that only an adoption is carried out.
	Undone bool

	// Stated are those of the Limits that are no defaults, and CAValidFor is the inventory's, if any.
	Limits, Stated Limits
	CAValidFor     time.Duration
	Now            time.Time
	Caller         Caller
}

// A Member is one host and its answer, or the reason why there is none.
type Member struct {
	Host     layout.Host
	Answer   *wire.Audited
	Received time.Time
	Err      error
}

// A member is a Member that answered.
type member struct {
	*Member
	have *plan.Have
	// known is set if the CA directory has served this host. Any other is judged as leniently
	// as it would be adopted.
	known bool
	want  *layout.Want
	// items are the wanted ones, and then those that other programs keep.
	items   []layout.Item
	plan    *plan.Plan
	issuers *issuers
	// loneKey is set if it has an encryption key that the CA directory, or another host, lacks.
	loneKey bool
	// due holds the IDs of the items that the site playbook would renew for their age.
	due map[string]bool
	// said holds what has been found, so that the plan does not say it again.
	said map[finding]bool
}

type finding struct {
	path   string
	reason change.Reason
}

type audit struct {
	*judge
	c       *Cluster
	fixes   fixes
	view    *plan.View
	members []*member
	// onDisk holds the bytes of every leaf of every host.
	onDisk map[string]bool
}

// Judge returns the report on a cluster. It is a pure function.
func Judge(c *Cluster) *report.Report {
	a := &audit{judge: newJudge(c.Limits, c.Now), c: c, view: &plan.View{}, onDisk: map[string]bool{}}
	if c.Directory != nil && len(c.Directory.View.CAs) > 0 {
		a.view = c.Directory.View
	}
	a.caLimits = c.Limits.fit(c.Stated, Lifetime{ValidFor: c.CAValidFor})
	a.fixes = newFixes(c, a.managed())
	a.Cluster, a.Layout, a.Basis = c.Name, c.Layout.Name, a.basis()
	for _, warning := range c.Warnings {
		a.find(place{}, report.OK, change.Content, "", "%s", warning)
	}
	for _, node := range c.Strangers {
		a.find(place{host: node}, report.Warning, change.Missing, Command("kubectl", "get", "node", node, "-o", "wide"),
			"this Node is not in the inventory, so its certificates are neither audited nor renewed; "+
				"add it there, or list it in pki_retired_hosts if it has gone")
	}
	everywhere := newIssuers(nil)
	for _, m := range c.Members {
		a.admit(m, everywhere)
	}
	a.directory(everywhere)
	if a.nothingFound() {
		return a.finish()
	}
	for _, m := range a.members {
		a.plan(m)
	}
	census := a.census()
	a.findLoneKeys()
	if a.fixes.adopt {
		a.fixes.outvoted = a.outvoted()
	}
	for _, m := range a.members {
		a.state(m)
		a.files(m)
		a.encryption(m)
		a.drift(m, census)
		for _, served := range m.Answer.Served {
			a.listener(m, served)
			a.enforcement(m, served)
		}
	}
	a.compare()
	return a.finish()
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
func (a *audit) say(m *member, path string, severity report.Severity, reason change.Reason, fix, format string, args ...any) {
	if !m.said[finding{path, reason}] || path == "" {
		m.said[finding{path, reason}] = true
		if a.c.Undone && !a.fixes.adopt && fix == a.fixes.site() {
			fix, format = a.fixes.whoSigns(m), format+"; with force_etcd_cert_refresh: false, site mends nothing until the inventory has cert_management: none"
		}
		a.find(place{m.Host.ID, path}, severity, reason, fix, format, args...)
	}
}

func (a *audit) silent(name, effect string, err error) {
	reason, fix := change.Unreadable, a.fixes.operation("audit", "-v")
	if unreachable, ok := errors.AsType[*transport.UnreachableError](err); ok {
		reason, fix, err = report.Unreachable, a.fixes.reach(name), unreachable.Err
	}
	a.find(place{host: name}, report.Unknown, reason, fix, "%s: %v", effect, err)
}

func (a *audit) admit(in *Member, everywhere *issuers) {
	m, err := &member{Member: in, issuers: newIssuers(everywhere), due: map[string]bool{}, said: map[finding]bool{}}, in.Err
	if err == nil {
		m.have = in.Answer.Have
		m.want, err = a.wanted(m)
	}
	if a.Hosts = append(a.Hosts, report.Host{Name: in.Host.ID, Answered: err == nil}); err != nil {
		a.silent(in.Host.ID, "nothing is known of its files", err)
		return
	}
	a.Hosts[len(a.Hosts)-1].SkewSeconds = int64(m.skew() / time.Second)
	m.items = slices.Concat(m.want.Items, m.want.Foreign(in.Answer.KubeletDir))
	for _, f := range m.have.Files {
		m.issuers.add(f.Certs)
		everywhere.add(f.Certs)
		if cert := f.Cert(); cert != nil && isLeaf(cert) {
			a.onDisk[string(cert.Raw)] = true
		}
	}
	a.members = append(a.members, m)
}

// wanted is what the site playbook would ask of the host, with all that adoption keeps.
func (a *audit) wanted(m *member) (*layout.Want, error) {
	if a.managed() {
		if known := a.c.Directory.Hosts[m.Host.ID]; known != nil {
			m.known = true
			return a.view.Want(m.Host, known.Kept)
		}
	}
	bare, err := a.view.Want(m.Host, nil)
	if err != nil || len(m.have.Files) == 0 {
		return bare, err
	}
	kept := plan.Kept{}
	kept.KeepFiles(bare, m.have)
	for i := range bare.Items {
		if it := &bare.Items[i]; it.Cert != nil && m.have.Files[it.Path].Cert() != nil {
			kept.KeepNames(bare, it, m.have.Files[it.Path].Cert())
			kept.KeepIdentity(it, m.have.Files[it.Path].Cert())
		}
	}
	return a.view.Want(m.Host, kept)
}

// leafLimits returns the limits for an item's certificate, and makes the report's no longer than those.
func (a *audit) leafLimits(m *member, it *layout.Item) Limits {
	if it == nil || it.Cert == nil || plan.SelfRotated(it, m.have.Files[it.Path]) {
		return a.limits
	}
	l := a.limits.fit(a.c.Stated, Lifetime{it.Cert.ValidFor, m.Host.RenewBefore})
	a.WarningSeconds, a.CriticalSeconds = min(a.WarningSeconds, int64(l.Warning.Seconds())), min(a.CriticalSeconds, int64(l.Critical.Seconds()))
	return l
}

func (m *member) skew() time.Duration { return m.have.Clock.Sub(m.Received) }

// findCAs shows where a host's files are, or that they may not be read. To issue new ones could give a cluster a second CA.
const findCAs = `find /etc /var/lib/rancher -maxdepth 5 -name "*ca.crt" -o -name ca.pem`

// nothingFound gives one finding a host, and not one a file, when the audit looks in the wrong place.
func (a *audit) nothingFound() bool {
	if a.managed() || slices.ContainsFunc(a.members, func(m *member) bool { return len(m.have.Files) > 0 }) {
		return false
	}
	for _, m := range a.members {
		what := "of the layout " + a.c.Layout.Name + " in " + m.want.Host.Root
		if a.c.Detected {
			what = "of any layout"
		}
		a.say(m, m.Host.Root, report.Unknown, change.Missing, a.fixes.on(m.Host.ID, findCAs),
			"it has no file %s that this user can see; set pki_root, pki_layout or ansible_become, or else issue them with site", what)
	}
	return true
}

// directory judges the CA directory's own certificates.
func (a *audit) directory(everywhere *issuers) {
	c := a.c
	if c.DirectoryErr != nil {
		a.silent(c.CAHost, "the CA directory was left out", c.DirectoryErr)
	}
	if c.Directory == nil {
		return
	}
	if i := slices.IndexFunc(a.members, func(m *member) bool { return m.have.StoreID != "" }); i >= 0 && !a.managed() {
		a.find(place{c.CAHost, c.Directory.Path}, report.Critical, change.Missing, a.fixes.site(),
			"it holds no CA, though %s got its files from a CA directory; correct pki_ca_dir, restore a backup, or adopt the hosts' CAs", a.members[i].Host.ID)
	}
	a.concerns()
	for _, subject := range []cadir.Subject{cadir.Encryption, cadir.ServiceAccount} {
		if rot := c.Directory.State.Rotations[subject]; rot != nil {
			a.find(place{c.CAHost, c.Directory.Path}, report.Warning, report.Rotation, a.fixes.playbook("rotate_secrets", "-e", "pki_rotate_secrets="+string(subject)),
				"the rotation of the %s key is not finished: it is in its phase %s", subject, rot.Phase)
		}
	}
	var bundles []bundle
	for _, row := range c.Layout.CAs {
		ca := a.view.CAs[row.Name]
		if ca == nil {
			continue
		}
		at := place{c.CAHost, path.Join(c.Directory.Path, row.Cert)}
		certs := slices.Concat(ca.Chain, ca.Also, ca.Others)
		everywhere.add(certs)
		bundles = append(bundles, bundle{sighting{place: at, renewCA: a.fixes.renewCA(), newCA: a.fixes.rotateCA(row.Name)}, certs})
		if len(ca.Also) > 0 {
			a.find(at, report.Warning, report.Rotation, a.fixes.rotateCA(row.Name), "its rotation is not finished: hosts trust %q beside it", shortName(ca.Also[0]))
		}
		if slices.Contains(c.Directory.State.Keyless, row.Name) {
			a.find(at, report.Warning, change.Missing, a.fixes.rotateCA(row.Name), "its key was declared lost, so nothing can be renewed")
		}
	}
	a.seeAll(bundles, everywhere)
}

// A clock is read when the host answers, so this allows for the answer's way back.
const harmlessSkew = time.Minute

// state judges what is true of the host as a whole.
func (a *audit) state(m *member) {
	if skew := m.skew(); skew.Abs() > harmlessSkew {
		severity, effect := report.Warning, ""
		if -skew >= pki.Backdate {
			severity, effect = report.Critical, ", so it will refuse new certificates"
		}
		a.say(m, "", severity, report.ClockSkew, a.fixes.on(m.Host.ID, "timedatectl set-ntp true"), "its clock is %s %s that of the machine that runs the audit%s",
			report.Span(m.have.Clock, m.Received), map[bool]string{true: "ahead of", false: "behind"}[skew > 0], effect)
	}
	if fault := m.Answer.StateFault; fault != nil {
		a.say(m, "", report.Warning, change.Unreadable, a.fixes.state(m, fault), "%s", fault.Message)
	}
	if m.Answer.Interrupted {
		a.say(m, "", report.Critical, change.Content, a.fixes.site(), "an install was interrupted, so old and new files may be mixed")
	}
	// A restart by hand leaves this mark, so only a handshake can make it a finding.
	for _, service := range m.have.Pending {
		a.say(m, "", report.OK, report.Restart, a.fixes.reload(m, service), "%s has not been restarted by certwright since its files changed", service)
	}
}
