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
	// Refused: a pod that is admitted today would be refused.
	Refused = "refused"
	// Opened: a pod that is refused today would be admitted.
	Opened = "opened"
)

// A Blocker is something that Pod Security Admission cannot take over.
type Blocker struct {
	Namespace string
	// Workload is "Kind/name", or empty if no single workload or account is affected.
	Workload string
	Kind     string
	// Cause is set on blockers that many namespaces may share, and accepts them all. Because says it in words.
	Cause, Because string
	Text           string
	// ByLabel is true if the namespace's label brings it about, and not only the end of PSP.
	ByLabel bool
	// BySeccomp is true if it comes of letting a policy allow a seccomp profile.
	BySeccomp bool
	Accepted  bool
}

// ID names the blocker, as accept_blockers may.
func (b Blocker) ID() string {
	return strings.Join(slices.DeleteFunc([]string{b.Namespace, b.Workload, b.Kind}, func(s string) bool { return s == "" }), "/")
}

func (b Blocker) String() string { return b.ID() + ": " + b.Text }

// Stops says whether the migration must wait for this blocker.
func (b Blocker) Stops() bool { return !b.Harmless() && !b.Accepted }

// Harmless says whether it only names a limit on which nothing leans.
func (b Blocker) Harmless() bool { return b.Workload == "" && b.Cause == "" }

// Matches says whether an entry of accept_blockers covers the blocker.
func (b Blocker) Matches(entry string) bool {
	entry, _, _ = strings.Cut(strings.TrimSpace(entry), ": ")
	names := []string{"all", "*", "true", b.Kind, b.Namespace, b.Namespace + "/" + b.Kind, b.Namespace + "/" + b.Workload, b.ID()}
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, entry) }) || b.causedBy(entry)
}

// causedBy lets a cause such as opened/baseline/root+escalation cover a part of itself too.
func (b Blocker) causedBy(entry string) bool {
	ours, theirs := strings.LastIndex(b.Cause, "/")+1, strings.LastIndex(entry, "/")+1
	if ours == 0 || b.Cause[:ours] != entry[:theirs] {
		return false
	}
	accepted := strings.Split(entry[theirs:], "+")
	return !slices.ContainsFunc(strings.Split(b.Cause[ours:], "+"), func(part string) bool { return !slices.Contains(accepted, part) })
}
