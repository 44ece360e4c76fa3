package authority

import (
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// caPrefix tells a CA's key from a secret in cadir.Host.Shared.
const caPrefix = "ca:"

// held names the CA keys and secrets that a host has or is about to get, with those that it ever had.
func held(m *member, before []string) []string {
	names := slices.Clone(before)
	for it := range m.want.All() {
		_, f := m.Report.Have.Found(it)
		if f == nil && !slices.ContainsFunc(m.plan.Steps, func(s *plan.Step) bool { return s.Item == it }) {
			continue
		}
		switch {
		case it.Kind == layout.CAKey:
			names = append(names, caPrefix+it.CA)
		case it.Kind == layout.Shared && (it.Secret == layout.AgentToken || plan.Format(m.want.Layout, it).Irreplaceable()):
			names = append(names, it.Secret)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// inUse names the keys or passwords that the cluster accepts under a name from held.
func inUse(s *store.Store, name string) ([]string, error) {
	if caName, isCA := strings.CutPrefix(name, caPrefix); isCA {
		ca, err := s.CAs.Get(caName)
		if ca == nil {
			return nil, err
		}
		return ca.Public.Trusted().KeyIDs(), nil
	}
	// An old service-account key is accepted for as long as its public half is listed.
	source := map[string]string{layout.AgentToken: layout.Passwd, layout.ServiceAccountKey: layout.ServiceAccountPub}[name]
	if s.Layout.Secret(source) == nil {
		source = name
	}
	data, err := s.Secrets.Get(source)
	if data == nil {
		return nil, err
	}
	return secret.Parts(s.Layout.Secret(source).Format, data, []byte(s.State.ID))
}

// onePassword reports whether agents join with the servers' password.
func onePassword(s *store.Store) bool {
	data, _ := s.Secrets.Get(layout.Passwd) // inUse has read it.
	p, err := secret.ReadPasswords(data)
	return err == nil && p.Server == p.Node
}

// expose notes the shared keys that revoked hosts had.
func expose(s *store.Store, holders []string) error {
	known, err := s.Hosts()
	if err != nil {
		return err
	}
	var exposures []ledger.Exposure
	for _, holder := range holders {
		if known[holder] == nil {
			continue
		}
		for _, name := range known[holder].Shared {
			parts, err := inUse(s, name)
			if err != nil {
				return err
			}
			// An agent knows only the last password, unless both are one. Of encryption providers, only the first is sure to be a key.
			if n := len(parts); name == layout.AgentToken && n > 0 && !onePassword(s) {
				parts = parts[n-1:]
			} else if name == layout.EncryptionConfig && n > 0 {
				parts = parts[:1]
			}
			exposures = append(exposures, ledger.Exposure{Host: holder, Name: name, Parts: parts})
		}
	}
	var all []ledger.Exposure
	err = s.ReadJSON(cadir.ExposedFile, &all)
	if more := ledger.NewExposures(all, exposures); err == nil && len(more) > 0 {
		s.Update(cadir.ExposedFile, cadir.Encode(append(all, more...)), 0o600, change.Change{Reason: change.Revoked})
	}
	return err
}

// Exposed lists the exposures.
func Exposed(s *store.Store) ([]wire.Exposure, error) {
	var exposures []ledger.Exposure
	if err := s.ReadJSON(cadir.ExposedFile, &exposures); err != nil {
		return nil, err
	}
	var holders words.Tally
	for _, e := range exposures {
		current, err := inUse(s, e.Name)
		if err != nil {
			return nil, err
		}
		if len(plan.Without(e.Parts, current)) < len(e.Parts) {
			if e.Name == layout.AgentToken && (onePassword(s) || slices.Contains(e.Parts, current[0])) {
				e.Name = layout.ServerToken
			}
			holders.Add(e.Name, e.Host)
		}
	}
	var all []wire.Exposure
	for _, row := range holders {
		e := replacement(s.Layout, row.What)
		e.Hosts = row.Hosts
		all = append(all, e)
	}
	return all, nil
}

func replacement(l *layout.Layout, name string) wire.Exposure {
	if ca, isCA := strings.CutPrefix(name, caPrefix); isCA {
		return wire.Exposure{CA: ca, What: "the key of the CA " + ca, Rotation: cadir.CAs}
	}
	e := wire.Exposure{Secret: name}
	// Only this command stores a changed password. A server whose passwd is newer than the datastore's does not start again.
	rotateTokens := l.Program + " token rotate; before any restart, put the new tokens in the files that each node's 50-certwright.yaml names " +
		"or, without that, in its configuration; then run site with pki_adopt: true"
	switch name {
	case layout.ServiceAccountKey:
		e.What, e.Rotation = "the service-account key", cadir.ServiceAccount
	case layout.EncryptionConfig:
		e.What, e.Rotation = "the key that encrypts Secrets", cadir.Encryption
	case layout.IPsecKey:
		e.What, e.ByHand = "the IPsec key", "no command does; only flannel's IPsec backend uses it"
	case layout.AgentToken:
		e.What, e.ByHand = "the agents' join token", "give one server a new agent token and restart it; then, there, "+rotateTokens
	case layout.ServerToken:
		e.What = "the servers' password (it opens the datastore's copy of every CA key)"
		e.ByHand = "give one server an agent token of its own and restart it; then, there, " + rotateTokens
	default:
		e.What, e.ByHand = "the join tokens", rotateTokens
	}
	return e
}
