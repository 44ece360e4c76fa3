package authority

import (
	"cmp"
	"fmt"
	"iter"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/words"
)

const waysOut = "Adopt what the hosts have (pki_adopt: true), restore the CA directory from a backup (certwright restore), " +
	"or correct pki_ca_host and pki_ca_dir. To rotate to a new CA, adopt first and then run the rotate_ca playbook"

// material adopts, makes and renews CAs and secrets, in memory.
func (r *signing) material() error {
	if err := checkSigners(r.store, &r.CA); err != nil {
		return err
	}
	if r.Adopt {
		if err := r.adopt(); err != nil {
			return err
		}
		for i := range r.store.Changes {
			r.store.Changes[i].Detail = "adopted from the hosts"
		}
	}
	before := r.view
	cas := unmade(r.store, before)
	var needSecrets bool
	for _, m := range r.Hosts {
		lacking, secrets := before.Lacks(m.bare)
		cas, needSecrets = plan.Union(cas, lacking...), needSecrets || len(secrets) > 0
	}
	if (len(cas) > 0 || needSecrets) && !r.Complete {
		return errNeedAll
	}
	for _, name := range cas {
		if err := r.guardCA(name); err != nil {
			return err
		}
	}
	if needSecrets {
		if err := r.guardConfigured(); err != nil {
			return err
		}
	}
	if err := r.guardSharedRoot(len(cas) > 0); err != nil {
		return err
	}
	if err := MakeCAs(r.store, &r.CA, cas); err != nil {
		return err
	}
	if err := maintain(r.store, &r.CASettings, !r.AdoptOnly); err != nil {
		return err
	}
	if err := secrets(r.store, &r.Secrets, needSecrets); err != nil {
		return err
	}
	if err := cmp.Or(r.takeLists(), r.keepKeysOff()); err != nil {
		return err
	}
	if err := r.refresh(); err != nil {
		return err
	}
	return r.guardSecrets(before)
}

// unmade names the declared CAs that the directory lacks. They are made whether or not a host needs them, since a module may.
func unmade(s *store.Store, v *plan.View) (names []string) {
	for _, row := range s.Layout.CAs {
		if row.Declared && v.CAs[row.Name] == nil {
			names = append(names, row.Name)
		}
	}
	return names
}

// guardCA refuses to make a CA of which any host has a trace.
func (r *signing) guardCA(name string) error {
	if row := r.store.Layout.CA(name); row.Former != "" && r.store.Has(row.Former+".crt") {
		return nil // It is not made but renamed, and the plans then show whether the hosts agree.
	}
	var traces words.Tally
	for _, m := range r.Hosts {
		have := m.Report.Have
		if path := have.Trace(m.bare, name); path != "" && !m.Host.Overwrite {
			what := filepath.Base(path)
			if f := have.Files[path]; f.Cert() != nil {
				what = fmt.Sprintf("%s in %s", f.Certs[:1], what)
			}
			traces.Add(what, m.Host.ID)
		} else if have.Started && !r.store.Layout.IsDeclared(name) {
			traces.Add("a server or agent that has already started", m.Host.ID)
		}
	}
	if len(traces) == 0 {
		return nil
	}
	ways := waysOut
	if r.Adopt && r.store.Layout.IsDeclared(name) {
		ways = "A declared CA is adopted from an entry's ca_file, and no host has one. Restore the CA directory from a backup (certwright restore), " +
			"or put the CA's certificate in a ca_file, or move these files away to get a new CA"
	}
	return fmt.Errorf("the CA directory %s has no %s, but the cluster already has a CA, so no second one is made:\n%s\n%s",
		r.store.Path, r.store.Layout.CA(name).Cert, traces, ways)
}

