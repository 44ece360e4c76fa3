package authority

import (
	"cmp"
	"errors"
	"path/filepath"
	"time"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/statedir"
)

// Dir returns the CA directory's path on this host.
func Dir(o *wire.CASettings) (string, error) {
	if o.Path != "" {
		return disk.ExpandHome(o.Path)
	}
	dir, err := statedir.DataDir()
	return filepath.Join(dir, "ca", cmp.Or(o.Cluster, "default")), err
}

// Open opens the CA directory.
func Open(o *wire.CASettings, readOnly bool, now time.Time) (*store.Store, error) {
	dir, err := Dir(o)
	if err != nil {
		return nil, err
	}
	s, err := store.Open(dir, store.Options{
		Sent: o.Layout, Cluster: o.Cluster, Passphrase: o.Passphrase, OldPassphrase: o.OldPassphrase, Login: o.Login,
		ReadOnly: readOnly, Public: o.Public, Now: now, Origin: o.Origin,
	})
	if err != nil {
		return nil, err
	}
	if o.DropAdopted {
		s.State.LeftOut = nil
	}
	if o.KeysOnNodes {
		s.State.OffNodes = nil
	}
	if o.KeyLost {
		s.Keys.DeclareLost()
	}
	return s, nil
}

// Describe reads the CA directory and checks that its CAs can sign. It writes nothing,
// except to finish an interrupted write outside check mode.
func Describe(c wire.Call, m *wire.Describe) (*wire.Overview, error) {
	o := &m.CASettings
	dir, err := Dir(o)
	if err != nil {
		return nil, err
	}
	s, err := Open(o, c.Check || !disk.NeedsRecovery(dir), c.Now)
	if errors.Is(err, store.ErrInterrupted) && !c.Check {
		s, err = Open(o, false, c.Now) // The run that we waited for has died.
	}
	if err != nil {
		return nil, err
	}
	defer s.Close()
	var waiting bool
	// What is being adopted may replace an expired CA, so that is judged afterwards.
	if !o.Public {
		err := maintain(s, o, !o.Adopt)
		// It is the signing step that saves requests for an offline root, and says so.
		if _, waiting = errors.AsType[*Waiting](err); err != nil && !waiting {
			return nil, err
		}
	}
	overview := &wire.Overview{Path: s.Path, Now: c.Now, State: s.State, Outdated: waiting || s.Outdated(), Warnings: s.Warnings}
	if overview.View, err = view(s, o); err != nil {
		return nil, err
	}
	if overview.Concerns, err = concerns(s, o); err != nil {
		return nil, err
	}
	// A run that writes also saves what was found of the hosts that have left, and makes the declared CAs.
	if !o.Public && (s.Outdated() || len(unmade(s, overview.View)) > 0) {
		overview.Outdated = true
	}
	overview.Hosts, err = s.Hosts()
	return overview, err
}

// maintain brings what the directory has in line with the settings. It makes no CA and no secret.
func maintain(s *store.Store, o *wire.CASettings, checkDates bool) error {
	if err := MaintainCAs(s, &o.CA); err != nil {
		return err
	}
	if checkDates {
		if err := CheckDates(s); err != nil {
			return err
		}
	}
	if err := secrets(s, &o.Secrets, false); err != nil {
		return err
	}
	keepUserCap(s, o.UserMaxValidFor)
	if err := keepRecord(s, o); err != nil {
		return err
	}
	unable, err := updateLists(s, o)
	if err != nil {
		return err
	}
	for _, warning := range unable {
		s.Warn("%s", warning)
	}
	exposed, err := Exposed(s)
	for _, e := range exposed {
		s.Warn("%s", e)
	}
	return err
}

// keepUserCap records the inventory's cap on users' lifetimes, or that it has none.
func keepUserCap(s *store.Store, limit time.Duration) {
	var text string
	if limit != 0 {
		text = pki.FormatDuration(limit)
	}
	if s.State.UserMaxValidFor != text {
		s.State.UserMaxValidFor = text
		s.Changes = append(s.Changes, change.Change{Path: s.Abs(cadir.StateFile), Action: change.Replace, Reason: change.Content, Detail: "pki_user_max_valid_for: " + cmp.Or(text, "none")})
	}
}

// view is the store's, with what the settings say of the secrets that are not made yet.
func view(s *store.Store, o *wire.CASettings) (*plan.View, error) {
	v, err := s.View(o.RunKey.Salt())
	if err != nil {
		return nil, err
	}
	v.Encrypt = v.Encrypt || o.Secrets.Encrypt
	if _, made := v.Secrets[layout.Passwd]; !made {
		p := o.Secrets.Passwords
		v.AgentToken = p.Server == "" || (p.Node != "" && p.Node != p.Server)
	}
	return v, nil
}
