package site_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/pki"
)

// planned is a cluster with the file of its saved plan.
type planned struct {
	*sitetest.Cluster
	t    *testing.T
	file string
}

func newPlanned(t *testing.T, layout string, groups ...string) planned {
	c := sitetest.New(t, t.TempDir(), layout, groups...)
	c.Vars["pki_key_type"], c.Vars["pki_ca_key_type"], c.Vars["pki_endpoints"] = "ecdsa-p256", "ecdsa-p256", []any{}
	return planned{c, t, filepath.Join(t.TempDir(), "plan.json")}
}

func (c planned) save(limit ...string) *site.Result {
	c.t.Helper()
	before, job := c.Snapshot(), c.Job(limit...)
	job.Inventory.Override("pki_plan_out", c.file)
	result, err := site.Site(c.t.Context(), job)
	if touched := c.Differences(before); err != nil || len(touched) > 0 {
		c.t.Fatalf("saving the plan touched %q: %v", touched, err)
	}
	return result
}

func (c planned) job(limit ...string) *site.Job {
	job := c.Job(limit...)
	job.Inventory.Override("pki_plan", c.file)
	job.Diff = false
	return job
}

func (c planned) apply(limit ...string) []string {
	c.t.Helper()
	result, err := sitetest.Try(site.Site, c.job(limit...))
	if err != nil {
		c.t.Fatal(err)
	}
	return c.Changes(result)
}

func (c planned) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// breakAt has a host's calls of one message fail.
func (c planned) breakAt(host, message string) {
	c.Intercept = func(to, name string, args []byte) ([]byte, error) {
		if to == host && name == message {
			return nil, errors.New("the line is cut")
		}
		return args, nil
	}
}

func TestASavedPlanIsAppliedAndCanBeFinished(t *testing.T) {
	for layout, groups := range map[string][]string{"etcd": {"etcd:a,b"}, "kubeadm": {"control_plane:a", "workers:b"}, "k3s": {"server:a", "agent:b"}} {
		t.Run(layout, func(t *testing.T) {
			c := newPlanned(t, layout, groups...)
			const token = "a-token-that-must-stay-secret"
			c.Vars["pki_token"] = map[string]string{"k3s": token}[layout]
			want := c.Changes(c.save())
			if text, _ := os.ReadFile(c.file); len(want) == 0 || strings.Contains(string(text), token) || strings.Contains(string(text), "BEGIN") {
				t.Fatalf("the plan of %q is:\n%s", want, text)
			}
			c.breakAt("b", "node.install")
			first, err := sitetest.Try(site.Site, c.job())
			if c.Intercept = nil; err == nil {
				t.Fatal("the run was not interrupted")
			}
			if got := slices.Concat(c.Changes(first), c.apply()); !slices.Equal(got, want) {
				t.Errorf("planned %q, made %q", want, got)
			}
			if again := c.apply(); len(again) > 0 {
				t.Errorf("a finished plan changed %q", again)
			}

			t.Log("an adoption is planned and applied likewise")
			if layout != "etcd" { // Its hosts have no CA key.
				c.must(os.RemoveAll(c.CADir))
				c.Vars["pki_adopt"] = true
				want = c.Changes(c.save())
				if got := c.apply(); !slices.Equal(got, want) || len(c.apply()) > 0 {
					t.Errorf("planned %q, made %q", want, got)
				}
				c.Settled()
			}
		})
	}
}

func TestAPlanIsRefusedOnceItsChangesWouldDiffer(t *testing.T) {
	set := func(name string, value any) func(planned) { return func(c planned) { c.Vars[name] = value } }
	for name, row := range map[string]struct {
		move func(planned)
		says string
	}{
		"another name":     {set("pki_extra_sans", "other.example"), "now [names, +other.example]"},
		"the name is gone": {set("pki_extra_sans", nil), "planned, but no longer called for: replace"},
		"another lifetime": {set("pki_valid_for", "300d"), "valid_for: planned [1y], now [300d]"},
		"another key type": {set("pki_key_type", "ecdsa-p384"), "key: planned [unchanged], now [ecdsa-p384]"},
		"a host more":      {func(c planned) { c.Add("etcd", "c") }, "c: not in the plan: create"},
		"a host less":      {func(c planned) { c.Groups["etcd"] = []string{"a"} }, "b: the plan changes it"},
		"a retired host":   {set("pki_retired_hosts", "b"), "the CA directory: not in the plan"},
		"a lost file":      {func(c planned) { c.must(os.Remove(c.Path("b", "client.crt"))) }, "b: not in the plan: create"},
		"a host is down":   {func(c planned) { c.Down["b"] = true }, "leave them out with --limit"},
		"another change was made": {func(c planned) {
			c.Vars["pki_extra_sans"] = "other.example"
			c.Site()
		}, "no longer called for"},
		"another directory": {func(c planned) {
			c.must(os.Rename(c.CADir, c.CADir+"2"))
			c.Vars["pki_ca_dir"] = c.CADir + "2"
		}, "the CA directory: planned for"},
		"the file is cut":   {func(c planned) { c.must(os.Truncate(c.file, 200)) }, "is damaged"},
		"it is no plan":     {func(c planned) { c.must(os.WriteFile(c.file, []byte(`{"changes": []}`), 0o600)) }, "is not a saved plan"},
		"it is of a future": {func(c planned) { c.must(os.WriteFile(c.file, []byte(`{"certwright_plan": 2, "id": 7}`), 0o600)) }, "newer certwright"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newPlanned(t, "etcd", "etcd:a,b")
			c.Site()
			c.Vars["pki_extra_sans"] = "lb.example"
			c.save()
			row.move(c)
			c.Refused(c.job(), row.says)
		})
	}
}

