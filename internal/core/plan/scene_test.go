package plan_test

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/account"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func newKey() crypto.Signer { return mt.Must(pki.GenerateKey(pki.ECDSAP256)) }

func newCA(left time.Duration) *pki.CA {
	return mt.Must(pki.NewCA("ca", newKey(), 5*pki.Year+left, nil, now.Add(-5*pki.Year)))
}

// A scene is a host that has one item of each kind, all of them right. Its table is its own,
// so that these tests do not follow the layouts. Each item's ID is its path.
type scene struct {
	plan.Input
	ca *pki.CA
}

func newScene() *scene {
	s := &scene{ca: newCA(10 * pki.Year)}
	profile := func(usage pki.Usage, names ...string) *layout.Cert {
		return &layout.Cert{Profile: pki.Profile{CommonName: "a", Usage: usage, Names: names, ValidFor: 90 * pki.Day}, DefaultKeyType: pki.RSA2048}
	}
	items := []layout.Item{
		{Kind: layout.Trust, Path: "ca.crt", CA: "ca", Restart: []string{"api", "etcd"}},
		{Kind: layout.CAKey, Path: "ca.key", CA: "ca", Restart: []string{"manager"}},
		{Kind: layout.CRL, Path: "ca.crl", CA: "ca"},
		{Kind: layout.Leaf, Path: "server.crt", KeyPath: "server.key", CA: "ca", Cert: profile(pki.ServerAuth, "a.example"), Restart: []string{"etcd"}, Reloads: time.Minute},
		{Kind: layout.Leaf, Path: "client.crt", KeyPath: "client.key", CA: "ca", Cert: profile(pki.ClientAuth), Restart: []string{"api"}, Reloads: 6 * time.Minute},
		{Kind: layout.Kubeconfig, Path: "own.conf", CA: "ca", Cert: profile(pki.ClientAuth), Client: &layout.Client{Server: "https://api", Trusts: "ca"}, Restart: []string{"kubelet"}},
		{Kind: layout.Kubeconfig, Path: "paths.conf", Client: &layout.Client{Server: "https://api", Trusts: "ca", CAPath: "ca.crt", CertPath: "client.crt", KeyPath: "client.key"}},
		{Kind: layout.BareKey, Path: "bare.key", CA: "ca"},
		{Kind: layout.Shared, Path: "sa.key", Secret: "sa", Restart: []string{"api"}},
		{Kind: layout.Shared, Path: "token", Secret: "token"},
		{Kind: layout.Link, Path: "link", Content: "server.crt", With: "server.crt"},
		{Kind: layout.Text, Path: "text", Content: "words"},
	}
	for i := range items {
		it := &items[i]
		it.ID, it.Access = it.Path, layout.Access{Mode: 0o600, Owner: "0:0"}
		it.KeyAccess = it.Access
	}
	s.Now = now
	s.Want = &layout.Want{Items: items, Layout: &layout.Layout{KeyType: pki.RSA2048, Secrets: []layout.Secret{
		{Name: "sa", Format: secret.PrivateKeys}, {Name: "token", Format: secret.AgentToken},
	}}}
	s.View = &plan.View{
		ID: "directory", Generation: 2, Revoked: plan.Revoked{},
		CAs:     map[string]*plan.Authority{"ca": {Chain: plan.Certs{s.ca.Cert}, CRLSum: "list"}},
		Secrets: map[string]plan.Secret{"sa": {Parts: []string{"new"}, Retired: []string{"old"}}, "token": {Parts: []string{"token"}}},
	}
	s.Have = &plan.Have{StoreID: "directory", Generation: 2, Files: map[string]*plan.File{
		"ca.crt":     {Certs: plan.Certs{s.ca.Cert}},
		"ca.key":     {Parts: []string{pki.KeyID(s.ca.Key.Public())}},
		"ca.crl":     {Sum: "list"},
		"server.crt": {}, "server.key": {}, "client.crt": {}, "client.key": {},
		"own.conf":   {Client: &plan.Client{Server: "https://api", CA: plan.Certs{s.ca.Cert}}},
		"paths.conf": {Client: &plan.Client{Server: "https://api", CAPath: "ca.crt", CertPath: "client.crt", KeyPath: "client.key"}},
		"bare.key":   {KeyID: "bare"},
		"sa.key":     {Parts: []string{"new"}},
		"token":      {Parts: []string{"token"}},
		"link":       {Link: "server.crt"},
		"text":       {Sum: pki.Sum([]byte("words"))},
	}}
	for _, f := range s.Have.Files {
		f.Mode, f.Owner = 0o600, account.Owner{}
	}
	for _, id := range []string{"server.crt", "client.crt", "own.conf"} {
		s.issue(id, s.ca, 89*pki.Day)
	}
	return s
}

