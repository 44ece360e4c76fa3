// Package crashtest makes each step that changes the disk fail in turn. It is a package
// of its own because disk.Fault holds for the whole process.
package crashtest

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/sys/disk"
)

type cluster = sitetest.Cluster

func TestMain(m *testing.M) {
	sitetest.InMemory()
	m.Run()
}

func must(t sitetest.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Each scenario prepares a cluster, and returns the operation to interrupt.
var scenarios = []struct {
	name, layout string
	prepare      func(c *cluster) site.Operation
}{
	{"first run", "etcd", func(*cluster) site.Operation { return site.Site }},
	{"new keys", "etcd", func(c *cluster) site.Operation {
		c.Site()
		c.Vars["pki_key_type"] = "ed25519"
		return site.Site
	}},
	{"CA renewal", "etcd", func(c *cluster) site.Operation {
		c.Vars["pki_ca_valid_for"] = "2y"
		c.Site()
		c.Vars["pki_ca_valid_for"], c.Vars["pki_renew_ca"] = "10y", true
		return site.Site
	}},
	{"new secret", "kubeadm", func(c *cluster) site.Operation {
		c.Site()
		must(c.T, os.Remove(c.Path("a", "pki/ca.key")))
		must(c.T, os.Remove(c.Path("a", "admin.conf")))
		c.Vars["pki_encrypt_secrets"] = true
		return site.Site
	}},
	{"adoption", "kubeadm", func(c *cluster) site.Operation {
		c.Site()
		must(c.T, os.RemoveAll(c.CADir))
		c.Vars["pki_adopt"] = true
		return site.Site
	}},
	{"undo", "etcd", func(c *cluster) site.Operation {
		c.Site()
		c.Vars["pki_key_type"] = "ed25519"
		c.Site()
		c.Vars["pki_key_type"] = "ecdsa-p256"
		return site.Undo
	}},
	{"etcd_cert", "etcd", func(c *cluster) site.Operation {
		c.Site()
		issue := func(keyType string) site.Operation {
			return func(context.Context, *site.Job) (*site.Result, error) {
				err := c.Module("etcd_cert", map[string]any{"ca_path": c.CADir, "name": "n", "dest": c.Dir + "/kit", "key_type": keyType})
				return nil, err
			}
		}
		_, err := sitetest.Try(issue("ecdsa-p256"), c.Job())
		must(c.T, err)
		return issue("ed25519")
	}},
	{"restore", "etcd", func(c *cluster) site.Operation {
		c.Site()
		saved, err := backup.Take(c.CADir, time.Now())
		must(c.T, err)
		must(c.T, os.RemoveAll(c.CADir))
		return func(context.Context, *site.Job) (*site.Result, error) {
			_, err := saved.Restore(c.CADir, false, time.Now(), cadir.Origin{})
			return nil, err
		}
	}},
}

var stamp = regexp.MustCompile(`\d{8}T\d{6}Z`)

// interrupt runs op and returns its steps. The step named at fails and, with die, so does
// every later one, as if the process were gone.
func interrupt(c *cluster, op site.Operation, at string, die bool) (steps []string, err error) {
	var mu sync.Mutex
	seen, dead := map[string]int{}, false
	disk.Fault = func(op, path string) error {
		mu.Lock()
		defer mu.Unlock()
		step := op + " " + stamp.ReplaceAllString(strings.TrimPrefix(path, c.Dir), "TIME")
		seen[step]++
		step = fmt.Sprintf("%s #%d", step, seen[step])
		if steps = append(steps, step); step != at && !dead {
			return nil
		}
		if dead = die; step == at && op == "write" {
			tear(path)
		}
		return syscall.EIO
	}
	defer func() { disk.Fault = nil }()
	_, err = sitetest.Try(op, c.Job())
	return steps, err
}

// tear leaves what a write that was cut short would.
func tear(path string) {
	if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = f.WriteString(`{"event":"iss`)
		_ = f.Close()
	}
}

// shape lists the path and mode of everything on the hosts.
func shape(c *cluster) []string {
	var lines []string
	files := c.Snapshot()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if !strings.HasPrefix(path, c.CADir) {
			lines = append(lines, path+" "+files[path][:len(fs.ModePerm.String())])
		}
	}
	return lines
}

