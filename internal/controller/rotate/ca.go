package rotate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// CAs replaces the CAs that pki_rotate_cas names, or all, or resumes the rotation that is under way.
func CAs(ctx context.Context, job *site.Job) (*site.Result, error) {
	return operation(ctx, job, "rotate_ca", (*run).rotateCAs)
}

func (r *run) rotateCAs(ctx context.Context) error {
	if err := r.open(ctx, true); err != nil {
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
	c := &course{
		subject: cadir.CAs, title: title, cas: cas, expect: wire.Expect{CAs: cas},
		phases: map[cadir.Phase]string{
			cadir.Trust:  "everyone trusts the new CA beside the old",
			cadir.Switch: "leaves and kubeconfigs move to the new CA",
			cadir.Drop:   "the old CA is dropped",
		},
		concerns: func(it *layout.Item) bool {
			return slices.ContainsFunc(it.CAs(), func(name string) bool { return slices.Contains(cas, name) })
		},
		gate: r.gateCAs, sweep: r.distrust, foresee: r.foreseeDependents,
	}
	if slices.Contains(cas, r.Cluster.Layout.Discovery) {
		c.prepare = r.prepareSigners
	}
	if r.podsTrust(cas) {
		c.after = r.publish
	}
	if err := r.rotate(ctx, c); err != nil || r.Check {
		return err
	}
	r.warnOfStrayKeys(ctx, cas)
	return nil
}

// chooseCAs returns the CAs of this run, or none if there is nothing to do.
func (r *run) chooseCAs() ([]string, error) {
	if rot := r.rotation(cadir.CAs); rot != nil {
		if len(r.cas) > 0 && !slices.Equal(r.cas, rot.CAs) && r.olderThan == 0 {
			return nil, fmt.Errorf("a rotation of %s is under way, in its phase %s; finish it by running without pki_rotate_cas, or abandon it, before starting one of %s",
				list(rot.CAs), rot.Phase, list(r.cas))
		}
		return rot.CAs, nil
	}
	if r.abandon {
		r.say("No rotation of a CA is under way, so there is none to abandon.")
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
			r.say("The CA %s stays: it is from %s, and so younger than pki_rotate_older_than.", row.Name, ca.Signer().NotBefore.Format(time.DateOnly))
		default:
			cas = append(cas, row.Name)
		}
	}
	return cas, nil
}

// prepareSigners makes kubelets replace their controller managers, so the first host's waits for all others to be back.
func (r *run) prepareSigners(ctx context.Context) error {
	hosts := r.where(func(m *member) bool { return m.want.Signer() != nil })
	for _, wave := range [][]*member{hosts[min(1, len(hosts)):], hosts[:min(1, len(hosts))]} {
		if len(wave) == 0 {
			continue
		}
		r.progress("%s: see that kube-controller-manager has a signing file of its own", words.List(names(wave)))
		failures := r.each("prepare", wave, func(m *member) error {
			_, err := ask(ctx, r, m, wire.Prepare{})
			return err
		})
		for _, m := range wave {
			if err := failures[m.name]; err != nil {
				return fmt.Errorf("host %s: %w", m.name, err)
			}
		}
	}
	return nil
}

// podsTrust reports whether the CA that pods are given is among these.
func (r *run) podsTrust(cas []string) bool {
	return r.Cluster.Layout.ServiceCIDR != "" && slices.Contains(cas, r.Cluster.Layout.Signs.APIServer)
}

// publishing is how long the controller manager may go without giving another namespace the present CAs.
const publishing = time.Minute

// publish ends a phase only when new pods get its CAs, so that a pod's age tells which it knows.
func (r *run) publish(ctx context.Context, rot *cadir.Rotation) error {
	fewest, since := math.MaxInt, time.Now()
	for {
		lagging, err := askAnyAPI(ctx, r, wire.Publish{})
		if err != nil || len(lagging) == 0 || rot.Phase == cadir.Switch {
			return err
		}
		if len(lagging) < fewest {
			r.progress("wait for the controller manager to give %d namespaces the CAs", len(lagging))
			fewest, since = len(lagging), time.Now()
		}
		if time.Since(since) > r.patience(publishing) || !pause(ctx, time.Second) {
			return cmp.Or(ctx.Err(), r.accept([]dependent{{"configmap/kube-root-ca.crt", fmt.Sprintf(
				"pods in %s are not given the present CAs; see that a controller manager leads, and that its --root-ca-file is the cluster's CA file", words.List(lagging))}}))
		}
	}
}

// distrust takes the dropped CAs out of the cluster's objects, and out of the pods that read them beside the new ones.
func (r *run) distrust(ctx context.Context, rot *cadir.Rotation) error {
	signs := r.Cluster.Layout.Signs
	if r.Cluster.Layout.ServiceCIDR == "" || !slices.ContainsFunc(rot.CAs, func(ca string) bool { return ca != signs.EtcdServer && ca != signs.EtcdPeer }) {
		return nil
	}
	if _, err := askAnyAPI(ctx, r, wire.Distrust{}); err != nil || !r.podsTrust(rot.CAs) {
		return err
	}
	// A Job that was named has lost its work once, and will end by itself.
	left, err := r.renewPods(ctx, rot.Settled, func(w *workload) bool { return r.mayReplace(w) && w.pod().Kind != "job" })
	if lines := lines(r.podDependents(left, "they read both CAs at their start")); err == nil && lines != "" {
		r.say("These pods work, but may trust the dropped CA too until they are replaced:\n%s", strings.TrimSuffix(lines, "\n"))
	}
	return err
}

// warnOfStrayKeys names the copies of a replaced CA's key that other tools keep on hosts, and would sign with.
func (r *run) warnOfStrayKeys(ctx context.Context, cas []string) {
	stray := func(it layout.Item) bool {
		return it.Kind == layout.CAKey && it.Presence == layout.Observed && slices.Contains(cas, it.CA)
	}
	surveys, _ := r.Survey(ctx, names(r.where(func(m *member) bool { return slices.ContainsFunc(m.want.Items, stray) })), nil)
	for name, s := range surveys {
		for _, it := range s.Want.Items {
			if f := s.Report.Have.Files[it.Path]; stray(it) && f != nil && !slices.Equal(f.Parts, r.CA.View.CAs[it.CA].Keys().Parts) {
				r.HostResult(name).Warn(fmt.Sprintf("%s is another tool's copy of a CA key that no longer signs; keep that tool from issuing (kubespray: cert_management: none)", it.Path))
			}
		}
	}
}
