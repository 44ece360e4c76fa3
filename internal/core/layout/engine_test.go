package layout_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/layout"
)

func TestANewLayoutIsOneTable(t *testing.T) {
	c := sitetest.New(t, t.TempDir(), "queue", "control_plane:a", "workers:b")
	// No machine but the controller knows this name, so none can have looked it up.
	c.Intercept = func(_, _ string, args []byte) ([]byte, error) {
		return bytes.ReplaceAll(args, []byte(`"Name":"queue"`), []byte(`"Name":"unheard-of"`)), nil
	}
	want := []string{"a broker.crt missing", "a broker.key missing", "a queue-ca.crt missing", "b consumer.crt missing", "b consumer.key missing", "b queue-ca.crt missing"}
	if got := c.Changes(c.Site()); !slices.Equal(got, want) {
		t.Fatalf("site changed %q", got)
	}
	c.Settled()
	if state := mt.Must(os.ReadFile(filepath.Join(c.CADir, "certwright.json"))); !bytes.Contains(state, []byte("unheard-of")) {
		t.Fatalf("the CA host did not take the layout that it was sent:\n%s", state)
	}

	log, before := filepath.Join(t.TempDir(), "restarts"), c.Read("a", "broker.key")
	c.Vars["pki_force"], c.Vars["pki_restart_command"] = true, "echo $PKI_SERVICES >> "+log
	mt.Must(sitetest.Try(rotate.Renew, c.Job()))
	if restarted := string(mt.Must(os.ReadFile(log))); restarted != "broker\n" || bytes.Equal(before, c.Read("a", "broker.key")) {
		t.Fatalf("renew restarted %q, or kept the key", restarted)
	}

	c.Intercept = nil
	state := filepath.Join(c.CADir, "certwright.json")
	mt.Write(t, state, bytes.ReplaceAll(mt.Must(os.ReadFile(state)), []byte("unheard-of"), []byte("queue")))
	faults := func() (found []string) {
		for _, f := range mt.Must(audit.Examine(t.Context(), c.Job(), audit.Caller{})).Findings {
			if f.Severity != finding.OK {
				found = append(found, f.Host+" "+filepath.Base(f.Path)+" "+string(f.Reason))
			}
		}
		return found
	}
	if got := faults(); len(got) > 0 {
		t.Fatalf("the audit found %q", got)
	}
	c.HostVars["a"]["pki_extra_sans"] = "queue.example.com"
	if got := faults(); !slices.Equal(got, []string{"a broker.crt names"}) {
		t.Fatalf("the audit found %q", got)
	}
}

// A run has thousands of workers, and each one's value goes to it and to the CA host.
func TestAWorkerIsSentLittle(t *testing.T) {
	for _, name := range layout.Names() {
		c := sitetest.New(t, "/hosts", name, "control_plane:a,b,c,d,e", "workers:w")
		sent := mt.Must(json.Marshal(mt.Must(mt.Must(config.NewCluster(c.Job().Inventory)).Host("w"))))
		if t.Log(name, len(sent)); len(sent) > 4096 {
			t.Errorf("%s: a worker is sent %d bytes: %s", name, len(sent), sent)
		}
	}
}
