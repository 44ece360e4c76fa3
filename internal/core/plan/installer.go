package plan

import (
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/problem"
)

// installer looks for what the cluster's installer, or its programs, will do otherwise than the layout says.
func (p *planner) installer() {
	p.rancher()
	h := &p.Want.Host
	// Once the distribution has been set up, its own configuration says the same.
	if h.Unread != "" && !p.Have.Started && len(p.Have.Files) == 0 {
		p.obstacle(nil, change.Content, problem.New(problem.Misplaced, "", "%s", h.Unread))
	}
	if h.Found.Elsewhere {
		p.obstacle(nil, change.Content, problem.New(problem.Misplaced, h.Config, "pki_root was moved, so the control plane's files would go to %s, but it has some in %s", h.Config, p.Want.Layout.Config).
			Fix("set pki_config_root to the one that is meant"))
	}
	if it := p.Want.KubeletServing(); it != nil && len(h.Found.Routes) > 0 && !slices.Contains(it.Cert.Names, h.Found.Routes[0].String()) {
		p.obstacle(it, change.Names, problem.New(problem.WrongAddress, it.Path, "its kubelet will be called at %s, the address of its default route, which the inventory does not give it", h.Found.Routes[0]).
			Fix("set ip for this host"))
	}
	for it := range p.Want.All() {
		f, ca := p.Have.Files[it.Path], p.View.CAs[it.CA]
		if it.Demanded != "" && f == nil && it.Presence != layout.Required && !p.View.leavesOut(it) && (ca == nil || !ca.Keyless) {
			p.obstacle(it, change.Missing, problem.New(problem.Demanded, it.Path, "%s is to be kept off this host, but %s", it.Path, it.Demanded))
		}
		if it.Kind == layout.Shared && f != nil {
			if why := p.unkept(it); why != "" {
				p.Unkept = append(p.Unkept, Problem{it, change.Content, problem.New(problem.Unkept, it.Path, "%s", why)})
				p.warn("%s", why)
			}
		}
	}
}

// unkept says why the CA directory's copy of a secret is not the one that protects the cluster, or is "".
func (p *planner) unkept(it *layout.Item) string {
	var instead string
	var unused bool
	if api := p.Want.Host.Found.API; api != nil {
		instead, unused = api.Unused[it.Secret]
	}
	switch _, made := p.View.Secrets[it.Secret]; {
	case unused && instead != "":
		return fmt.Sprintf("the API server signs tokens with %s, which is in no backup and no rotation; move that key to %s, and adopt it (pki_adopt: true)", instead, it.Path)
	case unused && made:
		return fmt.Sprintf("Secrets are stored in the clear, since the API server does not read %s; give it that file as --encryption-provider-config", it.Path)
	case !unused && !made && it.Secret == layout.EncryptionConfig && len(p.View.CAs) > 0 && !p.View.Encrypt:
		return fmt.Sprintf("%s is in no backup and no rotation, since the CA directory lacks it; adopt it (pki_adopt: true)", it.Path)
	}
	return ""
}

// grouped returns what a certificate should say, given that its fellows show an older release than was guessed.
func (p *planner) grouped(want *layout.Cert) *layout.Cert {
	if want.Grouping == nil || !want.Grouping.Guessed {
		return want
	}
	for other := range p.Want.All() {
		if cert := p.Have.Files[other.Path].Cert(); cert != nil && other.Cert != nil && other.Cert.Grouping != nil && slices.Equal(cert.Subject.Organization, []string{layout.Masters}) {
			older := *want
			older.Grouping = &layout.Grouping{Groups: cert.Subject.Organization, Others: append([][]string{want.Grouping.Groups}, want.Grouping.Others...)}
			return &older
		}
	}
	return want
}
