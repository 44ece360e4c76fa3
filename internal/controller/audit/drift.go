package audit

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// A census says which items, by ID, and which CAs, by name, exist on any host.
type census struct {
	items, cas map[string]bool
	// agreeing counts the hosts that have an item and are in no conflict with the CA directory.
	agreeing map[string]int
	// etcd is set if any host has an etcd member's certificate.
	etcd bool
}

func (a *audit) takeCensus() {
	c := census{items: map[string]bool{}, cas: map[string]bool{}, agreeing: map[string]int{}}
	for _, m := range a.members {
		for it := range m.want.All() {
			if m.have.Files[it.Path] != nil || m.have.Files[it.KeyPath] != nil {
				c.items[it.ID], c.cas[it.CA] = true, true
				if f := m.have.Files[it.Path]; f != nil && f.Damage+f.Denied == "" && len(m.plan.Conflicts) == 0 {
					c.agreeing[it.ID]++
				}
				c.etcd = c.etcd || it.Kind == layout.Leaf && slices.Contains(it.Restart, layout.ServiceEtcd)
			}
		}
	}
	a.census = c
}

// excuse says why a healthy cluster that certwright did not make may lack a file, if it may.
func (c census) excuse(m *Member, it *layout.Item) string {
	switch {
	case it.Kind == layout.CAKey && !m.want.Layout.Datastore:
		return "the CA's key is kept elsewhere"
	case c.items[it.ID] || !m.want.Layout.Kubernetes:
		return ""
	case it.CA == m.want.Layout.Signs.EtcdServer && (!c.cas[it.CA] || !c.etcd && m.Host.Cluster.NoEtcdGroup && !m.want.Layout.Datastore):
		return "etcd seems to run elsewhere"
	case it.Kind == layout.Shared && m.want.Layout.Secret(it.Secret).From != "" && it.Secret != layout.ServiceAccountPub:
		return "older releases have no such file"
	case it.Kind == layout.Kubeconfig && len(it.Restart) == 0:
		return "no service needs it"
	}
	return ""
}

// plan works out what the site playbook would do on the host.
func (a *audit) plan(m *Member) {
	for it := range m.want.All() {
		if it.Cert == nil {
			continue
		}
		m.due[it.ID] = due(m, it, a.Time)
		if cert := m.have.Files[it.Path].Cert(); m.known && m.due[it.ID] && !plan.SelfRotated(it, m.have.Files[it.Path]) {
			if severity, _ := a.Urgency(cert.NotAfter, a.leafLimits(m, it)); severity == finding.OK {
				a.sayForSite(m, it.Path, finding.OK, change.Expiring, "it %s, and is due for renewal", finding.Ends(cert.NotAfter, a.Time))
			}
		}
	}
	// Dates are judged by the audit's thresholds.
	m.plan = plan.Make(plan.Input{Want: m.want, Have: m.have, View: a.view, Now: a.Time, Ageless: true})
}

// drift reports what that would change, or would stop at.
func (a *audit) drift(m *Member) {
	p := m.plan
	for _, problem := range p.Conflicts {
		// Overwriting a host from a directory that is itself out of date would lock the cluster out.
		fix, advice := a.fixes.site("-e", "pki_adopt=true"), "find out which is right; the command has the CA directory follow the hosts"
		if !slices.ContainsFunc(p.Conflicts, func(o plan.Problem) bool { return o.Item == nil || a.census.agreeing[o.Item.ID] == 0 }) && !m.loneKey {
			fix, advice = a.fixes.overwrite(m), "other hosts agree with the directory, so the command overwrites this host's copy"
		}
		if m.loneKey {
			advice = "its key may have written Secrets, so it must not be overwritten; the command has the CA directory take it over, or says who has which"
		}
		a.say(m, pathOf(problem), finding.Critical, problem.Reason, fix, "%s; %s", aboutItem(problem), advice)
	}
	for _, problem := range p.Obstacles {
		if problem.Reason != change.Unreadable && m.known {
			a.say(m, pathOf(problem), finding.Warning, problem.Reason, a.fixes.obstacle(m, problem), "%s", problem.Message)
		}
	}
	for _, step := range p.Steps {
		for _, ch := range step.Changes {
			a.change(m, step, ch)
		}
	}
	for _, warning := range p.Warnings {
		if m.known {
			a.say(m, "", finding.OK, change.Content, "", "%s", warning)
		}
	}
}

// due reports whether the site playbook would renew the item for its age.
func due(m *Member, it *layout.Item, now time.Time) bool {
	f, key := m.have.Files[it.Path], m.have.Files[cmp.Or(it.KeyPath, it.Path)]
	return plan.Leaf{Want: it.Cert, Cert: f, Key: key, Now: now}.Check().Reason == change.Expiring
}

