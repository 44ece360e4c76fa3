// Package deploy brings one tarball from the CA host to one member, for the module cert_deploy.
// The controller passes on only certificates, digests and what is sealed to the member.
//
//	CA host  Offer   what the tarball holds, and what the member was last known to have
//	member   Deploy  compare; with nothing to replace, and nothing new to record, that is all
//	CA host  Ship    seal the private files, and note that the member is about to change
//	member   Deploy  verify and switch
//	CA host  Record  what the member has
package deploy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Task is one task of a playbook, for one host, that may call other hosts.
type Task struct {
	*site.Job
	Host string
	// Foreseen is what earlier tasks would have changed, in check mode.
	Foreseen []change.Change
	// Notifies is set if the task has handlers.
	Notifies bool
	// Lost is set by Run if Host could not be reached.
	Lost error
}

type taskKey struct{}

// WithTask hands a task to a module, which finds it with TaskOf.
func WithTask(ctx context.Context, t *Task) context.Context {
	return context.WithValue(ctx, taskKey{}, t)
}

// TaskOf returns nil for a module that runs without the collection's action plugin.
func TaskOf(ctx context.Context) *Task {
	t, _ := ctx.Value(taskKey{}).(*Task)
	return t
}

// An Outcome describes the member.
type Outcome struct {
	Changes  []change.Change
	Warnings []string
	// Changed may be set without Changes: the member has files that its service may not have taken.
	Changed bool
}

// Run makes the member's files those of the tarball.
func (t *Task) Run(ctx context.Context, caHost string, m wire.Deploy) (out *Outcome, err error) {
	defer func() {
		if lost, ok := errors.AsType[*transport.UnreachableError](err); ok && lost.Host == t.Host {
			t.Lost = lost.Err
		}
	}()
	onCA := func(err error) error { return fmt.Errorf("CA host %s: %w", caHost, err) }
	m.Member, m.Salt = t.Host, bundle.NewKey().Salt()
	if m.StateDir, err = t.variable(t.Host, "pki_state_dir"); err != nil {
		return nil, err
	}
	offered, err := site.Ask(ctx, t.Job, caHost, wire.Offer{Shipment: m.Shipment})
	if err != nil {
		return nil, onCA(err)
	}
	if offered.Unready != "" {
		out = &Outcome{Changed: true}
		if !t.foresee(out, &m.Shipment) {
			out.Warnings = []string{"unless an earlier task puts it right, this fails outside check mode: " + offered.Unready}
		}
		return out, nil
	}

	m.Files, m.Issuers = offered.Files, offered.Issuers
	// Ansible does not tell whether handlers have run. Without a handshake, the processes that use the files show it.
	if m.Watch = t.Notifies && len(m.Endpoints) == 0; m.Watch && offered.Recorded != nil {
		m.Users = offered.Recorded.Users
	}
	done, err := site.Ask(ctx, t.Job, t.Host, m)
	shipped := err == nil && done.SealingKey != nil
	if shipped {
		if m.Shipped, err = site.Ask(ctx, t.Job, caHost, wire.Ship{Shipment: m.Shipment, SealingKey: done.SealingKey}); err != nil {
			return nil, onCA(err)
		}
		done, err = site.Ask(ctx, t.Job, t.Host, m)
	}
	if err != nil {
		return nil, err
	}

	has := offered.Deployment
	has.Endpoints, has.InUse, has.Users = m.Endpoints, has.Doubt(done.Handshakes) == "", done.Users
	out = &Outcome{Changes: done.Changes, Warnings: done.Warnings}
	if len(out.Changes) == 0 {
		why := has.Outdated(done.Handshakes)
		if why == "" && !has.InUse && offered.Recorded != nil && offered.Recorded.Unfinished {
			why = "the run that installed them was interrupted"
		}
		if why == "" && len(has.Users) > 0 {
			why = has.Users[0].Program + " has not been restarted since they were installed"
			// Another program may have been reloaded, which nothing shows. Its handlers get one more run.
			has.Users = slices.DeleteFunc(has.Users, func(u cadir.User) bool { return !u.NeedsRestart() })
		}
		if out.Changed = why != ""; out.Changed {
			out.Warnings = append(out.Warnings, fmt.Sprintf("the files in %s are right, but %s; the task reports a change, so that its handlers run", m.Dest, why))
		}
	}
	if t.Check {
		t.foresee(out, &m.Shipment)
	} else if offered.CAPath != "" && (shipped || !sameJSON(offered.Recorded, has)) {
		if _, err := site.Ask(ctx, t.Job, caHost, wire.Record{Shipment: m.Shipment, Deployment: has}); err != nil {
			return out, fmt.Errorf("the member has its files, but that is not recorded: %w", onCA(err))
		}
	}
	return out, nil
}

// foresee adds what would change if an earlier task had not been in check mode, and reports whether that would write the tarball.
func (t *Task) foresee(out *Outcome, sh *wire.Shipment) (written bool) {
	for _, c := range t.Foreseen {
		if !c.Writes() {
			continue
		}
		written = written || c.Path == sh.Src
		// A host's tarball lies beside the folder with the same files.
		if name, ok := strings.CutPrefix(c.Path, strings.TrimSuffix(sh.Src, ".tgz")+"/"); ok {
			c.Path = filepath.Join(sh.Dest, name)
			if !slices.ContainsFunc(out.Changes, func(own change.Change) bool { return own.Path == c.Path }) {
				out.Changes = append(out.Changes, c)
			}
		}
	}
	out.Changed = out.Changed || written
	return written
}

// variable returns one of a host's variables as text, or "".
func (t *Task) variable(host, name string) (string, error) {
	if t.Inventory == nil {
		return "", nil
	}
	value, err := t.Inventory.Hosts[host].Lookup(name)
	if value == nil {
		return "", err
	}
	return fmt.Sprint(value), nil
}

func sameJSON(a, b any) bool {
	first, _ := json.Marshal(a) // A record holds nothing that JSON cannot.
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}
