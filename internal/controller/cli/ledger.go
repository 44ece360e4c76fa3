package cli

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/core/wire"
)

func ledgerCommand() Command {
	return Command{Name: "ledger", Summary: "List and verify the record of who issued what", Sub: []Command{ledgerListCommand(), ledgerVerifyCommand()}}
}

const ledgerCopyHelp = "--ca-dir also takes a copy of the ledger alone: the file, or a folder with ledger.jsonl."

func ledgerListCommand() Command {
	return Command{
		Name: "list", Usage: "(-i INVENTORY | --ca-dir DIR) [flags]", Summary: "Show who issued or changed what, when and why",
		Description: `Prints the ledger's entries in the order in which they were written. It changes nothing, and
does not verify them. ` + ledgerCopyHelp,
		Examples: `certwright ledger list -i inventory.yml --valid
certwright ledger list -i inventory.yml --host etcd2 --since 30d
certwright ledger list --ca-dir /var/lib/certwright/ca/prod --revoked --format csv`,
		Setup: func(flags *pflag.FlagSet) Run {
			var m wire.ListLedger
			flags.BoolVar(&m.Query.Valid, "valid", false, "only certificates that have not expired, were not revoked, and whose CA was not dropped")
			flags.BoolVar(&m.Query.Revoked, "revoked", false, "only revocations")
			flags.StringArrayVar(&m.Query.Hosts, "host", nil, "only the entries of the inventory host `NAME`, or of that name given to a module; may be repeated")
			flags.StringArrayVar(&m.Query.Users, "user", nil, "only the entries of the user `NAME`; may be repeated")
			since := flags.String("since", "", "only entries from `TIME` on: a date in UTC, a time as in RFC 3339, or an age such as 30d")
			format := flags.String("format", "table", "`FORMAT` of the list: table, json or csv")
			where := addDirectoryFlags(flags, "reason")
			return func(ctx context.Context, env *Env, args []string) (err error) {
				list, now := record.NewListing(env.Stdout, *format), time.Now()
				switch m.Query.Since, err = parseSince(*since, now); {
				case err != nil:
					return err
				case list == nil:
					return Usagef("--format is %q; use one of table, json, csv", *format)
				case m.Query.Valid && m.Query.Revoked:
					return Usagef("no certificate is both --valid and --revoked; give one of the two")
				}
				if err := where.check(args); err != nil {
					return err
				}
				found := false
				visit := func(line *ledger.Line) error {
					found = true
					return cmp.Or(ctx.Err(), list.Add(&line.Entry, line.Text))
				}
				if m.Path = where.dir; m.Path != "" {
					err = authority.ListLedger(&m, now, visit)
				} else {
					err = where.connect(ctx, env, func(r *site.Run) error { return listPages(ctx, r, m, visit) })
				}
				if err != nil {
					return err
				}
				if !found && len(m.Query.Hosts)+len(m.Query.Users) > 0 {
					env.Log.Warn("no entry fits; --host and --user each take one exact name, of whom a certificate is for and not of the actor")
				}
				return list.Close()
			}
		},
	}
}

func parseSince(text string, now time.Time) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	for _, form := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02T15:04:05"} {
		if t, err := time.Parse(form, text); err == nil {
			return t, nil
		}
	}
	// A bare number, which is days elsewhere, could here be a year or a date.
	age, err := pki.ParseDuration(text)
	if err != nil || strings.Trim(text, "0123456789") == "" {
		return time.Time{}, Usagef("--since is %q; give a date such as 2026-01-31, a time such as 2026-01-31T09:00:00Z, or an age such as 30d", text)
	}
	return now.Add(-age).Truncate(time.Second), nil
}

// listPages visits the entries on the CA host, which packs each page while the one before it is read here.
func listPages(ctx context.Context, r *site.Run, m wire.ListLedger, visit func(*ledger.Line) error) error {
	pages := make(chan *wire.Page)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(pages)
		for m.CASettings = record.Public(r); ; {
			page, err := site.AskCA(ctx, r, m)
			if err != nil {
				return err
			}
			select {
			case pages <- page:
			case <-ctx.Done():
				return ctx.Err()
			}
			if m.From = page.Next; m.From == 0 {
				return nil
			}
		}
	})
	group.Go(func() error {
		for page := range pages {
			lines, err := gzip.NewReader(bytes.NewReader(page.Lines))
			if err != nil {
				return fmt.Errorf("CA host %s: its answer is damaged: %w", r.Cluster.CAHost, err)
			}
			for line, err := range ledger.NewLines(lines).Entries(nil) {
				if err == nil {
					err = visit(line)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
	return group.Wait()
}

var headPattern = lazy.Regexp(`^[0-9a-f]{64}$`)

func ledgerVerifyCommand() Command {
	return Command{
		Name: "verify", Usage: "(-i INVENTORY | --ca-dir DIR) [--head HASH]", Summary: "Show that the ledger was not edited",
		Description: `Follows the chain of hashes, and finds an entry that was edited, removed or moved. It prints the
head: keep that where the CA host's administrators cannot change it. Given later as --head, it also
finds an end that was cut off and a chain that was rewritten. ` + ledgerCopyHelp + `

Exit status: 0 the ledger verifies; 1 it does not, or cannot be read; 2 wrong usage.`,
		Examples: `certwright ledger verify -i inventory.yml --format json
certwright ledger verify --ca-dir ledger.jsonl --head "$(cat head.txt)"`,
		Setup: func(flags *pflag.FlagSet) Run {
			var m wire.VerifyLedger
			flags.StringVar(&m.Head, "head", "", "a `HASH` that an earlier verify printed; the ledger must still have all that it had then")
			format := flags.String("format", "table", "`FORMAT` of the result: table or json")
			where := addDirectoryFlags(flags, "reason")
			return func(ctx context.Context, env *Env, args []string) (err error) {
				// An unset shell variable must not pass for a check of the head.
				if m.Head = strings.ToLower(strings.TrimSpace(m.Head)); flags.Changed("head") && !headPattern().MatchString(m.Head) {
					return Usagef("--head takes the 64 hex digits that an earlier verify printed")
				}
				if err := cmp.Or(checkFormat(*format, "table", "json"), where.check(args)); err != nil {
					return err
				}
				var verdict *cadir.Verdict
				if m.Path = where.dir; m.Path != "" {
					verdict, err = authority.VerifyLedger(&m)
				} else {
					err = where.connect(ctx, env, func(r *site.Run) (err error) {
						m.CASettings = record.Public(r)
						verdict, err = site.AskCA(ctx, r, m)
						return err
					})
				}
				if err != nil {
					return err
				}
				if err := writeVerdict(env.Stdout, verdict, *format, m.Head != ""); err != nil || verdict.OK {
					return err
				}
				return &ExitError{Status: statusFailed}
			}
		},
	}
}

func writeVerdict(out io.Writer, v *cadir.Verdict, format string, withHead bool) error {
	if format == "json" {
		return report.WriteJSON(out, v)
	}
	lines := []string{"The ledger does not verify:"}
	if v.OK {
		lines = []string{fmt.Sprintf("The ledger verifies. Entries: %d.", v.Entries), "Head: " + v.Head}
	}
	if v.OK && withHead {
		lines = append(lines, "It still has all that it had when the given head was kept.")
	}
	for _, problem := range v.Problems {
		lines = append(lines, "  "+shown.Line(problem))
	}
	for _, note := range v.Notes {
		lines = append(lines, "Note: "+shown.Line(note)+".")
	}
	_, err := fmt.Fprintln(out, strings.Join(lines, "\n"))
	return err
}
