package cadir

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/certwright/certwright/internal/core/shown"
)

// MaxReason is the most characters in a reason, which every entry of a run repeats.
const MaxReason = 1000

// An Origin says who caused an entry and why, and names the run. Entries of format 1 have none.
type Origin struct {
	Actor  string `json:"actor,omitempty"`
	Reason string `json:"reason,omitempty"`
	Run    string `json:"run,omitempty"`
}

// CheckReason refuses what must not stand in the ledger for good. secrets are those that the run was given.
func CheckReason(reason string, secrets ...string) (string, error) {
	if n := utf8.RuneCountInString(reason); n > MaxReason {
		return "", fmt.Errorf("it has %d characters, and the limit is %d; give the number of a ticket instead", n, MaxReason)
	}
	// A short secret may be part of any word.
	holds := func(secret string) bool {
		secret = strings.TrimSpace(secret)
		return len(secret) >= 8 && strings.Contains(reason, secret)
	}
	if shown.Marked(reason) || slices.ContainsFunc(secrets, holds) {
		return "", errors.New("it holds a key, a token or a password, and nothing is ever taken out of the ledger; leave that out")
	}
	return reason, nil
}

// A Caller is what a controller knows of whoever started a run.
type Caller struct {
	// User is the account on Machine, and Sudoer the person who became it.
	User    string `json:"user"`
	Sudoer  string `json:"sudoer"`
	Machine string `json:"machine"`
	// Job is the ID of an AWX job, and Launcher the AWX user who started it.
	Job      string `json:"job"`
	Launcher string `json:"launcher"`
}

// Actor words the caller for the ledger. An AWX job's account and machine are those of a container, and say nothing.
func (c Caller) Actor() string {
	switch {
	case c.Job != "" && c.Launcher != "":
		return fmt.Sprintf("%s (AWX job %s)", c.Launcher, c.Job)
	case c.Job != "":
		return "AWX job " + c.Job
	case cmp.Or(c.Sudoer, c.User) != c.User:
		return fmt.Sprintf("%s@%s (as %s)", c.Sudoer, c.Machine, c.User)
	}
	return c.User + "@" + c.Machine
}
