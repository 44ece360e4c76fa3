package authority

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

// leaseTerm outlasts the longest call that a run makes between two renewals.
const leaseTerm = 20 * time.Minute

// A rotor knows the files of one subject in each phase.
type rotor interface {
	// begin adds the new key. It may also be called again, in the first phase.
	begin(*cadir.Rotation) error
	// swap exchanges the key that is used with the one that is only accepted.
	swap(*cadir.Rotation) error
	drop(*cadir.Rotation) error
	// cutOff tells what depends on the key that is to go.
	cutOff(*cadir.Rotation, *wire.Stepped) error
}

// Take does a step. After an error, and in check mode, nothing has been written.
func Take(c wire.Call, st *wire.Step) (*wire.Stepped, error) {
	s, err := Open(&st.CASettings, c.Check, c.Now)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	out := &wire.Stepped{Now: c.Now}
	held, err := s.Lease()
	if err != nil {
		return nil, err
	}
	own := held != nil && held.ID == st.Lease.ID
	switch {
	case st.Action == wire.LetGo:
		if own {
			s.PutLease(nil)
		}
		return out, s.Commit()
	case held != nil && !own && held.ID != st.Break && c.Now.Before(held.Until):
		out.HeldBy = held
		return out, nil
	case st.Lease.ID == "":
		return nil, errors.New("the step names no lease")
	}
	st.Lease.Until = c.Now.Add(leaseTerm).UTC().Truncate(time.Second)
	s.PutLease(&st.Lease)
	if st.Action != wire.Hold {
		if err := turn(s, st, out); err != nil {
			return nil, SaveRequests(s, err)
		}
	}
	out.Rotation = s.State.Rotations[st.Subject]
	if err := errors.Join(issueProbes(s, st, out), sealFiles(s, st, out)); err != nil {
		return nil, err
	}
	out.Changes, out.Warnings = s.Changes, s.Warnings
	return out, s.Commit()
}

// turn does to the rotation what the step asks.
func turn(s *store.Store, st *wire.Step, out *wire.Stepped) error {
	encryption := encryptionRotor{s}
	r := map[cadir.Subject]rotor{cadir.CAs: &caRotor{s, st}, cadir.ServiceAccount: tokenRotor{s}, cadir.Encryption: encryption}[st.Subject]
	rot := s.State.Rotations[st.Subject]
	if r == nil || s.State.Phase(st.Subject) != st.From || (rot == nil && st.Action != wire.Begin) {
		return fmt.Errorf("the rotation in %s has changed under this run; run again", s.Path)
	}
	now := s.Now.UTC()
	enter := func(p cadir.Phase, do func(*cadir.Rotation) error) error {
		rot.Phase, rot.Settled, rot.Handed = p, time.Time{}, false
		return do(rot)
	}
	switch st.Action {
	case wire.Begin:
		if marker := ephemeral(s.Path, &st.CA); rot == nil && st.Subject == cadir.ServiceAccount && marker != "" {
			return fmt.Errorf("the rotation does not start: it takes more than one run, and %s is lost when this job ends (%s is set). "+
				"Make pki_ca_host a host that lasts or, if this folder does, set pki_ca_dir_persistent: true", s.Path, marker)
		}
		if rot == nil {
			// Hosts are retired first, so that none is taken to have held the new key.
			if err := keepRecord(s, &st.CASettings); err != nil {
				return err
			}
			rot = &cadir.Rotation{Phase: cadir.Trust, Begun: now, CAs: st.CAs, Started: st.Started}
			s.State.Rotations = with(s.State.Rotations, st.Subject, rot)
		}
		if rot.Phase == cadir.Trust {
			if err := r.begin(rot); err != nil {
				// Requests to an offline root are kept, but the rotation begins only with its answers.
				delete(s.State.Rotations, st.Subject)
				return err
			}
		}
		if st.Subject != cadir.CAs || rot.Phase == cadir.Drop {
			return nil
		}
		return r.cutOff(rot, out)
	case wire.Settle:
		if rot.Settled.IsZero() {
			rot.Settled = now
		}
		if rot.Trusted.IsZero() {
			rot.Trusted = now
		}
		if rot.Phase != cadir.Switch && (rot.Phase != cadir.Trust || !rot.NoCross) {
			return nil
		}
		return r.cutOff(rot, out)
	case wire.Receive:
		rot.Handed = true
		return receive(s, st)
	case wire.Abandon:
		switch {
		case rot.Abandoned:
			return nil
		case rot.Phase == cadir.Drop || rot.Again:
			return errors.New("it is too late to abandon the rotation: its last phase has begun, and hosts may have dropped the old key; run again without pki_rotation_abandon to finish it")
		case rot.Phase == cadir.Trust && slices.ContainsFunc(rot.Switched, func(name string) bool { return !s.Layout.KeepsWhole(name) }):
			return fmt.Errorf("the rotation cannot be abandoned, because the old %s has expired; run again without pki_rotation_abandon", rot.Switched[0])
		case st.Subject == cadir.Encryption && rot.Key == "":
			return fmt.Errorf("%s has no command that takes an encryption key back; run again without pki_rotation_abandon to finish the rotation", s.Layout.Program)
		}
		if rot.Abandoned = true; rot.Phase == cadir.Trust && len(rot.Switched) == 0 {
			return enter(cadir.Drop, r.drop)
		}
		return enter(cadir.Switch, r.swap)
	case wire.Advance:
		switch {
		case rot.Settled.IsZero():
			return fmt.Errorf("the phase %s has not been seen to finish", rot.Phase)
		case rot.Phase == cadir.Trust:
			return enter(cadir.Switch, r.swap)
		case rot.Phase == cadir.Switch:
			return enter(cadir.Drop, r.drop)
		case st.Subject == cadir.Encryption && encryption.misnamed(rot):
			rot.Key, rot.Again = "", true
			return enter(cadir.Trust, r.begin)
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

// issueProbes certifies a client with no group under each new CA that admits clients.
func issueProbes(s *store.Store, st *wire.Step, out *wire.Stepped) error {
	rot := s.State.Rotations[cadir.CAs]
	if st.ProbeKey == nil || rot == nil || rot.Phase != cadir.Trust {
		return nil
	}
	key, err := x509.ParsePKIXPublicKey(st.ProbeKey)
	if err != nil {
		return err
	}
	is, err := sign.New(s, false, nil)
	if err != nil {
		return err
	}
	signs := s.Layout.Signs
	for _, name := range rot.CAs {
		if slices.Contains(rot.Switched, name) || !slices.Contains([]string{signs.EtcdServer, signs.EtcdPeer, signs.APIClient}, name) {
			continue
		}
		next, err := s.Rotation.Other(name)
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

// sealFiles encrypts the keys that a server asks for, for its datastore.
func sealFiles(s *store.Store, st *wire.Step, out *wire.Stepped) error {
	if st.Seal == nil {
		return nil
	}
	for _, file := range st.Seal.Files {
		var data []byte
		var err error
		if i := slices.IndexFunc(s.Layout.CAs, func(ca layout.CA) bool { return ca.Key == file }); i >= 0 {
			data, err = s.Keys.Export(s.Layout.CAs[i].Name)
		} else if row := s.Layout.Secret(layout.ServiceAccountKey); row != nil && row.Path == file {
			data, err = s.Secrets.Get(row.Name)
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
