package ledger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/plan"
)

// ErrTooMany refuses a revocation past MaxRevoked.
var ErrTooMany = fmt.Errorf("nothing is revoked: the limit is %d revoked certificates that have not expired; "+
	"replace the CA with the rotate_ca playbook instead, which shuts all of its certificates out", cadir.MaxRevoked)

// Revocations are the ledger's revoked certificates.
type Revocations struct {
	ledger *Ledger
	// count is State.Revocations.
	count *int
	// all is the content of RevokedFile, once that has been read.
	all []cadir.Entry
}

// Revocations returns the ledger's, and keeps their count in the directory's state true.
func (l *Ledger) Revocations(count *int) *Revocations {
	return &Revocations{ledger: l, count: count}
}

// All returns the entries of RevokedFile, which spares ordinary runs the ledger. What it has lost comes back from there.
func (r *Revocations) All() ([]cadir.Entry, error) {
	if r.all != nil {
		return r.all, nil
	}
	entries := []cadir.Entry{}
	if err := r.ledger.dir.ReadJSON(cadir.RevokedFile, &entries); err != nil {
		return nil, err
	}
	if kept := len(entries); kept < *r.count {
		var recorded []cadir.Entry
		for e, err := range r.ledger.Mentioning([]string{string(cadir.Revoked)}) {
			if err != nil {
				return nil, err
			}
			if e.Event == cadir.Revoked {
				recorded = append(recorded, e)
			}
		}
		if entries = append(entries, Beyond(entries, recorded)...); len(entries) > kept {
			r.ledger.dir.Update(cadir.RevokedFile, cadir.Encode(entries), 0o600, change.Change{Reason: change.Missing})
		}
	}
	r.all = entries
	return entries, nil
}

// Beyond returns one entry for each certificate of more that have lacks.
func Beyond(have, more []cadir.Entry) (added []cadir.Entry) {
	done := map[string]bool{}
	for _, e := range have {
		done[e.Issuer+e.Serial] = true
	}
	for _, e := range more {
		if !done[e.Issuer+e.Serial] {
			done[e.Issuer+e.Serial], added = true, append(added, e)
		}
	}
	return added
}

// Live returns the revocations of the certificates that a verifier without a list would accept.
func (r *Revocations) Live(entries []cadir.Entry) (live []cadir.Entry) {
	dropped := r.ledger.dir.Dropped()
	for _, e := range entries {
		if !r.ledger.now.After(e.NotAfter) && !dropped[e.CA+e.Issuer] {
			live = append(live, e)
		}
	}
	return live
}

// Set returns the revocations as plans need them. Those of certificates that have
// expired no longer matter to a plan, which replaces such a certificate with its key.
func (r *Revocations) Set() (plan.Revoked, error) {
	entries, err := r.All()
	set := plan.Revoked{}
	for _, e := range entries {
		if !r.ledger.now.After(e.NotAfter) {
			set.Add(e.CA, e.Serial, e.Key)
		}
	}
	return set, err
}

// Add records the revocation of those of the certificates that are not revoked yet, and returns them.
func (r *Revocations) Add(certs []cadir.Entry) ([]cadir.Entry, error) {
	all, err := r.All()
	if err != nil {
		return nil, err
	}
	added := Beyond(all, certs)
	if len(added) == 0 {
		return nil, nil
	}
	var lines strings.Builder
	for i := range added {
		e := &added[i]
		*e = stamped(*e, r.ledger.now, cadir.Origin{}) // Only the ledger says who revoked it.
		e.Event = cadir.Revoked
		lines.WriteString("revoked: " + e.Serial + " " + e.Subject + "\n")
	}
	if all = slices.Concat(all, added); len(all) > cadir.MaxRevoked && len(r.Live(all)) > cadir.MaxRevoked {
		return nil, ErrTooMany
	}
	r.ledger.Record(added...)
	r.all, *r.count = all, len(all)
	r.ledger.dir.Update(cadir.RevokedFile, cadir.Encode(all), 0o600, change.Change{Reason: change.Revoked, After: lines.String()})
	return added, nil
}

// An Exposure is a shared key that a host had when its certificates were revoked.
type Exposure struct {
	Host string `json:"host"`
	Name string `json:"name"`
	// Parts is from secret.Parts under the directory's ID, and so never leaves the CA host.
	Parts []string `json:"parts"`
}

// NewExposures returns those of more that have lacks.
func NewExposures(have, more []Exposure) []Exposure {
	return slices.DeleteFunc(slices.Clone(more), func(e Exposure) bool {
		return slices.ContainsFunc(have, func(old Exposure) bool {
			return old.Host == e.Host && old.Name == e.Name && slices.Equal(old.Parts, e.Parts)
		})
	})
}
