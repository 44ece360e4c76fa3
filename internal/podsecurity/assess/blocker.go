package assess

import (
	"slices"
	"strings"
)

// The kinds of blocker.
const (
	// Mutated: a workload passes only because a policy fills in its settings.
	Mutated = "mutated"
	// NoEquivalent: a policy has a limit that no level has.
	NoEquivalent = "no_equivalent"
	// Refused: a workload that runs today would be refused at its namespace's level.
	Refused = "refused"
)

// A Blocker is something that Pod Security Admission cannot take over.
type Blocker struct {
	Namespace string
	// Workload is "Kind/name", or empty if no workload is affected. Only then does it not stop the migration.
	Workload string
	Kind     string
	Text     string
	Accepted bool
}

// ID names the blocker, as accept_blockers may.
func (b Blocker) ID() string {
	return strings.Join(slices.DeleteFunc([]string{b.Namespace, b.Workload, b.Kind}, func(s string) bool { return s == "" }), "/")
}

func (b Blocker) String() string { return b.ID() + ": " + b.Text }

// Stops says whether the migration must wait for this blocker.
func (b Blocker) Stops() bool { return b.Workload != "" && !b.Accepted }

// Matches says whether an entry of accept_blockers covers the blocker.
func (b Blocker) Matches(entry string) bool {
	entry, _, _ = strings.Cut(strings.TrimSpace(entry), ": ")
	names := []string{"all", "*", "true", b.Kind, b.Namespace, b.Namespace + "/" + b.Kind, b.Namespace + "/" + b.Workload, b.ID()}
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, entry) })
}
