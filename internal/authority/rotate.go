package authority

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/bundle"
	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/issuer"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/store"
)

// leaseTerm outlasts the longest call that a run makes between two renewals.
const leaseTerm = 20 * time.Minute

// An Action is one transaction of a rotation.
type Action string

// The actions. All but Release also take or renew the lease.
const (
	Hold    Action = "hold"
	Release Action = "release"
	// Begin starts the subject's rotation, unless one is under way.
	Begin Action = "begin"
	// Settle notes that every host has finished the phase, and tells what the next would cut off.
	Settle Action = "settle"
	// Advance enters the next phase, or ends the rotation after the last.
	Advance Action = "advance"
	// Receive takes the encryption files that k3s or RKE2 has made for the phase.
	Receive Action = "receive"
	// Abandon turns the rotation round.
	Abandon Action = "abandon"
)

// A Step is what a run that restarts services asks of the CA host.
type Step struct {
	Settings
	Action Action      `json:"action"`
	Lease  store.Lease `json:"lease"`
	// Break is the ID of another run's lease that is to be taken over.
	Break string `json:"break,omitempty"`

	Subject store.Subject `json:"subject,omitempty"`
	// From is the phase that the run takes the rotation to be in.
	From store.Phase `json:"from,omitempty"`
	CAs  []string    `json:"cas,omitempty"`
	// Started is set where a k3s or RKE2 server has started, and so makes encryption keys itself.
	Started bool `json:"started,omitempty"`
	// Members are the hosts whose own certificates the run has seen to.
	Members []string `json:"members,omitempty"`
	// ProbeKey is a public key, in DER, to certify for an hour under each new CA.
	ProbeKey []byte    `json:"probe_key,omitempty"`
	Seal     *SealWish `json:"seal,omitempty"`
	// Sealed are secrets by name, which the host Sender has sealed to the run's key.
	Sealed map[string][]byte `json:"sealed,omitempty"`
	Sender string            `json:"sender,omitempty"`
}

// A SealWish asks for CA keys and the service-account key, for a server that hands them to its datastore.
type SealWish struct {
	Host string `json:"host"`
	Key  []byte `json:"key"`
	// Files are paths in the CA directory.
	Files []string `json:"files"`
}