// A step names a failure in the test's messages.
type step struct {
	*testing.T
	name string
}

func (s step) Fatalf(format string, args ...any) {
	s.Helper()
	s.T.Fatalf("after %s: %s", s.name, fmt.Sprintf(format, args...))
}

func TestEveryStepMayFail(t *testing.T) {
	// A folder that misses its chmod must show.
	defer syscall.Umask(syscall.Umask(0o077))
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			c := sitetest.New(t, t.TempDir(), s.layout, map[string]string{"etcd": "etcd:a", "kubeadm": "control_plane:a"}[s.layout])
			c.Vars["pki_key_type"], c.Vars["pki_ca_key_type"] = "ecdsa-p256", "ecdsa-p256"
			op := s.prepare(c)
			rewind := c.Checkpoint()
			steps, err := interrupt(c, op, "", false)
			must(t, err)
			want, events := shape(c), c.Events()
			for _, kind := range []string{"write", "sync", "rename"} {
				if !slices.ContainsFunc(steps, func(s string) bool { return strings.HasPrefix(s, kind) }) {
					t.Fatalf("no %s among the steps %q", kind, steps)
				}
			}
			for _, at := range steps {
				for _, die := range []bool{false, true} {
					c.T = step{t, fmt.Sprintf("%q (dying: %v)", at, die)}
					rewind()
					before := c.Precious()
					if _, err := interrupt(c, op, at, die); err == nil || !strings.Contains(err.Error(), syscall.EIO.Error()) {
						c.T.Fatalf("the run said %v", err)
					}
					between := c.Precious()
					if info, err := os.Stat(c.CADir + "/" + cadir.LedgerFile); err == nil && info.Size() > 0 {
						c.Verifies()
					}
					_, err := sitetest.Try(op, c.Job())
					must(c.T, err)
					c.Keeps(before)
					c.Keeps(between)
					c.Sound()
					c.Settled()
					if got := c.Events(); !slices.Equal(got, events) {
						c.T.Fatalf("the ledger has %q, want %q", got, events)
					}
					if got := shape(c); !slices.Equal(got, want) {
						c.T.Fatalf("the host has\n%q, want\n%q", got, want)
					}
				}
			}
			t.Logf("%d steps", len(steps))
		})
	}
}

func TestARotationMayDieAtEveryRename(t *testing.T) {
	c := sitetest.New(t, t.TempDir(), "etcd", "etcd:a")
	t.Setenv("TMPDIR", t.TempDir()) // A run that dies leaves its sign of life there.
	c.Site()
	maps.Copy(c.Vars, sitetest.Vars{"pki_restart_command": "true", "pki_health_command": "true", "pki_endpoints": []string{}, "pki_accept_downtime": true})
	rewind, old := c.Checkpoint(), c.Precious()[c.CADir+"/ca.key"]
	steps, err := interrupt(c, rotate.CAs, "", false)
	must(t, err)
	steps = slices.DeleteFunc(steps, func(s string) bool { return !strings.HasPrefix(s, "rename") })
	for _, at := range steps {
		c.T = step{t, at}
		rewind()
		_, _ = interrupt(c, rotate.CAs, at, true) // Only giving the lease back may fail without an error.
		c.Verifies()
		_, err := sitetest.Try(rotate.CAs, c.Job())
		must(c.T, err)
		c.Sound()
		// A run that died after its last step leaves the next one a second rotation to do.
		once := []string{"phase trust", "ca_made ca", "phase switch", "phase drop", "ca_dropped ca", "phase finished"}
		if got := c.Events()[1:]; !slices.Equal(got, once) && !slices.Equal(got, slices.Repeat(once, 2)) {
			c.T.Fatalf("the ledger has %q", got)
		}
		c.Settled()
		if c.Precious()[c.CADir+"/ca.key"] == old || !strings.Contains(fmt.Sprint(c.Snapshot()), old) {
			c.T.Fatalf("the old key still signs, or is lost")
		}
	}
	t.Logf("%d steps", len(steps))
}