// guardSharedRoot keeps CAs with a parent from a cluster that would trust the parent too.
// A cluster that has them already is served, since stopping its renewals would close nothing.
func (r *signing) guardSharedRoot(making bool) error {
	refusal := allowSharedRoot(r.store.Layout, &r.CA)
	if refusal == nil || (making && r.CA.HasParent()) {
		return refusal
	}
	// cluster_ca may have made or imported them.
	cas, _ := r.store.CAs.All() // The view has read each.
	for _, ca := range cas {
		if !sharesRoot(r.store, ca) || slices.ContainsFunc(r.Hosts, func(m *member) bool { return m.Report.Have.Trace(m.bare, ca.Name) != "" }) {
			continue
		}
		if served, err := r.store.Hosts(); err != nil || len(served) > 0 {
			return err
		}
		if !r.Complete {
			return errNeedAll
		}
		return refusal
	}
	return nil
}

// guardSecrets refuses a new secret of which a host has one already, and any new or
// changed one that a server which has started keeps in its datastore.
func (r *signing) guardSecrets(before *plan.View) error {
	for _, row := range r.store.Layout.Secrets {
		old, existed := before.Secrets[row.Name]
		if row.From != "" || slices.Equal(old.Parts, r.view.Secrets[row.Name].Parts) {
			continue
		}
		if !r.Complete {
			return errNeedAll
		}
		var holders, started words.Tally
		for m, it := range r.items(func(it *layout.Item) bool {
			return it.Kind == layout.Shared && (it.Secret == row.Name || r.store.Layout.Secret(it.Secret).From == row.Name)
		}) {
			have := m.Report.Have
			if !existed && have.Files[it.Path] != nil && !m.Host.Overwrite {
				holders.Add(it.Path, m.Host.ID)
			}
			// Adding the server's row to a passwd that has only the node's changes no password.
			if it.Bootstrap && have.Started && it.Secret == row.Name && (!existed || r.Secrets.Passwords != secret.Passwords{}) {
				started.Add(it.Path, m.Host.ID)
			}
		}
		if len(holders) > 0 {
			return fmt.Errorf("the CA directory %s has no %s, but the cluster already has one, so no second one is made:\n%s\n%s", r.store.Path, row.Path, holders, waysOut)
		}
		if program := r.store.Layout.Program; len(started) > 0 {
			return fmt.Errorf("%s would change, but these servers have started and would then refuse to start again:\n%s\n"+
				"Make the change with \"%s token rotate\" or \"%[3]s secrets-encrypt\", and then take it over with pki_adopt: true; "+
				"or put pki_token, pki_agent_token and pki_encrypt_secrets back as they were", row.Path, started, program)
		}
	}
	return nil
}

// items yields each host's items that match.
func (r *signing) items(match func(*layout.Item) bool) iter.Seq2[*member, *layout.Item] {
	return func(yield func(*member, *layout.Item) bool) {
		for _, m := range r.Hosts {
			for it := range m.bare.All() {
				if match(it) && !yield(m, it) {
					return
				}
			}
		}
	}
}

// guardConfigured takes the configuration of k3s or RKE2 as evidence, before a first CA or password is made.
func (r *signing) guardConfigured() error {
	if _, made := r.view.Secrets[layout.Passwd]; made || !r.store.Layout.Datastore {
		return nil
	}
	program := r.store.Layout.Program
	if len(r.view.CAs) == 0 && len(r.Hosts) > 0 && !slices.ContainsFunc(r.Hosts, func(m *member) bool { return m.Host.Overwrite || !m.Host.Rancher().Joins }) {
		return fmt.Errorf("every host's %s is configured to join a server, so the cluster has its CAs elsewhere, and no second set is made; "+
			"add a server that runs to the inventory and set pki_adopt: true, or take the option server off the one that is to start first", program)
	}
	var unknown words.Tally
	for _, m := range r.Hosts {
		if file := m.Host.Rancher().TokenIn; file != "" && r.Secrets.Passwords.Server == "" {
			unknown.Add("the token in "+file+" (pki_token)", m.Host.ID)
		}
		if file := m.Host.Rancher().AgentTokenIn; file != "" && r.Secrets.Passwords.Node == "" {
			unknown.Add("the agent token in "+file+" (pki_agent_token)", m.Host.ID)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	// A snapshot of the datastore opens only with the password, so nobody may be wrong about which that is.
	return fmt.Errorf("%s is configured with a password that the inventory lacks, and a random one would replace it, so nothing is made:\n%s\n"+
		"Give the same in that variable, or take it out of the file", program, unknown)
}