// Stepped is the answer to a Step. It is safe to log.
type Stepped struct {
	// HeldBy means that nothing was done, because that lease is in force.
	HeldBy   *store.Lease    `json:"held_by,omitempty"`
	Changes  []change.Change `json:"changes,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	Now      time.Time       `json:"now"`
	// Rotation is nil once it has ended.
	Rotation *store.Rotation   `json:"rotation,omitempty"`
	Probes   map[string][]byte `json:"probes,omitempty"`
	Sealed   map[string][]byte `json:"sealed,omitempty"`
	// Live are the certificates outside the inventory that need a CA which is to go.
	Live []store.Entry `json:"live,omitempty"`
	// Unrecorded is set if the ledger has lost lines, so that there may be more.
	Unrecorded bool `json:"unrecorded,omitempty"`
	// Resources are what the encryption keys protect, and Prefixes how stored values start that need a key which is to go.
	Resources []string `json:"resources,omitempty"`
	Prefixes  []string `json:"prefixes,omitempty"`
	// TokenKeys are the IDs of the service-account keys that stay.
	TokenKeys []string `json:"token_keys,omitempty"`
}

// A rotor knows the files of one subject in each phase.
type rotor interface {
	// begin adds the new key. It may also be called again, in the first phase.
	begin(*store.Rotation) error
	// swap exchanges the key that is used with the one that is only accepted.
	swap(*store.Rotation) error
	drop(*store.Rotation) error
	// cutOff tells what depends on the key that is to go.
	cutOff(*store.Rotation, *Stepped) error
}

// Take does a step. After an error, and in check mode, nothing has been written.
func Take(st *Step, check bool, now time.Time) (*Stepped, error) {
	s, err := st.Open(check, now)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	out := &Stepped{Now: now}
	held, err := s.Lease()
	if err != nil {
		return nil, err
	}
	own := held != nil && held.ID == st.Lease.ID
	switch {
	case st.Action == Release:
		if own {
			s.PutLease(nil)
		}
		return out, s.Commit()
	case held != nil && !own && held.ID != st.Break && now.Before(held.Until):
		out.HeldBy = held
		return out, nil
	case st.Lease.ID == "":
		return nil, errors.New("the step names no lease")
	}
	st.Lease.Until = now.Add(leaseTerm).UTC().Truncate(time.Second)
	s.PutLease(&st.Lease)
	if st.Action != Hold {
		if err := st.turn(s, out); err != nil {
			// Requests to an offline root are kept, but the rotation begins only with its answers.
			delete(s.State.Rotations, st.Subject)
			return nil, SaveRequests(s, err)
		}
	}
	out.Rotation = s.State.Rotations[st.Subject]
	if err := errors.Join(st.probes(s, out), st.seal(s, out)); err != nil {
		return nil, err
	}
	out.Changes, out.Warnings = s.Changes, s.Warnings
	return out, s.Commit()
}

func (st *Step) turn(s *store.Store, out *Stepped) error {
	encryption := encryptionRotor{s, st.Secrets.shape(s)}
	r := map[store.Subject]rotor{store.CAs: &caRotor{s, st}, store.ServiceAccount: tokenRotor{s}, store.Encryption: encryption}[st.Subject]
	rot := s.State.Rotations[st.Subject]
	var phase store.Phase
	if rot != nil {
		phase = rot.Phase
	}
	if r == nil || phase != st.From || (rot == nil && st.Action != Begin) {
		return fmt.Errorf("the rotation in %s has changed under this run; run again", s.Path)
	}
	now := s.Now.UTC()
	enter := func(p store.Phase, do func(*store.Rotation) error) error {
		rot.Phase, rot.Settled, rot.Handed = p, time.Time{}, false
		return do(rot)
	}
	switch st.Action {
	case Begin:
		if marker := st.CA.ephemeral(s.Path); rot == nil && st.Subject == store.ServiceAccount && marker != "" {
			return fmt.Errorf("the rotation does not start: it takes more than one run, and %s is lost when this job ends (%s is set). "+
				"Make pki_ca_host a host that lasts or, if this folder does, set pki_ca_dir_persistent: true", s.Path, marker)
		}
		if rot == nil {
			// Hosts are retired first, so that none is taken to have held the new key.
			if err := keepRecord(s, &st.Settings); err != nil {
				return err
			}
			rot = &store.Rotation{Phase: store.Trust, Begun: now, CAs: st.CAs, Started: st.Started}
			s.State.Rotations = with(s.State.Rotations, st.Subject, rot)
		}
		if rot.Phase == store.Trust {
			if err := r.begin(rot); err != nil {
				return err
			}
		}
		if st.Subject != store.CAs || rot.Phase == store.Drop {
			return nil
		}
		return r.cutOff(rot, out)
	case Settle:
		if rot.Settled.IsZero() {
			rot.Settled = now
		}
		if rot.Trusted.IsZero() {
			rot.Trusted = now
		}
		if rot.Phase != store.Switch && (rot.Phase != store.Trust || !rot.Unbridged) {
			return nil
		}
		return r.cutOff(rot, out)
	case Receive:
		rot.Handed = true
		return st.receive(s)
	case Abandon:
		switch {
		case rot.Abandoned:
			return nil
		case rot.Phase == store.Drop || rot.Again:
			return errors.New("it is too late to abandon the rotation: its last phase has begun, and hosts may have dropped the old key; run again without pki_rotation_abandon to finish it")
		case len(rot.Switched) > 0 && rot.Phase == store.Trust:
			return fmt.Errorf("the rotation cannot be abandoned, because the old %s has expired; run again without pki_rotation_abandon", rot.Switched[0])
		case st.Subject == store.Encryption && rot.Key == "":
			return fmt.Errorf("%s has no command that takes an encryption key back; run again without pki_rotation_abandon to finish the rotation", s.Layout.Program)
		}
		if rot.Abandoned = true; rot.Phase == store.Trust {
			return enter(store.Drop, r.drop)
		}
		return enter(store.Switch, r.swap)
	case Advance:
		switch {
		case rot.Settled.IsZero():
			return fmt.Errorf("the phase %s has not been seen to finish", rot.Phase)
		case rot.Phase == store.Trust:
			return enter(store.Switch, r.swap)
		case rot.Phase == store.Switch:
			return enter(store.Drop, r.drop)
		case st.Subject == store.Encryption && encryption.misnamed(rot):
			rot.Key, rot.Again = "", true
			return enter(store.Trust, r.begin)
		}
		if delete(s.State.Rotations, st.Subject); !rot.Abandoned {
			s.State.Rotated = with(s.State.Rotated, st.Subject, now.Truncate(time.Second))
		}
		return nil
	default:
		return fmt.Errorf("%q is not a step of a rotation", st.Action)
	}
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// probeFile marks the ledger's entries for the clients with which a run shakes hands.
const probeFile = "probe"

// probes certifies a client with no group under each new CA that admits clients.
func (st *Step) probes(s *store.Store, out *Stepped) error {
	rot := s.State.Rotations[store.CAs]
	if st.ProbeKey == nil || rot == nil || rot.Phase != store.Trust {
		return nil
	}
	key, err := x509.ParsePKIXPublicKey(st.ProbeKey)
	if err != nil {
		return err
	}
	is, err := issuer.New(s, false, nil)
	if err != nil {
		return err
	}
	signs := s.Layout.Signs
	for _, name := range rot.CAs {
		if slices.Contains(rot.Switched, name) || !slices.Contains([]string{signs.EtcdServer, signs.EtcdPeer, signs.APIClient}, name) {
			continue
		}
		next, err := s.Other(name)
		if err != nil {
			return err
		}
		cert, err := is.Sign(&store.CA{CA: next, Name: name}, pki.Profile{CommonName: "certwright-probe", Usage: pki.ClientAuth, ValidFor: time.Hour}, key, "", probeFile)
		if err != nil {
			return fmt.Errorf("the new %s cannot issue a client certificate: %w", name, err)
		}
		out.Probes = with(out.Probes, name, cert.Raw)
	}
	return nil
}

func (st *Step) seal(s *store.Store, out *Stepped) error {
	if st.Seal == nil {
		return nil
	}
	for _, file := range st.Seal.Files {
		var data []byte
		var err error
		if i := slices.IndexFunc(s.Layout.CAs, func(ca layout.CA) bool { return ca.Key == file }); i >= 0 {
			data, err = s.KeyFile(s.Layout.CAs[i].Name)
		} else if row := s.Layout.Secret(layout.ServiceAccountKey); row != nil && row.Path == file {
			data, err = s.Secret(row.Name)
		} else {
			err = fmt.Errorf("%q is not a key that a server's datastore takes", file)
		}
		if err == nil {
			data, err = bundle.Seal(st.Seal.Key, st.Seal.Host, file, data)
		}
		if err != nil {
			return err
		}
		out.Sealed = with(out.Sealed, file, data)
	}
	return nil
}
