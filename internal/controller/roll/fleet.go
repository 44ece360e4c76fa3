// Package roll restarts a cluster's services without taking the cluster down: under a lease,
// one member at a time, and only while the others have a quorum. It does not know why
// they must restart. A Fleet is the hosts, and a Roller takes them through their restarts.
package roll

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/coerce"
)

// A Fleet is a run's members, and what the run has learnt of them.
type Fleet struct {
	*site.Run
	Quorum
	Lease *Lease
	// Behind are the hosts that this run could not bring up to date.
	Behind map[string]error

	// batch is how many hosts that no quorum depends on restart together.
	batch   int
	history history
	mu      sync.Mutex
}

// NewFleet reads the members' settings. It calls no host. Other runs know this one by the operation's name.
func NewFleet(run *site.Run, operation string) (f *Fleet, err error) {
	v := run.Cluster.Vars()
	f = &Fleet{Run: run, Behind: map[string]error{}, history: history{wasHealthy: map[string]bool{}, doubted: map[string]bool{}}}
	f.Lease = &Lease{run: run, operation: operation, breaks: v.Bool("pki_break_lease")}
	f.acceptDowntime, f.batch = v.Bool("pki_accept_downtime"), max(1, config.Read(v, parseBatch, "pki_restart_batch"))
	if v.Err != nil {
		return nil, v.Err
	}
	f.Members, err = readMembers(run)
	return f, err
}

func parseBatch(raw any) (int, error) {
	if n, err := coerce.Int(raw); err == nil && n > 0 {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a number of hosts; give 1 or more", fmt.Sprint(raw))
}

// Say adds a line to the report.
func (f *Fleet) Say(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Result.Report = append(f.Result.Report, fmt.Sprintf(format, args...))
}

// Announce shows what the run is doing.
func (f *Fleet) Announce(format string, args ...any) {
	if f.Progress != nil {
		f.Progress(fmt.Sprintf(format, args...), 0, 1)
	}
}

// Missing says which hosts this run has not reached or was not given, or is nil.
func (f *Fleet) Missing() error {
	all := maps.Clone(f.Behind)
	for _, m := range f.Members {
		if !m.Selected {
			all[m.Name] = errors.New("it is left out of this run (--limit, serial)")
		}
	}
	if len(all) == 0 {
		return nil
	}
	return fmt.Errorf("every host must take part:\n%s\nRun again with all of them, or put a host that is gone for good in pki_retired_hosts", site.Explain(all))
}

// Patience is pki_restart_timeout for a wait that is the whole cluster's, and so the first member's, or else the usual one.
func (f *Fleet) Patience(usual time.Duration) time.Duration {
	return cmp.Or(f.Members[0].Settings.Timeout, usual)
}

func list(words []string) string { return strings.Join(words, ", ") }
