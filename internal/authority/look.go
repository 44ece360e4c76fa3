package authority

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/bundle"
	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/host"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/store"
)

// Settings are what the inventory says about the CA directory.
type Settings struct {
	// Path is empty for the default.
	Path       string `json:"path,omitempty"`
	Layout     string `json:"layout"`
	Cluster    string `json:"cluster,omitempty"`
	Passphrase string `json:"passphrase,omitempty"`
	// OldPassphrase opens the keys that are to get Passphrase instead.
	OldPassphrase string `json:"old_passphrase,omitempty"`
	// RunKey lasts for one run. It names secrets, and opens those that hosts hand over.
	RunKey bundle.Key `json:"run_key"`
	// Public reads no CA key, changes nothing, and takes an expired CA as it is.
	Public bool `json:"public,omitempty"`

	CA      CAOptions     `json:"ca"`
	Secrets SecretOptions `json:"secrets"`
	// Defaults replace the layout's for the CAs that they name.
	Defaults map[string]CADefaults `json:"defaults,omitempty"`

	// Members are the inventory's hosts. Retired ones have left the cluster, and RetiredCAHost is this host if it is among them.
	Members       []string `json:"members,omitempty"`
	Retired       []string `json:"retired,omitempty"`
	RetiredCAHost string   `json:"retired_ca_host,omitempty"`
	// CRL says whether etcd has a revocation list before anything is revoked. With no choice, a new cluster of the layout etcd does.
	CRL *bool `json:"crl,omitempty"`
	// KeysOnNodes is the user's word that hosts may have the CA keys that none had.
	KeysOnNodes bool `json:"keys_on_nodes,omitempty"`

	Adopt bool `json:"adopt,omitempty"`
	// AdoptOnly serves no host, and takes CAs that cannot sign: a rotation is about to replace them.
	AdoptOnly bool `json:"adopt_only,omitempty"`
	// KeyLost adopts a CA whose key no host has, so that it can be rotated away.
	KeyLost bool `json:"key_lost,omitempty"`
	// DropNames and DropAdopted give up the names, or everything, that adoption kept.
	DropNames   bool `json:"drop_names,omitempty"`
	DropAdopted bool `json:"drop_adopted,omitempty"`
}

// CADefaults are what an installer would give a CA. Each may be zero.
type CADefaults struct {
	KeyType  pki.KeyType   `json:"key_type,omitempty"`
	ValidFor time.Duration `json:"valid_for,omitempty"`
}

// Dir returns the CA directory's path on this host.
func (o *Settings) Dir() (string, error) {
	if o.Path != "" {
		return ansible.ExpandHome(o.Path)
	}
	dir, err := host.DataDir()
	return filepath.Join(dir, "ca", cmp.Or(o.Cluster, "default")), err
}

// Open opens the CA directory.
func (o *Settings) Open(readOnly bool, now time.Time) (*store.Store, error) {
	dir, err := o.Dir()
	if err != nil {
		return nil, err
	}
	s, err := store.Open(dir, store.Options{
		Layout: o.Layout, Cluster: o.Cluster, Passphrase: o.Passphrase, OldPassphrase: o.OldPassphrase, ReadOnly: readOnly, Public: o.Public, Now: now,
	})
	if err != nil {
		return nil, err
	}
	if len(o.Defaults) > 0 {
		l := *s.Layout
		l.CAs, s.Layout = slices.Clone(l.CAs), &l
		for i, row := range l.CAs {
			l.CAs[i].KeyType, l.CAs[i].ValidFor = cmp.Or(o.Defaults[row.Name].KeyType, row.KeyType), cmp.Or(o.Defaults[row.Name].ValidFor, row.ValidFor)
		}
	}
	if o.DropAdopted {
		s.State.LeftOut = nil
	}
	if o.KeysOnNodes {
		s.State.OffNodes = nil
	}
	if o.KeyLost {
		s.DeclareKeysLost()
	}
	return s, nil
}

// An Overview is the CA directory as a run first finds it. It is safe to log.
type Overview struct {
	Path  string                 `json:"path"`
	Now   time.Time              `json:"now"`
	State store.State            `json:"state"`
	View  *plan.View             `json:"view"`
	Hosts map[string]*store.Host `json:"hosts,omitempty"`
	// Outdated is set if the settings ask for a change to the directory. View already shows it.
	Outdated bool     `json:"outdated,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Concerns other than Exposed are only gathered if the settings are Public. Otherwise the pressing ones are among the warnings.
	Concerns
}

// Look reads the CA directory and checks that its CAs can sign. It writes nothing,
// except to finish an interrupted write when check is not set.
func Look(o *Settings, check bool, now time.Time) (*Overview, error) {
	dir, err := o.Dir()
	if err != nil {
		return nil, err
	}
	s, err := o.Open(check || !disk.NeedsRecovery(dir), now)
	if errors.Is(err, store.ErrInterrupted) && !check {
		s, err = o.Open(false, now) // The run that we waited for has died.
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
	overview := &Overview{Path: s.Path, Now: now, State: s.State, Outdated: s.Outdated() || waiting, Warnings: s.Warnings}
	overview.Outdated = overview.Outdated || (o.Cluster != "" && s.Unnamed())
	if overview.View, err = view(s, o); err != nil {
		return nil, err
	}
	if o.Public {
		overview.Concerns, err = concerns(s, o)
	} else {
		overview.Exposed, err = Exposed(s)
	}
	if err != nil {
		return nil, err
	}
	overview.Hosts, err = s.Hosts()
	return overview, err
}

func maintain(s *store.Store, o *Settings, checkDates bool) error {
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
	if err := keepRecord(s, o); err != nil {
		return err
	}
	unable, err := UpdateCRLs(s, o.CRL)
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

func view(s *store.Store, o *Settings) (*plan.View, error) {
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
