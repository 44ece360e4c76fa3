package files

import (
	"crypto"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/listener"
)

// Survey reports what the host has. It never changes a file under the root, except to
// finish an interrupted install. With readOnly, or with nothing to stage, it writes nothing.
func Survey(r *wire.Survey, readOnly bool, now time.Time) (*wire.Surveyed, error) {
	w, err := wanted(r.Host, r.View, r.Known.Kept)
	if err != nil {
		return nil, err
	}
	if err := checkLinks(w); err != nil {
		return nil, err
	}
	s, err := openState(&w.Host, readOnly)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if s.forgetRestarted(w) && s.writable {
		if err := s.save(); err != nil {
			return nil, err
		}
	}
	f := inspect(w, s, r.Salt, now)
	report := &wire.Surveyed{Have: f.Have, Warnings: checkAddresses(w), CSRs: map[string]string{}, Proofs: f.proofs(r.Known.Serials)}
	report.Lists = f.lists(r.View, r.Known.Lists)
	// Last, because the state folder may be made in a parent of the root that was absent.
	defer func() { report.Places = places(w) }()
	if report.Marks = readMarks(r.ReadMarks); r.Mark != "" && !readOnly {
		if report.MarkPath, err = s.mark(r.Mark); err != nil {
			return nil, err
		}
	}
	if r.ExportTo != nil {
		if report.Exports, err = f.exports(r.View, r.ExportTo); err != nil {
			return nil, err
		}
	}
	if listener.KubeletHasOwnPair(w) {
		report.Warnings = append(report.Warnings, "pki_kubelet_serving has no effect, since its kubelet serves another pair; take serverTLSBootstrap or tlsCertFile out of the kubelet's configuration")
	}
	if !r.Stage && !r.Foresee {
		return report, nil
	}
	p := plan.Make(plan.Input{Want: w, Have: f.Have, View: r.View, Now: r.Now, Force: r.Force})
	if r.Foresee {
		f.Visible, _, _ = sight(w, p.Reloads())
	}
	if !r.Stage || readOnly {
		return report, nil
	}
	// Until what is here has been adopted, or found to be ours, there is no telling what it needs.
	cas, _ := r.View.Lacks(w)
	foreign := slices.ContainsFunc(cas, func(ca string) bool { return f.Trace(w, ca) != "" }) && !w.Host.Overwrite
	if len(p.Conflicts)+len(p.Obstacles) > 0 || foreign {
		return report, nil
	}
	if err := s.stage(p, f, report); err != nil {
		return nil, fmt.Errorf("cannot prepare new keys in %s: %w", s.dir, err)
	}
	return report, nil
}

// request returns a CSR that is bound to one file of one host. The CA takes nothing from it but the key.
func request(key crypto.Signer, w *layout.Want, it *layout.Item) (string, error) {
	csr, err := pki.NewCSR(key, w.Host.ID, it.ID)
	return string(csr), err
}

func (s *state) stage(p *plan.Plan, f *found, report *wire.Surveyed) (err error) {
	if !slices.ContainsFunc(p.Steps, func(step *plan.Step) bool { return step.Issue != nil || step.Sealed() }) {
		return nil
	}
	if err := s.claim(); err != nil {
		return err
	}
	csrs, made := make([]string, len(p.Steps)), make([][]byte, len(p.Steps))
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i, step := range p.Steps {
		if step.Issue != nil {
			g.Go(func() error {
				key, file, err := s.keyFor(step, f)
				if made[i] = file; err == nil {
					csrs[i], err = request(key, f.Want, step.Item)
				}
				return err
			})
		}
	}
	if err := g.Wait(); err != nil {
		return err
	}
	tx := disk.Begin(s.dir)
	for i, step := range p.Steps {
		if step.Issue != nil {
			report.CSRs[step.Item.ID] = csrs[i]
		}
		if made[i] != nil {
			tx.Add(disk.File{Path: s.stagedPath(step.Item), Data: made[i], Mode: 0o600})
		}
	}
	if err = tx.Commit(); err == nil && slices.ContainsFunc(p.Steps, (*plan.Step).Sealed) {
		report.SealingKey, err = s.sealingPublic()
	}
	return err
}

// keyFor returns the key that a step's certificate is for and, if that is new, its file.
func (s *state) keyFor(step *plan.Step, f *found) (key crypto.Signer, file []byte, err error) {
	if key = s.readyKey(step, f); key != nil {
		return key, nil, nil
	}
	if key, err = pki.GenerateKey(step.NewKey); err == nil {
		file, err = pki.EncodeKey(key)
	}
	return key, file, err
}

func (f *found) proofs(known []string) map[string]string {
	proofs := map[string]string{}
	for it := range f.Want.All() {
		if cert := f.Files[it.Path].Cert(); it.Cert == nil || cert == nil || slices.Contains(known, cadir.ShortSerial(cert)) {
			continue
		}
		// A key that cannot sign proves nothing, and the plan replaces it.
		if key := f.Keys[it.ID]; key != nil {
			proofs[it.ID], _ = request(key, f.Want, it)
		}
	}
	return proofs
}

// exports seals the CAs and secrets that the view does not know.
func (f *found) exports(view *plan.View, to []byte) (map[string][]byte, error) {
	exports := map[string][]byte{}
	for it := range f.Want.All() {
		path, file := f.Have.Found(it)
		if file == nil || len(f.Data[path]) == 0 {
			continue
		}
		var unknown bool
		switch ca := view.CAs[it.CA]; {
		case it.Kind == layout.Trust:
			unknown = ca == nil || len(ca.Unknown(file.Certs)) > 0
		case it.Kind == layout.CAKey || (it.Kind == layout.Shared && f.Want.Layout.Secret(it.Secret).Path != ""):
			known, made := view.Secret(it)
			unknown = !made || !known.Knows(file.Parts) || (ca != nil && ca.Keyless)
		}
		if unknown {
			var err error
			if exports[it.ID], err = bundle.Seal(to, f.Want.Host.ID, it.ID, f.Data[path]); err != nil {
				return nil, err
			}
		}
	}
	return exports, nil
}

// checkAddresses warns when a server's certificate is for addresses that the host does not have.
func checkAddresses(w *layout.Want) []string {
	if !slices.ContainsFunc(w.Items, func(it layout.Item) bool {
		return it.Cert != nil && it.Cert.Usage&pki.ServerAuth != 0 && it.Declared == ""
	}) {
		return nil
	}
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil
	}
	var wanted []string
	for _, name := range slices.Concat(w.Host.Addresses, w.Host.ExtraNames, []string{w.Host.Name}) {
		ip, err := netip.ParseAddr(name)
		if err != nil {
			continue
		}
		if ip.IsLoopback() || slices.ContainsFunc(own, func(a net.Addr) bool { return strings.HasPrefix(a.String(), ip.String()+"/") }) {
			return nil
		}
		wanted = append(wanted, name)
	}
	if len(wanted) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("no address of its certificates (%s) is on any of its interfaces; behind NAT or a management network, add the address that its peers use to pki_addresses",
		strings.Join(wanted, ", "))}
}