func (s *scene) file(path string) *plan.File { return s.Have.Files[path] }

func (s *scene) item(id string) *layout.Item { return s.Want.Item(id) }

func (s *scene) server() *layout.Cert { return s.item("server.crt").Cert }

func (s *scene) authority() *plan.Authority { return s.View.CAs["ca"] }

func (s *scene) lose(path string) { delete(s.Have.Files, path) }

// issue gives an item the pair that it wants, with so much time left.
func (s *scene) issue(id string, ca *pki.CA, left time.Duration) *x509.Certificate {
	it, key := s.item(id), newKey()
	cert := mt.Must(ca.Issue(it.Cert.Profile, key.Public(), now.Add(left-it.Cert.ValidFor)))
	keyFile := s.file(id)
	if it.KeyPath != "" {
		keyFile = s.file(it.KeyPath)
	}
	s.file(id).Certs, keyFile.KeyID, keyFile.KeyType = plan.Certs{cert}, pki.KeyID(key.Public()), pki.ECDSAP256
	return cert
}

func (s *scene) revoke(id string) { s.View.Revoked.Add("ca", pki.Serial(s.file(id).Cert()), "") }

// switchCA has a new CA sign, with the old one still trusted.
func (s *scene) switchCA() {
	s.authority().Chain, s.authority().Also = plan.Certs{newCA(10 * pki.Year).Cert}, plan.Certs{s.ca.Cert}
}

// A row changes a scene, and gives all of the plan that follows, as told by tell.
type row struct {
	change func(*scene)
	want   string
}

// tell puts a plan in one line. Of a warning it has the first word, which names the file.
func tell(p *plan.Plan) string {
	var parts []string
	for _, step := range p.Steps {
		for _, c := range step.Changes {
			parts = append(parts, fmt.Sprint(c.Action, " ", c.Path, " ", c.Reason))
		}
		if step.NewKey != "" {
			parts = append(parts, "new "+string(step.NewKey))
		} else if step.Issue != nil {
			parts = append(parts, "same key")
		}
	}
	problems := func(kind string, all []plan.Problem) {
		for _, problem := range all {
			id := "host"
			if problem.Item != nil {
				id = problem.Item.ID
			}
			parts = append(parts, fmt.Sprint(kind, " ", id, " ", problem.Reason))
		}
	}
	problems("conflict", p.Conflicts)
	problems("obstacle", p.Obstacles)
	for _, it := range p.Held {
		parts = append(parts, "held "+it.ID)
	}
	for _, warning := range p.Warnings {
		parts = append(parts, "warning "+strings.Fields(warning)[0])
	}
	return strings.Join(parts, "; ")
}

// check plans each row, for just the items named if there are any.
func check(t *testing.T, rows map[string]row, only ...string) {
	t.Helper()
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			if r.change(s); len(only) > 0 {
				s.Want.Items = slices.DeleteFunc(s.Want.Items, func(it layout.Item) bool { return !slices.Contains(only, it.ID) })
			}
			for _, s.Diff = range []bool{false, true} {
				if got := tell(plan.Make(s.Input)); got != r.want {
					t.Fatalf("with diff %v:\n got %s\nwant %s", s.Diff, got, r.want)
				}
			}
		})
	}
}
