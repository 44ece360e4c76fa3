package rotate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// CAs replaces the CAs that pki_rotate_cas names, or all, or resumes the rotation that is under way.
func CAs(ctx context.Context, job *site.Job) (*site.Result, error) {
	return operate(ctx, job, "rotate_ca", rotateCAs)
}

func rotateCAs(ctx context.Context, r *operation) error {
	// A CA that has expired or lost its key can still be replaced.
	if err := r.open(ctx, r.LookPublicly); err != nil {
		return err
	}
	cas, err := r.chooseCAs()
	if len(cas) == 0 {
		return err
	}
	title := "the CA " + cas[0]
	if len(cas) > 1 {
		title = "the CAs " + list(cas)
	}
	gate := caGate{r}
	c := &course{
		subject: cadir.CAs, title: title, expect: wire.Expect{CAs: cas},
		phases: map[cadir.Phase]string{
			cadir.Trust:  "everyone trusts the new CA beside the old",
			cadir.Switch: "leaves and kubeconfigs move to the new CA",
			cadir.Drop:   "the old CA is dropped",
		},
		concerns: func(it *layout.Item) bool {
			return slices.ContainsFunc(it.CAs(), func(name string) bool { return slices.Contains(cas, name) })
		},
		gate: gate.pass, sweep: gate.distrust, foresee: gate.foresee,
	}
	if slices.Contains(cas, r.Cluster.Layout.Discovery) {
		c.prepare = r.prepareSigners
	}
	if gate.podsTrust(cas) {
		c.after = gate.publish
	}
	if err := r.rotate(ctx, c); err != nil || r.Check {
		return err
	}
	r.warnOfStrayKeys(ctx, cas)
	return nil
}

// chooseCAs returns the CAs of this run, or none if there is nothing to do.
func (r *operation) chooseCAs() ([]string, error) {
	if rot := r.underWay(cadir.CAs); rot != nil {
		if len(r.cas) > 0 && !slices.Equal(r.cas, rot.CAs) && r.olderThan == 0 {
			return nil, fmt.Errorf("a rotation of %s is under way, in its phase %s; finish it by running without pki_rotate_cas, or abandon it, before starting one of %s",
				list(rot.CAs), rot.Phase, list(r.cas))
		}
		return rot.CAs, nil
	}
	if r.abandon {
		r.Say("No rotation of a CA is under way, so there is none to abandon.")
		return nil, nil
	}
	var cas []string
	for _, row := range r.Cluster.Layout.CAs {
		ca, named := r.CA.View.CAs[row.Name], slices.Contains(r.cas, row.Name)
		switch {
		case ca == nil && named:
			return nil, fmt.Errorf("the CA directory %s has no %s, so there is none to replace; take %s out of pki_rotate_cas", r.CA.Path, row.Cert, row.Name)
		case ca == nil || (len(r.cas) > 0 && !named):
		case r.olderThan > 0 && r.CA.Now.Sub(ca.Signer().NotBefore.Add(pki.Backdate)) < r.olderThan:
			r.Say("The CA %s stays: it is from %s, and so younger than pki_rotate_older_than.", row.Name, ca.Signer().NotBefore.Format(time.DateOnly))
		default:
			cas = append(cas, row.Name)
		}
	}
	return cas, nil
}

// prepareSigners makes kubelets replace their controller managers, so the first host's waits for all others to be back.
func (r *operation) prepareSigners(ctx context.Context) error {
	hosts := r.Where(func(m *roll.Member) bool {
		return m.Want.Signer() != nil || (m.Want.Host.Cluster.ExternalCA && m.Want.Host.Is(layout.ControlPlane))
	})
	for _, wave := range []roll.Members{hosts[min(1, len(hosts)):], hosts[:min(1, len(hosts))]} {
		if len(wave) == 0 {
			continue
		}
		r.Announce("%s: see that kube-controller-manager can start while two CAs are trusted", words.List(wave.Names()))
		_, failures := roll.AskEach(ctx, r.Fleet, "prepare", wave, roll.Plain[wire.PrepareRotation])
		for _, m := range wave {
			if err := failures[m.Name]; err != nil {
				return fmt.Errorf("host %s: %w", m.Name, err)
			}
		}
	}
	return nil
}

// warnOfStrayKeys names the copies of a replaced CA's key that other tools keep on hosts, and would sign with.
func (r *operation) warnOfStrayKeys(ctx context.Context, cas []string) {
	stray := func(it layout.Item) bool {
		return it.Kind == layout.CAKey && it.Presence == layout.Observed && slices.Contains(cas, it.CA)
	}
	surveys, _ := r.Survey(ctx, r.Where(func(m *roll.Member) bool { return slices.ContainsFunc(m.Want.Items, stray) }).Names(), nil)
	for name, s := range surveys {
		for _, it := range s.Want.Items {
			if f := s.Report.Have.Files[it.Path]; stray(it) && f != nil && !slices.Equal(f.Parts, r.CA.View.CAs[it.CA].Keys().Parts) {
				r.HostResult(name).Warn(fmt.Sprintf("%s is a copy of a CA key that no longer signs; keep other tools from issuing with it (kubespray: cert_management: none), "+
					"and run site with pki_remove_dropped_ca_keys: true to delete it", it.Path))
			}
		}
	}
}
