package access

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// Revoke deletes the bindings of a user's grants, or of the one in pki_user_grant. It turns to
// the CA host only afterwards, so that no trouble there keeps anybody's rights alive.
func Revoke(ctx context.Context, job *site.Job) (*site.Result, error) {
	c, err := open(job)
	if err != nil {
		return nil, err
	}
	v := c.Cluster.Vars()
	user, id := v.String("pki_user"), v.String("pki_user_grant")
	if v.Err != nil {
		return nil, v.Err
	}
	if user == "" {
		return nil, errors.New("pki_user is not set; name the person, as in: -e pki_user=jo")
	}
	found, err := c.read(ctx, wire.Grants{User: user})
	if err != nil {
		return nil, fmt.Errorf("%w. Nothing is revoked: %s keeps every grant until it ends. Run again as soon as the API server is back", err, user)
	}
	c.warnOfOthers(user, found.Others)
	going := slices.DeleteFunc(slices.Clone(found.Grants), func(g wire.Grant) bool { return g.User != user || (id != "" && g.ID != id) })
	if len(going) == 0 {
		c.warnOfNone(user, id, found.Grants)
		return c.result, nil
	}
	if err := c.unbind(ctx, going, change.Revoked); err != nil {
		return c.result, fmt.Errorf("the API server did not confirm that the bindings are deleted (%w). %s may keep some grants, and the ledger is as it was; run again", err, user)
	}
	var entries []cadir.Entry
	for _, g := range going {
		c.say("%s %s %s. The certificate still logs in until %s.", user, c.tense("has lost", "would lose"), g.Role, until(g))
		if entries = append(entries, entry(cadir.Withdrawn, g)); g.Shared {
			c.warn("somebody had added other subjects to %s, and they lose the role too", object(g.Group(), g.Role))
		}
	}
	if err = c.Recognize(ctx); err == nil {
		err = record.Note(ctx, c.Run, entries...)
	}
	if err != nil {
		return c.result, fmt.Errorf("%s %s the grants, but the ledger does not record that: %w", user, c.tense("has lost", "would lose"), err)
	}
	return c.result, nil
}

// warnOfNone names what there is, since a slip in a name would otherwise pass for a revocation.
func (c *cluster) warnOfNone(user, id string, grants []wire.Grant) {
	var held []string
	for _, g := range grants {
		held = append(held, g.User+" ("+g.ID+")")
	}
	what, rest := "grant", "Nor has anybody else"
	if id != "" {
		what += " " + id
	}
	if len(held) > 0 {
		rest = "Those in force are of " + words.List(held)
	}
	c.warn("nothing is revoked, since %s has no %s. %s", user, what, rest)
}
