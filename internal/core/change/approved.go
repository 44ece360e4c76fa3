package change

import (
	"cmp"
	"fmt"
	"slices"
)

// An Outcome is what a file on a host ends up as. It holds no date, so it is the same whenever the change is made.
type Outcome struct {
	CA       string `json:"ca,omitempty"`
	Subject  string `json:"subject,omitempty"`
	Names    string `json:"names,omitempty"`
	Usage    string `json:"usage,omitempty"`
	Key      string `json:"key,omitempty"`
	ValidFor string `json:"valid_for,omitempty"`
	Server   string `json:"server,omitempty"`
	Content  string `json:"content,omitempty"`
	Mode     string `json:"mode,omitempty"`
	Owner    string `json:"owner,omitempty"`
}

// Why is the reason with its detail, as in "names, +lb.example.com".
func (c Change) Why() string {
	if c.Detail == "" {
		return string(c.Reason)
	}
	return string(c.Reason) + ", " + c.Detail
}

// Same reports whether both changes do the same thing to the same file for the same reason.
// A certificate that was expiring may have expired since.
func (c Change) Same(other Change) bool {
	aged := func(r Reason) bool { return r == Expiring || r == Expired }
	return c.Path == other.Path && c.Action == other.Action && c.Detail == other.Detail && c.Outcome == other.Outcome &&
		(c.Reason == other.Reason || aged(c.Reason) && aged(other.Reason))
}

// Approved are the changes of a saved plan. A run that has them makes no other.
type Approved struct {
	// ID tells one plan from another.
	ID string `json:"id"`
	// Changes are those in the CA directory, and Hosts those on each host.
	Changes []Change            `json:"changes"`
	Hosts   map[string][]Change `json:"hosts"`
}

// Allow fails for the first of the changes that was not approved for the host, or for the CA directory if host is empty.
func (a *Approved) Allow(host string, changes []Change) error {
	approved := a.Hosts[host]
	if host == "" {
		approved = a.Changes
	}
	for _, c := range changes {
		if !slices.ContainsFunc(approved, c.Same) {
			return fmt.Errorf("%s has moved while the plan was being applied: the plan does not have \"%s %s (%s)\", so nothing more is changed; save a new plan",
				cmp.Or(host, "the CA directory"), c.Action, c.Path, c.Why())
		}
	}
	return nil
}

// Stamp is what the CA directory records when this plan has brought it to a generation.
func (a *Approved) Stamp(generation int) string { return fmt.Sprint(a.ID, "@", generation) }
