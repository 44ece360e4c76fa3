package store

import (
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
)

// View returns the directory's public side as it will be after Commit, with secrets named under salt.
func (s *Store) View(salt []byte) (*plan.View, error) {
	v := &plan.View{OffNodes: s.State.OffNodes, CAs: map[string]*plan.Authority{}, Secrets: map[string]plan.Secret{}}
	v.Generation, v.Marks = s.next()
	if s.saved != nil || len(s.pending) > 0 || s.Ledger.Waiting() {
		v.ID = s.State.ID
	}
	cas, err := s.CAs.All()
	if err != nil {
		return nil, err
	}
	for _, ca := range cas {
		v.CAs[ca.Name], ca.Public.Outgoing = ca.Public, s.Rotation.outgoing(ca)
	}
	for _, row := range s.Layout.Secrets {
		data, err := s.Secrets.Get(row.Name)
		if err != nil && !s.options.Public {
			return nil, err
		}
		if data == nil {
			continue
		}
		var view plan.Secret
		if view.Parts, err = secret.Parts(row.Format, data, salt); err != nil {
			return nil, err
		}
		if row.Path != "" {
			for _, old := range s.retired(row.Path) {
				parts, _ := secret.Parts(row.Format, old, salt) // A damaged file was never on a host.
				view.Retired = append(view.Retired, parts...)
			}
		}
		v.Secrets[row.Name] = view
		v.Encrypt = v.Encrypt || row.Name == layout.EncryptionConfig
		if row.Format == secret.Passwd {
			p, _ := secret.ReadPasswords(data) // Parts has read it.
			v.AgentToken = p.Server != "" && p.Node != p.Server
		}
	}
	v.LeftOut = slices.DeleteFunc(slices.Clone(s.State.LeftOut), func(name string) bool { return v.CAs[name] != nil || v.Secrets[name].Parts != nil })
	v.Revoked, err = s.Ledger.Revoked()
	return v, err
}

// Hosts returns the hosts that the roles have served, by inventory name.
func (s *Store) Hosts() (map[string]*cadir.Host, error) {
	if s.hosts != nil {
		return s.hosts, nil
	}
	hosts := map[string]*cadir.Host{}
	err := s.ReadJSON(cadir.HostsFile, &hosts)
	damaged := hosts == nil
	for _, h := range hosts {
		damaged = damaged || h == nil || slices.Contains(slices.Collect(maps.Values(h.Kept)), nil)
	}
	if err == nil && damaged {
		err = fmt.Errorf("%s is damaged (it holds a null); restore it from a backup", s.Abs(cadir.HostsFile))
	}
	return hosts, err
}

// PutHosts replaces them.
func (s *Store) PutHosts(hosts map[string]*cadir.Host) {
	s.hosts = hosts
}

// Outdated reports whether Commit has any change to write.
func (s *Store) Outdated() bool {
	return len(s.Changes) > 0 || s.hosts != nil || s.unnamed || s.Ledger.Waiting()
}
