package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/layout"
)

// Common returns the names and servers on which all hosts agree that keep any for an item.
// Those are likely the cluster's and not one host's.
func Common(hosts []Kept) Kept {
	names, servers := map[string][]string{}, map[string]*Override{}
	for _, host := range hosts {
		for id, kept := range host {
			if before, seen := names[id]; len(kept.Names) > 0 {
				if names[id] = kept.Names; seen {
					names[id] = Without(before, Without(before, kept.Names))
				}
			}
			if before, seen := servers[id]; kept.Server != nil {
				if servers[id] = kept.Server; seen && (before == nil || before.Value != kept.Server.Value) {
					servers[id] = nil
				}
			}
		}
	}
	common := Kept{}
	for id, list := range names {
		common.item(id).Names = list
	}
	for id, server := range servers {
		common.item(id).Server = server
	}
	return common
}

// Missed warns of what is Common to other hosts and will not be in this host's new files.
// Nothing is copied, since a host must not be given another's identity.
func (k Kept) Missed(w *layout.Want, p *Plan) []string {
	var lines []string
	for _, s := range p.Steps {
		it, common := s.Item, k[s.Item.ID]
		if common == nil || s.Issue == nil {
			continue
		}
		if names := Without(common.Names, s.Issue.Profile.Names); len(names) > 0 {
			variables := "pki_extra_sans"
			if w.Host.Is(layout.ControlPlane) {
				variables = "pki_service_cidr, pki_cluster_domain, pki_api_endpoint or pki_api_sans"
			}
			lines = append(lines, fmt.Sprintf("the new %s lacks names that adopted hosts have in theirs: %s. If clients will use them for this host too, give them in %s",
				it.ID, strings.Join(names, ", "), variables))
		}
		if it.Client != nil && common.Server.holds(it.Client.Server) && !slices.Contains(it.Client.OtherServers, common.Server.Value) {
			lines = append(lines, fmt.Sprintf("the new %s has the server %s, where adopted hosts have %s; set pki_api_endpoint to the right one",
				it.ID, it.Client.Server, common.Server.Value))
		}
	}
	return lines
}
