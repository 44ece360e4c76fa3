package historytest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/pki"
)

func (w *world) says(err error, text string) {
	w.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		w.t.Fatalf("got %v, want %q", err, text)
	}
}

// finds fails unless the audit has a finding with the text, and a fix that starts with the command.
func (w *world) finds(text, command string) {
	w.t.Helper()
	all := w.findings()
	if i := slices.IndexFunc(all, func(f finding.Finding) bool { return strings.Contains(f.Message, text) }); i < 0 || !strings.HasPrefix(all[i].Fix, command) {
		w.t.Fatalf("the findings are %+v", all)
	}
}

func (w *world) findings() []finding.Finding {
	return must(audit.Examine(w.t.Context(), w.Job(), audit.Caller{})).Findings
}

func (w *world) healthy() {
	w.t.Helper()
	if all := w.findings(); len(all) > 0 {
		w.t.Fatalf("the findings are %+v", all)
	}
}

func TestUndoBringsBackNothingDropped(t *testing.T) {
	for layout, subject := range map[string]cadir.Subject{"etcd": cadir.CAs, "kubeadm": cadir.ServiceAccount} {
		w := newWorld(t, layout)
		must(0, w.until(subject, cadir.Drop))
		before := w.Snapshot()
		for _, w.Down["localhost"] = range []bool{false, true} {
			w.says(w.try(site.Undo, nil), "has been dropped")
		}
		if touched := w.Differences(before); len(touched) > 0 {
			t.Fatalf("undo touched %q", touched)
		}
	}
}

func TestUndoBringsBackNoDroppedCAKey(t *testing.T) {
	w := newWorld(t, "kubeadm")
	old := w.Read("alder", "pki/ca.key")
	must(0, w.until(cadir.CAs, cadir.Drop))
	w.Write("alder", "pki/ca.key", old)
	w.Site()
	w.says(w.try(site.Undo, nil), "ca.key holds a key that has been dropped")
}

func TestADroppedCAThatIsStillTrusted(t *testing.T) {
	w := newWorld(t, "etcd")
	old := w.Read("alder", "ca.crt")
	must(0, w.until(cadir.CAs, cadir.Drop))
	both := slices.Concat(w.Read("alder", "ca.crt"), old)

	w.Write("alder", "ca.crt", both)
	w.finds("which was dropped", "certwright renew --limit alder")
	must(0, w.try(rotate.Renew, nil, "alder"))
	w.healthy()

	// This is what an adoption in the middle of a rotation could leave.
	must(0, os.WriteFile(filepath.Join(w.CADir, "ca.crt"), both, 0o600))
	w.Write("alder", "ca.crt", both)
	w.Write("birch", "ca.crt", both)
	w.finds("which it has replaced", "certwright rotate-ca")
	must(0, w.until(cadir.CAs, cadir.Drop))
	if w.healthy(); len(w.certs("birch", "ca.crt")) != 1 {
		t.Error("the old CA is still trusted")
	}
}

func TestALostLedgerHoldsUpTheDrop(t *testing.T) {
	w := newWorld(t, "etcd")
	must(0, os.Truncate(filepath.Join(w.CADir, cadir.LedgerFile), 0))
	w.finds("has lost lines", "certwright apply -e pki_adopt=true")
	must(0, w.attempt(vars{"pki_adopt": true}))
	w.healthy()
	w.Sound()
	w.says(w.until(cadir.CAs, cadir.Drop), "unknown/ledger")
	must(0, w.try(rotate.CAs, vars{"pki_accept_dependents": "unknown/ledger"}))
	must(0, w.until(cadir.CAs, cadir.Drop))
}

func TestARotationStaysUnderTheCompanysRoot(t *testing.T) {
	w := newWorld(t, "etcd")
	base := filepath.Join(t.TempDir(), "root")
	moduletest.WriteCA(t, base, 20*pki.Year, nil)
	must(0, w.try(rotate.CAs, vars{"pki_parent_cert": base + ".crt", "pki_parent_key": base + ".key"}))
	before := w.Snapshot()
	w.says(w.try(rotate.CAs, nil), "pki_ca_leave_parent")
	if touched := w.Differences(before); len(touched) > 0 {
		t.Fatalf("the refusal touched %q", touched)
	}
	if must(0, w.try(rotate.CAs, vars{"pki_ca_leave_parent": true})); !pki.SelfSigned(w.certs("alder", "ca.crt")[0]) {
		t.Error("the CA is still under the root")
	}
}
