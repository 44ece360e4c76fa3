// Package rotate renews leaves and replaces CAs and shared keys while the cluster serves.
// A rotation is three phases, each a transaction in the CA directory followed by the same
// work: bring every host's files to it, restart one member at a time, and confirm. The
// package keeps no state of its own, so any run can take up where another was stopped.
package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// A member is a host for which the layout has files.
type member struct {
	name     string
	want     *layout.Want
	services []string
	settings wire.ServiceSettings
	selected bool
	// status is from the last look, and nil if that failed, as silence then says.
	status  *wire.Status
	silence error
}

func (m *member) vital() bool { return slices.ContainsFunc(m.services, layout.Vital) }

// A run is one operation under way.
type run struct {
	*site.Run
	options
	members []*member
	lease   lease
	probes  probes
	expect  wire.Expect

	// visible are the services that some host has on the layout's own port.
	visible []string
	// wasHealthy holds "host service" for all that this run has seen healthy, and doubted for all that it has given time to be.
	wasHealthy, doubted map[string]bool
	// behind are the hosts that this run could not bring up to date.
	behind   map[string]error
	lookedAt time.Time
	mu       sync.Mutex
}

// operation wraps the body of an operation with what all of them start and end with.
func operation(ctx context.Context, job *site.Job, name string, body func(*run, context.Context) error) (*site.Result, error) {
	f, err := site.Start(job)
	if err != nil {
		return nil, err
	}
	if len(f.Targets) == 0 {
		return f.Result, nil
	}
	r := &run{Run: f, lease: lease{operation: name}, wasHealthy: map[string]bool{}, doubted: map[string]bool{}, behind: map[string]error{}}
	if r.options, err = readOptions(f.Cluster); err != nil {
		return nil, err
	}
	if err := r.readMembers(); err != nil {
		return nil, err
	}
	err = body(r, ctx)
	r.release(ctx)
	r.Fail(r.behind)
	return r.Result, err
}

func (r *run) readMembers() error {
	selected := map[string]bool{}
	for _, name := range r.Targets {
		selected[name] = true
	}
	for _, name := range r.Cluster.Members {
		h, err := r.Host(name)
		if err != nil {
			return err
		}
		m := &member{name: name, selected: selected[name]}
		if m.want, err = layout.For(h); err != nil {
			return err
		}
		if len(m.want.Items) == 0 {
			continue
		}
		v := config.HostVars(r.Inventory.Hosts[name])
		m.services, m.settings = m.want.AllServices(), wire.ServiceSettings{
			RestartCommand: command(v, "pki_restart_command"), HealthCommand: command(v, "pki_health_command"),
			Timeout: config.Read(v, parseTimeout, "pki_restart_timeout"),
		}
		if h.RestartsClient && !r.Cluster.Owns(name, "pki_health_command") {
			m.settings.HealthCommand = ""
		}
		if v.Err != nil {
			return v.Err
		}
		r.members = append(r.members, m)
	}
	return nil
}

func (r *run) where(match func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(r.members), func(m *member) bool { return !match(m) })
}

func names(members []*member) []string {
	all := make([]string, len(members))
	for i, m := range members {
		all[i] = m.name
	}
	return all
}

// each is fleet's Each for members.
func (r *run) each(stage string, members []*member, do func(*member) error) map[string]error {
	byName := map[string]*member{}
	for _, m := range members {
		byName[m.name] = m
	}
	return r.Each(stage, names(members), func(name string) error { return do(byName[name]) })
}

func (r *run) say(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Result.Report = append(r.Result.Report, fmt.Sprintf(format, args...))
}

func (r *run) progress(format string, args ...any) {
	if r.Progress != nil {
		r.Progress(fmt.Sprintf(format, args...), 0, 1)
	}
}

// look reads the CA directory. With public, it takes CAs that have expired or lost their key as they are.
func (r *run) look(ctx context.Context, public bool) error {
	r.Cluster.Settings.Public = public
	defer func() { r.Cluster.Settings.Public = false }()
	r.lookedAt = time.Now()
	return r.Look(ctx)
}

// open is the first look. It takes over the hosts' CAs if that is asked for, and otherwise makes none.
func (r *run) open(ctx context.Context, public bool) error {
	if err := r.look(ctx, public); err != nil {
		return err
	}
	if len(r.CA.View.CAs) > 0 {
		return r.Belong(ctx)
	}
	if !r.Cluster.Settings.Adopt || r.Check {
		return fmt.Errorf("the CA directory %s on %s has no CA; correct pki_ca_dir, or run site first, with pki_adopt: true if the cluster exists", r.CA.Path, r.Cluster.CAHost)
	}
	r.Cluster.Settings.AdoptOnly = true
	_, err := r.Converge(ctx, r.Targets, false)
	if r.Cluster.Settings.AdoptOnly = false; err != nil {
		return err
	}
	return r.look(ctx, public)
}

// missing says which hosts this run has not reached or was not given, or is nil.
func (r *run) missing() error {
	all := maps.Clone(r.behind)
	for _, m := range r.members {
		if !m.selected {
			all[m.name] = errors.New("it is left out of this run (--limit, serial)")
		}
	}
	if len(all) == 0 {
		return nil
	}
	return fmt.Errorf("every host must take part:\n%sRun again with all of them, or put a host that is gone for good in pki_retired_hosts", site.Explain(all))
}

// step takes a step in the CA directory, under the lease.
func (r *run) step(ctx context.Context, st wire.Step) (*wire.Stepped, error) {
	if err := r.lease.claim(r.Check); err != nil {
		return nil, err
	}
	st.CASettings, st.Lease = r.Cluster.Settings, r.lease.Lease
	for {
		out, err := site.AskCA(ctx, r.Run, st)
		if err != nil {
			return nil, err
		}
		switch {
		case out.HeldBy == nil:
			r.lease.held = true
			r.Result.Changes = append(r.Result.Changes, out.Changes...)
			r.Warn(out.Warnings...)
			return out, nil
		case r.lease.held:
			return nil, fmt.Errorf("%s has taken the lease on restarts from this run, which therefore stops", out.HeldBy.Holder)
		case st.Break == "" && (r.breakLease || orphaned(out.HeldBy)):
			st.Break = out.HeldBy.ID
		default:
			return nil, fmt.Errorf("%s holds the lease on restarts, until %s at the latest; wait for it or, if that run is dead, set pki_break_lease: true",
				out.HeldBy.Holder, out.HeldBy.Until.Format(time.RFC3339))
		}
	}
}

func (r *run) rotation(subject cadir.Subject) *cadir.Rotation { return r.CA.State.Rotations[subject] }

// patience is pki_restart_timeout for a wait that is the whole cluster's, and so the first member's, or else the usual one.
func (r *run) patience(usual time.Duration) time.Duration {
	return cmp.Or(r.members[0].settings.Timeout, usual)
}

// pause waits, and reports whether the run may go on.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func list(words []string) string { return strings.Join(words, ", ") }
