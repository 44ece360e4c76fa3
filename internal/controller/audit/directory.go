package audit

import (
	"crypto/x509"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// directory judges the CA directory's own certificates.
func (a *audit) directory() {
	c := a.c
	if c.DirectoryErr != nil {
		a.silent(c.CAHost, "the CA directory was left out", c.DirectoryErr)
	}
	if c.Directory == nil {
		return
	}
	if i := slices.IndexFunc(a.members, func(m *Member) bool { return m.have.StoreID != "" }); i >= 0 && !a.managed() {
		a.Find(judge.Place{Host: c.CAHost, Path: c.Directory.Path}, finding.Critical, change.Missing, a.fixes.site(),
			"it holds no CA, though %s got its files from a CA directory; correct pki_ca_dir, restore a backup, or adopt the hosts' CAs", a.members[i].Host.ID)
	}
	a.concerns()
	for _, subject := range []cadir.Subject{cadir.Encryption, cadir.ServiceAccount} {
		if rot := c.Directory.State.Rotations[subject]; rot != nil {
			a.Find(judge.Place{Host: c.CAHost, Path: c.Directory.Path}, finding.Warning, finding.Rotation, a.fixes.playbook("rotate_secrets", "-e", "pki_rotate_secrets="+string(subject)),
				"the rotation of the %s key is not finished: it is in its phase %s", subject, rot.Phase)
		}
	}
	var bundles []judge.Bundle
	for _, row := range c.Layout.CAs {
		ca := a.view.CAs[row.Name]
		if ca == nil {
			continue
		}
		at := judge.Place{Host: c.CAHost, Path: path.Join(c.Directory.Path, row.Cert)}
		certs := slices.Concat(ca.Chain, ca.Also, ca.Others)
		a.everywhere.Add(certs)
		bundles = append(bundles, judge.Bundle{Sighting: judge.Sighting{Place: at, RenewCA: a.fixes.renewCA(), NewCA: a.fixes.rotateCA(row.Name)}, Certs: certs})
		if len(ca.Also) > 0 {
			a.Find(at, finding.Warning, finding.Rotation, a.fixes.rotateCA(row.Name), "its rotation is not finished: hosts trust %q beside it", judge.ShortName(ca.Also[0]))
		}
		if slices.Contains(c.Directory.State.Keyless, row.Name) {
			a.Find(at, finding.Warning, change.Missing, a.fixes.rotateCA(row.Name), "its key was declared lost, so nothing can be renewed")
		}
	}
	a.SeeAll(bundles, a.everywhere)
}

// renamed reports whether a member has a certificate of a host that seems to have left. The next run finds that they are one.
func (a *audit) renamed(former string) bool {
	return slices.ContainsFunc(a.members, func(m *Member) bool {
		return slices.ContainsFunc(m.items, func(it layout.Item) bool {
			cert := m.have.Files[it.Path].Cert()
			return cert != nil && slices.Contains(a.c.Directory.Hosts[former].Serials, cadir.ShortSerial(cert))
		})
	})
}

// concerns reports what the CA host says is wrong with its directory.
func (a *audit) concerns() {
	dir := a.c.Directory
	at := func(rel string) judge.Place { return judge.Place{Host: a.c.CAHost, Path: path.Join(dir.Path, rel)} }
	for _, e := range dir.Exposed {
		a.Find(at(""), finding.Warning, change.Revoked, a.fixes.exposed(e, a.c.Layout, a.members), "%s", e.Problem())
	}
	agent := func(m *Member) bool { return !m.Host.Is(layout.ControlPlane) }
	if _, made := a.view.Secrets[layout.Passwd]; made && !a.view.AgentToken && slices.ContainsFunc(a.members, agent) {
		a.Find(at(""), finding.OK, change.Content, "", "agents hold the servers' password, which opens the datastore's copy of every CA key; "+
			`give them their own with pki_agent_token, and change the servers', by the steps under "Once a server has started" in docs/layouts/k3s.md`)
	}
	if dir.Loss != "" {
		a.Find(at(cadir.LedgerFile), finding.Critical, change.Content, a.fixes.site("-e", "pki_adopt=true"), "%s; the command does the second", dir.Loss)
	}
	for _, gone := range dir.Left {
		if !a.renamed(gone.Host) {
			a.Find(at(cadir.LedgerFile), finding.Warning, finding.Left, a.fixes.site("-e", "pki_retired_hosts="+strings.Join(append(slices.Clone(a.c.Settings.Retired), gone.Host), ",")), "%s", gone)
		}
	}
	if dir.Abandoned != "" {
		a.Find(at(""), finding.Warning, change.Content, a.fixes.on(a.c.CAHost, judge.List(dir.Path)), "%s", dir.Abandoned)
	}
	for _, row := range a.c.Layout.CAs {
		if signs := a.c.Layout.Signs; dir.Revoked[row.Name] > 0 && row.Name != signs.EtcdServer && row.Name != signs.EtcdPeer {
			a.Find(at(row.Cert), finding.OK, change.Revoked, a.fixes.rotateCA(row.Name), "Kubernetes reads no revocation list, and so accepts %s of this CA",
				finding.Plural(dir.Revoked[row.Name], "revoked certificate"))
		}
		if former := dir.Lingering[row.Name]; len(former) > 0 {
			a.Find(at(row.Cert), finding.Warning, finding.Rotation, a.fixes.rotateCA(row.Name),
				"hosts still trust %s, which it has replaced, and so accept all that the old key signs; the next rotation drops that too", former)
		}
	}
}

// dropped finds a file that trusts a CA which a rotation has dropped, as on a host that was rolled back.
func (a *audit) dropped(m *Member, it *layout.Item, file string, f *plan.File) {
	name, trusted := it.CA, f.Certs
	if f.Client != nil && it.Client != nil {
		name, trusted = it.Client.Trusts, f.Client.CA
	} else if it.Kind != layout.Trust {
		return
	}
	ca := a.view.CAs[name]
	if ca == nil || !slices.ContainsFunc(trusted, ca.Dropped) || othersKeep(it) || a.fixes.rotating {
		return
	}
	fix := a.fixes.playbook("renew", "--limit", m.Host.ID)
	if it.Bootstrap && m.have.Started {
		fix = a.fixes.rotateCA(name) // Only a rotation reaches the server's datastore.
	}
	m.said[remark{file, change.Content}] = true
	a.say(m, file, finding.Critical, change.Issuer, fix, "it still trusts %s, which was dropped", slices.DeleteFunc(slices.Clone(trusted), func(c *x509.Certificate) bool { return !ca.Dropped(c) }))
}

// strayKey finds a CA key on a host of a cluster that is to have none there. The command removes
// it only if the CA directory has it and no static pod reads it.
func (a *audit) strayKey(m *Member, it *layout.Item, file string, f *plan.File) {
	inDirectory := a.managed() && m.Host.ID == a.c.CAHost && strings.HasPrefix(file, a.c.Directory.Path+"/")
	if !m.Host.Cluster.ExternalCA || it.Presence != layout.Observed || inDirectory {
		return
	}
	remove := judge.Command("rm", "-f", file)
	if manifest := m.want.Manifest(layout.ServiceControllerManager); manifest != "" {
		// kubespray's manifests may name the file through a link to its folder.
		name := "/" + path.Base(file)
		if path.Base(path.Dir(file)) == "etcd" {
			name = "/etcd" + name
		}
		remove = "! " + judge.Command("grep", "-rsF", "-e", name, path.Dir(manifest)) + " && " + remove
	}
	fix := a.fixes.on(m.Host.ID, remove)
	_, trusted := m.trusted(it.CA)
	switch ca := a.view.CAs[it.CA]; {
	case len(f.Parts) > 0 && ca != nil && !ca.Keyless && ca.Keys().Knows(f.Parts):
	case len(f.Parts) > 0 && a.fixes.adopt && slices.Equal(trusted.KeyIDs(), f.Parts):
		fix = a.fixes.site() + " && " + fix // Adoption takes the key, or fails.
	default:
		fix = a.fixes.on(m.Host.ID, judge.Look(file))
	}
	a.say(m, file, finding.Warning, change.Content, fix, "it is a CA key, which pki_ca_keys_on_nodes keeps off the hosts; "+
		"it can go once the CA directory has it and the controller manager's manifest does not name it")
}

// enforcement finds an etcd that lets revoked certificates in.
func (a *audit) enforcement(m *Member, s wire.Served) {
	name, flag := a.c.Layout.Signs.EtcdServer, "--client-crl-file"
	if s.Peers {
		name, flag = a.c.Layout.Signs.EtcdPeer, "--peer-crl-file"
	}
	if !s.Listless || !a.managed() || a.c.Directory.Revoked[name] == 0 {
		return
	}
	advice := "its CA can sign no list, so replace the CA, as the command does"
	if i := slices.IndexFunc(m.items, func(it layout.Item) bool { return it.Kind == layout.CRL && it.CA == name }); i >= 0 && a.view.CAs[name].CRLSum != "" {
		advice = fmt.Sprintf("start it with %s %s, or replace the CA, as the command does", flag, m.items[i].Path)
	}
	a.Find(judge.Place{Host: m.Host.ID, Path: s.Address}, finding.Warning, change.Revoked, a.fixes.rotateCA(name),
		"etcd reads no revocation list here, and so accepts %s; %s", finding.Plural(a.c.Directory.Revoked[name], "revoked certificate"), advice)
}

// findLoneKeys marks the hosts whose encryption configuration an overwrite would take a key from.
func (a *audit) findLoneKeys() {
	copies := a.holdings(func(it *layout.Item) bool { return it.Secret == layout.EncryptionConfig })
	stored, made := a.view.Secrets[layout.EncryptionConfig]
	for _, h := range copies {
		h.loneKey = !stored.Knows(h.parts) && (made || slices.ContainsFunc(copies, func(other holding) bool {
			return len(other.parts) > 0 && len(plan.Without(h.parts, other.parts)) > 0
		}))
	}
}
