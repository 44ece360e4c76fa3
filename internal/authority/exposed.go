package authority

import (
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/secret"
	"github.com/certwright/certwright/internal/store"
)

// caPrefix tells a CA's key from a secret in store.Host.Shared.
const caPrefix = "ca:"

func rotateCA(name string) string {
	return "ansible-playbook certwright.kube.rotate_ca -e pki_rotate_cas=" + name
}

// held names the CA keys and secrets that a host has or is about to get, with those that it ever had.
func held(m *Member, before []string) []string {
	names := slices.Clone(before)
	for i := range m.want.Items {
		it := &m.want.Items[i]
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
		ca, err := s.CA(caName)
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
	data, err := s.Secret(source)
	if data == nil {
		return nil, err
	}
	return secret.Parts(s.Layout.Secret(source).Format, data, []byte(s.State.ID))
}

// expose notes the shared keys that revoked hosts had.
func expose(s *store.Store, holders []string) error {
	known, err := s.Hosts()
	if err != nil {
		return err
	}
	var exposures []store.Exposure
	for _, holder := range holders {
		if known[holder] == nil {
			continue
		}
		for _, name := range known[holder].Shared {
			parts, err := inUse(s, name)
			if err != nil {
				return err
			}
			// An agent knows only the last password. Of encryption providers, only the first is sure to be a key.
			if n := len(parts); name == layout.AgentToken && n > 0 {
				parts = parts[n-1:]
			} else if name == layout.EncryptionConfig && n > 0 {
				parts = parts[:1]
			}
			exposures = append(exposures, store.Exposure{Host: holder, Name: name, Parts: parts})
		}
	}
	return s.Expose(exposures)
}

// Exposed lists each shared key that a revoked host had and the cluster still accepts, with the command that replaces it.
func Exposed(s *store.Store) ([]string, error) {
	exposures, err := s.Exposures()
	if err != nil {
		return nil, err
	}
	var holders tally
	for _, e := range exposures {
		current, err := inUse(s, e.Name)
		if err != nil {
			return nil, err
		}
		if len(plan.Without(e.Parts, current)) < len(e.Parts) {
			holders.add(e.Name, e.Host)
		}
	}
	var lines []string
	for _, row := range holders {
		what, command := replacement(s.Layout, row.what)
		lines = append(lines, fmt.Sprintf("%s held %s, which no revocation takes back. Unless the disk was wiped, replace it: %s", List(row.hosts), what, command))
	}
	return lines, nil
}

func replacement(l *layout.Layout, name string) (what, command string) {
	if ca, isCA := strings.CutPrefix(name, caPrefix); isCA {
		return "the key of the CA " + ca, rotateCA(ca)
	}
	const rotateSecrets = "ansible-playbook certwright.kube.rotate_secrets -e pki_rotate_secrets="
	switch name {
	case layout.ServiceAccountKey:
		return "the service-account key", rotateSecrets + "service-account"
	case layout.EncryptionConfig:
		return "the key that encrypts Secrets", rotateSecrets + "encryption"
	case layout.IPsecKey:
		return "the IPsec key", "no command does; only flannel's IPsec backend uses it"
	case layout.AgentToken:
		return "the agents' join token", "restart the servers with a new --agent-token, then run site with pki_adopt: true"
	}
	return "the join tokens", l.Program + " token rotate, then run site with pki_adopt: true"
}
