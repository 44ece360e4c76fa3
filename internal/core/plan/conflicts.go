package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/core/words"
)

// Conflicts returns an error that says who has what, if any host has a CA or a secret
// that the CA directory at dir does not.
func Conflicts(dir string, plans map[string]*Plan) error {
	var conflicts words.Tally
	var agreeing []string
	for _, id := range slices.Sorted(maps.Keys(plans)) {
		for _, c := range plans[id].Conflicts {
			conflicts.Add(c.Message, id)
		}
		if len(plans[id].Conflicts) == 0 {
			agreeing = append(agreeing, id)
		}
	}
	if len(conflicts) == 0 {
		return nil
	}
	if len(agreeing) > 0 {
		conflicts.Add("nothing that the CA directory lacks", agreeing...)
	}
	return fmt.Errorf("the hosts and the CA directory %s disagree, so nothing is changed:\n%s\n"+
		"If the hosts are right, adopt what they have (pki_adopt: true) or restore a newer backup of the CA directory. "+
		"If a host is wrong, and no Secret was encrypted with a key that only it has, set pki_overwrite: true for it; its old files are kept. To rotate to a new CA, use the rotate_ca playbook", dir, conflicts)
}
