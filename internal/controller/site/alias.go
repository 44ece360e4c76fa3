package site

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

const aliasWayOut = "Correct ansible_host, or list the machine under one name in all of its groups; " +
	"if it is meant to hold both, give each a pki_root (and pki_config_root) of its own"

// A claim is a host's wish for a certificate in a file.
type claim struct{ host, path, identity string }

// refuseAliases stops a run in which two inventory hosts would overwrite each other's
// certificates. It calls no host unless one has another's certificate, or two look alike.
func (p *Plan) refuseAliases(ctx context.Context) error {
	surveys, _ := p.Survey(ctx, p.absentOwners(), nil) // One that does not answer proves nothing.
	maps.Copy(surveys, p.Surveys)
	contested := contests(surveys)
	if len(contested) == 0 {
		return nil
	}
	sees := p.compareMarks(ctx, hostsOf(slices.Concat(contested...)))
	for _, claims := range contested {
		for _, a := range claims {
			for _, b := range claims {
				if a.identity != b.identity && sees[[2]string{a.host, b.host}] {
					return fmt.Errorf("the hosts %s and %s are one machine, and would overwrite each other's %s, so nothing is changed. %s",
						min(a.host, b.host), max(a.host, b.host), a.path, aliasWayOut)
				}
			}
		}
	}
	p.Warn(fmt.Sprintf("the hosts %s seem to share %s. Copies of a running machine look like that, and are fine; two names of one machine are not. %s",
		words.List(hostsOf(contested[0])), contested[0][0].path, aliasWayOut))
	return ctx.Err()
}

func hostsOf(claims []claim) []string {
	names := make([]string, len(claims))
	for i := range claims {
		names[i] = claims[i].host
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// absentOwners returns the members outside this round whose certificates a surveyed host
// has. That is how an alias shows under --limit and serial.
func (p *Plan) absentOwners() (owners []string) {
	strange := map[string]bool{}
	for _, s := range p.Surveys {
		for _, serial := range s.unknownSerials() {
			strange[serial] = true
		}
	}
	for name, known := range p.CA.Hosts {
		if known != nil && p.Surveys[name] == nil && p.Cluster.IsMember(name) && slices.ContainsFunc(known.Serials, func(serial string) bool { return strange[serial] }) {
			owners = append(owners, name)
		}
	}
	return owners
}

// contests returns the claims on each file in which hosts seem to want different certificates.
func contests(surveys map[string]*Survey) (contested [][]claim) {
	claims := map[string][]claim{}
	for _, name := range slices.Sorted(maps.Keys(surveys)) {
		s := surveys[name]
		for it := range s.Want.All() {
			place := s.Report.Places[path.Dir(it.Path)]
			unwritten := it.Presence == layout.Observed || (it.Presence == layout.IfPresent && s.Report.Have.Files[it.Path] == nil)
			if it.Cert == nil || place == "" || unwritten {
				continue
			}
			file := path.Join(place, path.Base(it.Path))
			claims[file] = append(claims[file], claim{name, it.Path, fmt.Sprint(it.CA, it.Cert.CommonName, it.Cert.Groups, it.Cert.Names)})
		}
	}
	for _, file := range slices.Sorted(maps.Keys(claims)) {
		if all := claims[file]; slices.ContainsFunc(all, func(c claim) bool { return c.identity != all[0].identity }) {
			contested = append(contested, all)
		}
	}
	return contested
}

// compareMarks has each host leave a random mark in its state folder, and then look for
// the others'. It returns the pairs of which the first saw the second's, as no clone can.
func (r *Run) compareMarks(ctx context.Context, names []string) map[[2]string]bool {
	if r.Check {
		return nil
	}
	marks, authors, paths := map[string]string{}, map[string]string{}, map[string]bool{}
	for _, name := range names {
		marks[name] = rand.Text()
		authors[pki.Sum([]byte(marks[name]))] = name
	}
	marked, _ := r.Survey(ctx, names, func(req *wire.Survey) { req.Mark = marks[req.Host.ID] })
	for _, s := range marked {
		paths[s.Report.MarkPath] = true
	}
	readers, _ := r.Survey(ctx, names, func(req *wire.Survey) { req.ReadMarks = slices.Collect(maps.Keys(paths)) })
	sees := map[[2]string]bool{}
	for name, s := range readers {
		for _, sum := range s.Report.Marks {
			sees[[2]string{name, authors[sum]}] = authors[sum] != name
		}
	}
	return sees
}
