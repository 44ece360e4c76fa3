package record_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

func TestMain(m *testing.M) {
	sitetest.InMemory()
	m.Run()
}

type cluster struct {
	*sitetest.Cluster
	t *testing.T
}

func newCluster(t *testing.T, groups ...string) cluster {
	c := sitetest.New(t, t.TempDir(), "etcd", groups...)
	maps.Copy(c.Vars, sitetest.Vars{"pki_restart_command": "true", "pki_health_command": "true", "pki_endpoints": []string{}, "pki_accept_downtime": true,
		"pki_accept_dependents": "client", "pki_ca_dir_persistent": true})
	return cluster{c, t}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func (c cluster) run(op site.Operation) *site.Result {
	c.t.Helper()
	result, err := sitetest.Try(op, c.Job())
	if err != nil {
		c.t.Fatal(err)
	}
	return result
}

func (c cluster) fails(op site.Operation, text string, limit ...string) {
	c.t.Helper()
	if _, err := sitetest.Try(op, c.Job(limit...)); err == nil || !strings.Contains(err.Error(), text) {
		c.t.Fatalf("got %v, want %q", err, text)
	}
}

func (c cluster) ledger() string { return filepath.Join(c.CADir, cadir.LedgerFile) }

func list(path string, q cadir.Query) (entries []cadir.Entry) {
	mt.Must(0, authority.ListLedger(&wire.ListLedger{CASettings: wire.CASettings{Path: path}, Query: q}, time.Now(), func(line *ledger.Line) error {
		entries = append(entries, line.Entry)
		return nil
	}))
	return entries
}

func (c cluster) serial(host, file string) string {
	return pki.Serial(mt.Must(pki.ParseCerts(c.Read(host, file)))[0])
}

func (c cluster) forget(host string) {
	delete(c.HostVars, host)
	for group, hosts := range c.Groups {
		c.Groups[group] = slices.DeleteFunc(hosts, func(name string) bool { return name == host })
	}
}

func TestTheLedgerTellsACAsLife(t *testing.T) {
	c := newCluster(t, "etcd:a")
	maps.Copy(c.Vars, sitetest.Vars{"pki_reason": "CHG-1", "pki_ca_valid_for": "2y", "awx_job_id": 7, "awx_user_name": "jo"})
	c.Site()
	for _, e := range list(c.CADir, cadir.Query{}) {
		equal(t, e.Origin, cadir.Origin{Actor: "jo (AWX job 7)", Reason: "CHG-1", Run: list(c.CADir, cadir.Query{})[0].Run})
	}
	maps.Copy(c.Vars, sitetest.Vars{"pki_reason": "CHG-2", "pki_ca_valid_for": "10y", "pki_renew_ca": true})
	c.Site()
	c.Vars["pki_reason"] = "CHG-3"
	c.run(rotate.CAs)
	mt.Must(0, record.Note(t.Context(), mt.Must(record.Connect(c.Job())), cadir.Entry{Event: cadir.Granted, Host: "kim", User: true}))
	equal(t, c.Events(), []string{"ca_made ca", "ca_renewed ca", "phase trust", "ca_made ca", "phase switch", "phase drop", "ca_dropped ca", "phase finished", "granted"})
	equal(t, len(list(c.CADir, cadir.Query{Users: []string{"kim", "a"}})), 1)

	// The old CA's leaves are neither expired nor revoked. A copy of the ledger alone tells that they are void, as the directory does.
	for _, path := range []string{c.CADir, c.ledger()} {
		valid := list(path, cadir.Query{Valid: true, Hosts: []string{"a"}})
		equal(t, len(valid), 3)
		for _, e := range valid {
			equal(t, e.Serial+e.Reason, c.serial("a", e.File)+"CHG-3")
		}
	}

	key := mt.Must(os.ReadFile(c.CADir + "/ca.key"))
	other := newCluster(t, "etcd:b")
	mt.Write(t, other.CADir+"/ca.key", key)
	mt.Write(t, other.CADir+"/ca.crt", c.Read("a", "ca.crt"))
	other.Site()
	equal(t, other.Events(), []string{"ca_adopted ca"})

	c.Vars["pki_reason"] = string(key)
	c.Refused(c.Job(), "pki_reason", "holds a key")
}

func TestARestoreAppendsWhatItRecovers(t *testing.T) {
	c := newCluster(t, "etcd:a")
	c.Site()
	start := mt.Must(os.ReadFile(c.ledger()))
	c.Add("etcd_clients", "b")
	c.Site()
	var sealed bytes.Buffer
	identity, live := mt.Must(age.GenerateX25519Identity()), mt.Must(backup.Take(c.CADir, time.Now()))
	defer live.Close()
	mt.Must(0, live.Seal(&sealed, identity.Recipient()))
	saved := mt.Must(backup.Open(&sealed, identity))
	defer saved.Close()
	whole, rewind := mt.Must(os.ReadFile(c.ledger())), c.Checkpoint()
	restore := func() int {
		return len(mt.Must(saved.Restore(c.CADir, false, time.Now(), cadir.Origin{Actor: "kim"})).Changes)
	}

	// An end that was only cut off goes on as it was, so that a kept head holds again.
	mt.Write(t, c.ledger(), start)
	restore()
	equal(t, bytes.HasPrefix(mt.Must(os.ReadFile(c.ledger())), whole), true)
	c.Verifies()

	rewind()
	mt.Write(t, c.ledger(), start)
	c.Add("etcd_clients", "c")
	c.Site()
	diverged := mt.Must(os.ReadFile(c.ledger()))
	equal(t, []int{restore(), restore()}, []int{1, 0})
	equal(t, bytes.HasPrefix(mt.Must(os.ReadFile(c.ledger())), diverged), true)
	c.Verifies()
	equal(t, c.Events(), []string{"ca_made ca", "gap", "restored"})
	if got := list(c.CADir, cadir.Query{Hosts: []string{"b"}}); len(got) != 1 || got[0].Recovered.IsZero() || got[0].Actor == "kim" || got[0].Serial != c.serial("b", "client.crt") {
		t.Errorf("b has %+v", got)
	}
}

func TestAHostThatLeftIsNamedAndNotRevoked(t *testing.T) {
	c := newCluster(t, "etcd:a", "etcd_clients:b,old")
	c.Site()
	c.forget("b")
	// A host with a new name has not left.
	c.HostVars["new"], c.Groups["etcd_clients"], c.Groups["all"] = c.HostVars["old"], append(c.Groups["etcd_clients"], "new"), append(c.Groups["all"], "new")
	c.forget("old")
	warned := func(want int) {
		t.Helper()
		if got := c.Site().Warnings; len(got) != want || (want > 0 && (!strings.HasPrefix(got[0], "b has left") || !strings.Contains(got[0], "pki_retired_hosts"))) {
			t.Errorf("the warnings are %q", got)
		}
	}
	// unread runs site on a ledger of the right size with no entry left in it.
	unread := func(want int) {
		t.Helper()
		whole := mt.Must(os.ReadFile(c.ledger()))
		mt.Write(t, c.ledger(), bytes.ReplaceAll(whole, []byte("{"), []byte("!")))
		warned(want)
		equal(t, len(c.Calls), 3)
		mt.Write(t, c.ledger(), whole)
	}
	warned(1)
	unread(1)
	equal(t, len(list(c.CADir, cadir.Query{Revoked: true})), 0)
	c.Vars["pki_retired_hosts"] = "b"
	c.Site()
	unread(0)
	equal(t, len(list(c.CADir, cadir.Query{Revoked: true, Hosts: []string{"b"}})), 1)
}

func TestRevokeReissuesBeforeAnyHostHasTheList(t *testing.T) {
	c := newCluster(t, "etcd:a,b,c")
	c.Site()
	old := c.serial("b", "peer.crt")
	listed := func(host string) bool {
		return len(mt.Must(x509.ParseRevocationList(c.Read(host, "ca.crl"))).RevokedCertificateEntries) > 0
	}
	c.fails(record.RevokeListed, "say what to revoke")
	c.Vars["pki_revoke_hosts"] = "b"
	before, job := c.Snapshot(), c.Job()
	job.Check = true
	equal(t, strings.HasPrefix(mt.Must(record.RevokeListed(t.Context(), job)).Report[0], "would revoke"), true)
	equal(t, len(c.Differences(before)), 0)

	c.Down["b"] = true
	c.fails(record.RevokeListed, "would shut out")
	c.Down["b"] = false
	c.fails(record.RevokeListed, "--limit leaves it out", "a", "c")
	equal(t, listed("a") || listed("c"), false)

	c.Intercept = func(host, message string, args []byte) ([]byte, error) {
		if message == "node.install" && host != "b" && c.serial("b", "peer.crt") == old {
			t.Errorf("%s is changed before b has its new certificate", host)
		}
		return args, nil
	}
	c.run(record.RevokeListed)
	equal(t, listed("a") && listed("b") && listed("c") && c.serial("b", "peer.crt") != old, true)
	equal(t, len(list(c.CADir, cadir.Query{Revoked: true})), 3)
	c.Settled()
	c.Sound()
}

func TestRunsLeaveBackups(t *testing.T) {
	c := newCluster(t, "etcd:a")
	identity, shelf := mt.Must(age.GenerateX25519Identity()), t.TempDir()+"/backups"
	c.Vars["pki_backup_dir"] = shelf
	c.fails(record.Keeping(site.Site), "must be encrypted")
	equal(t, len(c.Calls), 0)
	c.Vars["pki_backup_recipients"] = identity.Recipient().String()
	// keys returns the CA key of each backup that an operation adds.
	keys := func(op site.Operation) (found []string) {
		for _, line := range c.run(op).Report {
			if _, name, ok := strings.Cut(line, shelf); ok {
				dir, saved := t.TempDir(), mt.Must(backup.Open(bytes.NewReader(mt.Must(os.ReadFile(shelf+strings.TrimSuffix(name, ".")))), identity))
				mt.Must(saved.Restore(dir, false, time.Now(), cadir.Origin{}))
				found = append(found, string(mt.Must(os.ReadFile(dir+"/ca.key"))))
			}
		}
		equal(t, bytes.Contains(c.Output, []byte("PRIVATE KEY")), false)
		return found
	}
	present := func() string { return string(mt.Must(os.ReadFile(c.CADir + "/ca.key"))) }
	got := keys(record.Keeping(site.Site))
	first := present()
	equal(t, got, []string{first})
	c.Add("etcd_clients", "b")
	equal(t, keys(record.Keeping(site.Site)), nil)
	got = keys(record.Rotating(rotate.CAs))
	equal(t, got, []string{first, present()})

	// One that takes several messages.
	filler := make([]byte, wire.PieceSize+1000)
	mt.Must(rand.Read(filler))
	mt.Write(t, c.CADir+"/filler", filler)
	equal(t, keys(record.Backup), []string{present()})
	equal(t, slices.Contains(c.Calls, "localhost ca.download"), true)
	equal(t, len(mt.Must(os.ReadDir(shelf))), 4)

	mt.Write(t, c.ledger(), []byte{})
	c.fails(record.Rotating(func(context.Context, *site.Job) (*site.Result, error) { return nil, nil }), "nothing is rotated")
	c.Vars["pki_backup_dir"] = c.CADir + "/backups"
	c.fails(record.Backup, "inside the CA directory")
}

func TestUsersTextStaysText(t *testing.T) {
	reasons := []string{`=HYPERLINK("x")`, " +1", "-1", "@a", "two\nlines, \"quoted\"", "\x1b[2J", "grün", ""}
	printed := func(format string) string {
		var out strings.Builder
		listing := record.NewListing(&out, format)
		for _, reason := range reasons {
			e := cadir.Entry{Event: cadir.Issued, Origin: cadir.Origin{Reason: reason}}
			mt.Must(0, listing.Add(&e, mt.Must(json.Marshal(e))))
		}
		mt.Must(0, listing.Close())
		return out.String()
	}
	var objects []map[string]any
	mt.Must(0, json.Unmarshal([]byte(printed("json")), &objects))
	rows, lines := mt.Must(csv.NewReader(strings.NewReader(printed("csv"))).ReadAll()), strings.Split(printed("table"), "\n")
	for i, reason := range reasons {
		equal(t, fmt.Sprint(objects[i]["actor"], objects[i]["reason"]), reason)
		if i < 4 {
			reason = "'" + reason
		}
		equal(t, rows[i+1][slices.Index(rows[0], "reason")], reason)
	}
	equal(t, len(lines), len(reasons)+2)
	equal(t, lines[6][strings.Index(lines[0], "REASON"):], `\x1b[2J`)
}
