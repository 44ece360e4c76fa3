package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// AllBare returns nil only if every member answers, and none has a certificate.
func (t *Task) AllBare(ctx context.Context, q *wire.Question) error {
	answers := make([]error, len(q.Members))
	var group sync.WaitGroup
	for i, member := range q.Members {
		group.Go(func() { answers[i] = t.search(ctx, member, q.Path) })
	}
	group.Wait()
	var doubts words.Tally
	for i, err := range answers {
		if err != nil {
			doubts.Add(err.Error(), q.Members[i])
		}
	}
	if len(doubts) == 0 {
		return nil
	}
	return fmt.Errorf("a CA is missing in %s, and none is made, because these members may trust an earlier one:\n%s\n"+
		"Correct path and the task's host, restore the CA directory from a backup, or take the CA over with import_from. "+
		"Take a host that is gone for good out of members", q.CAPath, doubts)
}

func (t *Task) search(ctx context.Context, member, path string) error {
	root, err := t.variable(member, "pki_root")
	if path == "" && root == "" {
		return cmp.Or(err, errors.New("it is not known where to look; set member_path, or the variable pki_root"))
	}
	found, err := site.Ask(ctx, t.Job, member, wire.Search{Path: cmp.Or(path, root)})
	switch {
	case err != nil:
		return fmt.Errorf("it cannot be asked: %w", err)
	case found != "":
		return fmt.Errorf("it has %s", found)
	}
	return nil
}
