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

// Revocations returns the entries of RevokedFile, so that ordinary runs need not read the ledger. Those that the file has lost come back from the ledger.
func (l *Ledger) Revocations() ([]cadir.Entry, error) {
	if l.revocations != nil {
		return l.revocations, nil
	}
	entries := []cadir.Entry{}
	if err := l.dir.ReadJSON(cadir.RevokedFile, &entries); err != nil {
		return nil, err
	}
	if kept := len(entries); kept < *l.revocationCount {
		var recorded []cadir.Entry
		for e, err := range l.Mentioning([]string{string(cadir.Revoked)}) {
			if err != nil {
				return nil, err
			}
			if e.Event == cadir.Revoked {
				recorded = append(recorded, e)
			}
		}
		if entries = append(entries, Beyond(entries, recorded)...); len(entries) > kept {
			l.dir.Update(cadir.RevokedFile, cadir.Encode(entries), 0o600, change.Change{Reason: change.Missing})
		}
	}
	l.revocations = entries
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
func (l *Ledger) Live(entries []cadir.Entry) (live []cadir.Entry) {
	dropped := l.dir.Dropped()
	for _, e := range entries {
		if !l.now.After(e.NotAfter) && !dropped[e.CA+e.Issuer] {
			live = append(live, e)
		}
	}
	return live
}

// Revoked returns the revocations as plans need them. Those of certificates that have
// expired no longer matter to a plan, which replaces such a certificate with its key.
func (l *Ledger) Revoked() (plan.Revoked, error) {
	entries, err := l.Revocations()
	set := plan.Revoked{}
	for _, e := range entries {
		if !l.now.After(e.NotAfter) {
			set.Add(e.CA, e.Serial, e.Key)
		}
	}
	return set, err
}

// Revoke records the revocation of those of the certificates that are not revoked yet, and returns them.
func (l *Ledger) Revoke(certs []cadir.Entry) ([]cadir.Entry, error) {
	all, err := l.Revocations()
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
		*e = stamped(*e, l.now, cadir.Origin{}) // Only the ledger says who revoked it.
		e.Event = cadir.Revoked
		lines.WriteString("revoked: " + e.Serial + " " + e.Subject + "\n")
	}
	if all = slices.Concat(all, added); len(all) > cadir.MaxRevoked && len(l.Live(all)) > cadir.MaxRevoked {
		return nil, ErrTooMany
	}
	l.Record(added...)
	l.revocations, *l.revocationCount = all, len(all)
	l.dir.Update(cadir.RevokedFile, cadir.Encode(all), 0o600, change.Change{Reason: change.Revoked, After: lines.String()})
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