func pathOf(p plan.Problem) string {
	if p.Item == nil {
		return ""
	}
	return p.Item.Path
}

// aboutItem words a problem for a finding, which names the item's file already.
func aboutItem(p plan.Problem) string {
	if rest, ok := strings.CutPrefix(p.Message, p.Path+" "); ok && p.Path == pathOf(p) {
		return "it " + rest
	}
	return p.Message
}

func (a *audit) change(m *Member, step *plan.Step, ch change.Change) {
	it, f := step.Item, m.have.Files[ch.Path]
	severity := finding.Warning
	var message string
	switch cert := f.Cert(); {
	case ch.Action == change.Remove:
		ch.Reason, message = change.Content, "it is the key of a CA that has been dropped"
	case f == nil:
		severity, ch.Reason, message = finding.Critical, change.Missing, "it does not exist"
		if it.Kind == layout.Link || it.Kind == layout.Text || it.Kind == layout.BareKey {
			severity = finding.Warning
		}
		if it.Demanded != "" {
			severity, message = finding.Warning, message+", and "+it.Demanded
		}
		if m.have.Files[it.Former] != nil || ch.Path == it.KeyPath && m.have.Files[it.Path] == nil {
			return
		}
		if why := a.census.excuse(m, it); why != "" && !m.known && len(m.have.Files) > 0 {
			a.say(m, ch.Path, finding.OK, change.Missing, "", "it does not exist; %s", why)
			return
		}
	case ch.Reason == change.Mode || ch.Reason == change.Owner:
		if message = wrongAccess(step, ch, f); !m.known {
			return
		}
	case ch.Reason == change.Content && step.Issue != nil:
		if ch.Path == it.Path {
			message = fmt.Sprintf("it %s, and pki_valid_for asks for %s", finding.Ends(cert.NotAfter, a.Time), pki.FormatDuration(it.Cert.ValidFor))
		}
	case ch.Reason == change.Content:
		if message = staleContent(it, f); !a.managed() {
			return
		}
	case cert == nil && f.Client != nil && f.Damage == "":
		if ch.Reason, message = change.Content, "it embeds no certificate, so what it logs in with was not looked at"; !m.known {
			severity = finding.OK
		}
	case it.Kind == layout.CRL && ch.Reason == change.Revoked:
		message = "it is not the CA directory's newest list, so a revoked client may still get in"
	case ch.Path == it.KeyPath || f.Damage != "":
		return // The certificate, or the damage, has the finding.
	case cert == nil:
		message = staleContent(it, f)
	default:
		message = misfit(it.Cert, cert, ch.Reason)
	}
	if message != "" {
		a.sayForSite(m, ch.Path, severity, ch.Reason, "%s", message)
	}
}

func wrongAccess(step *plan.Step, ch change.Change, f *plan.File) string {
	want := step.AccessOf(ch.Path)
	if ch.Reason == change.Mode {
		return fmt.Sprintf("its mode is %04o, and should be %04o", f.Mode, want.Mode)
	}
	return fmt.Sprintf("its owner is %s, and should be %s", plan.OwnerText(f.Owner), plan.OwnerText(want.Owner))
}

func staleContent(it *layout.Item, f *plan.File) string {
	if f.Client != nil && !plan.SameServer(it.Client, f.Client.Server) {
		return fmt.Sprintf("its server is %s, and should be %s", f.Client.Server, it.Client.Server)
	}
	return "it is not what the CA directory and the inventory call for"
}

// misfit words the reasons that only the inventory and the CA directory give. The rest have been judged.
func misfit(want *layout.Cert, cert *x509.Certificate, reason change.Reason) string {
	switch t := pki.TypeOf(cert.PublicKey); {
	case reason == change.Issuer:
		return "the CA directory's present CA did not sign it"
	case reason == change.KeyType && !t.Weak():
		return fmt.Sprintf("its key is %s, and should be %s", t, want.KeyType)
	case reason == change.Usage:
		return fmt.Sprintf("its usage is %q, and should be %q", pki.UsageOf(cert), want.Usage)
	case reason == change.Subject:
		return fmt.Sprintf("its subject is %q, and should have the name %q and the groups %q", cert.Subject.String(), want.CommonName, want.Groups)
	case reason == change.Names:
		var faults []string
		if lacks := plan.Without(want.Names, pki.NamesOf(cert)); len(lacks) > 0 {
			faults = append(faults, "lacks "+strings.Join(lacks, ", "))
		}
		if extra := plan.ExtraNames(want, cert); len(extra) > 0 {
			faults = append(faults, "has "+strings.Join(extra, ", ")+", which the inventory does not")
		}
		return "it " + strings.Join(faults, "; it ")
	}
	return ""
}