func TestAPlanForNewCAsTakesNoOthers(t *testing.T) {
	c := newPlanned(t, "etcd", "etcd:a,b")
	c.save()
	c.Vars["pki_ca_valid_for"] = "20y"
	c.Refused(c.job(), "planned [a new ecdsa-p256 key, valid for 10y], now [a new ecdsa-p256 key, valid for 20y]")
	delete(c.Vars, "pki_ca_valid_for")
	c.Site("a")
	c.Refused(c.job(), "the CA directory: planned, but no longer called for: create")
}

func TestARenewalThatIsNoLongerDueIsADifference(t *testing.T) {
	c := newPlanned(t, "etcd", "etcd:a")
	c.Vars["pki_valid_for"] = "10d"
	c.Site()
	c.Vars["pki_valid_for"] = "1y"
	c.save()
	c.Vars["pki_renew_before"] = "1d"
	c.Refused(c.job(), "no longer called for", "expiring")
	c.Vars["pki_renew_before"] = "20d" // It differs from the plan's, and changes nothing in it.
	if len(c.apply()) == 0 {
		t.Error("nothing was renewed")
	}
}

func TestAPlanKeepsToItsHosts(t *testing.T) {
	c := newPlanned(t, "etcd", "etcd:a,b,c,d")
	c.Site()
	c.Vars["pki_extra_sans"], c.Down["c"] = "lb.example", true
	c.save("a", "b", "c")
	delete(c.Down, "c")
	for _, step := range []struct {
		limit []string
		host  string
	}{{[]string{"b"}, "b"}, {nil, "a"}} {
		if got, want := fmt.Sprint(c.apply(step.limit...)), fmt.Sprintf("[%s peer.crt names %[1]s server.crt names]", step.host); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if _, err := sitetest.Try(site.Undo, c.job()); err == nil {
		t.Error("another operation ran as if there were no plan")
	}
}

func TestTheCAHostRefusesWhatMovesAfterTheComparison(t *testing.T) {
	c := newPlanned(t, "etcd", "etcd:a")
	c.Site()
	c.Vars["pki_extra_sans"] = "lb.example"
	c.save()
	before := string(c.Read("a", "server.crt"))
	c.Intercept = func(_, name string, args []byte) ([]byte, error) {
		if name == "ca.batch" {
			c.must(os.Chmod(c.Path("a", "client.key"), 0o666))
		}
		return args, nil
	}
	if _, err := sitetest.Try(site.Site, c.job()); err == nil || !strings.Contains(err.Error(), "a has moved while") || string(c.Read("a", "server.crt")) != before {
		t.Errorf("got %v", err)
	}
}

func TestTimeIsNoDifferenceUnlessItChangesThePlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newPlanned(t, "etcd", "etcd:a")
		c.save()
		time.Sleep(3 * pki.Day)
		c.apply()

		c.Vars["pki_extra_sans"] = "lb.example"
		c.save()
		time.Sleep(300 * pki.Day)
		c.Refused(c.job(), "not in the plan: replace", "client.crt (expiring, end date")

		c.save()
		time.Sleep(100 * pki.Day)
		if got := c.apply(); !slices.Contains(got, "a server.crt expired") {
			t.Errorf("made %q", got)
		}
	})
}

func TestAPlanNoticesAForgottenSecret(t *testing.T) {
	c := newPlanned(t, "k3s", "server:a")
	c.Vars["pki_token"], c.Vars["pki_agent_token"] = "for-the-servers", "for-the-agents"
	c.save()
	c.Vars["pki_token"], c.Vars["pki_agent_token"] = nil, nil
	c.Refused(c.job(), "planned [pki_token pki_agent_token], now []")

	c = newPlanned(t, "etcd", "etcd:a")
	c.Vars["pki_ca_passphrase"] = "open sesame"
	c.save()
	delete(c.Vars, "pki_ca_passphrase")
	c.Refused(c.job(), "planned [a new ecdsa-p256 key, encrypted,")
}

func TestAPlanSaysWhereEachKeyWillBeAndStillHolds(t *testing.T) {
	c := newPlanned(t, "etcd", "etcd:a")
	agent := "ssh-agent://SHA256:" + strings.Repeat("A", 43)
	for signer, wants := range map[string][]string{
		"vault://transit/prod": {"a new ecdsa-p256 key at vault://transit/prod-apps, under vault-pki://pki,"},
		"map":                  {`"apps": "a new CA with the key at ` + agent, `"ca": "a new ecdsa-p256 key, under`},
	} {
		c.Vars["pki_cas"], c.Vars["pki_parent_signer"], c.Vars["pki_ca_signer"] = []any{map[string]any{"name": "apps"}}, "vault-pki://pki", signer
		if signer == "map" {
			c.Vars["pki_ca_signer"] = map[string]any{"apps": agent}
		}
		c.save()
		text, _ := os.ReadFile(c.file)
		if slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(string(text), want) }) {
			t.Errorf("want %q in:\n%.600s", wants, text)
		}
		job := c.job()
		job.Check = true
		_, err := sitetest.Try(site.Site, job)
		c.must(err)
	}
}
