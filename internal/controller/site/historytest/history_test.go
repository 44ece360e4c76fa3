package historytest

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
)

var (
	seed      = flag.Uint64("history.seed", 1, "the first history's seed")
	histories = flag.Int("history.count", 4, "how many histories of etcd to run; kubeadm gets a quarter")
	length    = flag.Int("history.steps", 16, "the steps of each")
)

func TestMain(m *testing.M) {
	sitetest.InMemory()
	os.Exit(m.Run())
}

// A history is a world with all that it can go back to.
type history struct {
	*world
	*rand.Rand
	backups []*backup.Snapshot
	// images has a copy of the first host's disk from after each step.
	images []string
	// names are those still free. forked is set once the directory has lost part of its past.
	names, retired []string
	forked         bool
}

func pick[T any](h *history, from []T) T { return from[h.IntN(len(from))] }

func TestHistories(t *testing.T) {
	for layout, count := range map[string]int{"etcd": *histories, "kubeadm": (*histories + 3) / 4} {
		for n := range uint64(count) {
			t.Run(fmt.Sprint(layout, "-", *seed+n), func(t *testing.T) {
				t.Parallel()
				h := &history{world: newWorld(t, layout), Rand: rand.New(rand.NewPCG(*seed+n, uint64(len(layout))))}
				h.names = strings.Fields("cypress dogwood elm fig ginkgo hawthorn juniper kapok larch maple oak poplar quince rowan spruce teak walnut yew")
				steps := []func() string{h.apply, h.add, h.rename, h.retire, h.leak, h.undo, h.turn, h.turn, h.turn, h.turn, h.abandon, h.lose, h.lose, h.away, h.rollBack}
				for range *length {
					h.backups = append(h.backups, h.backUp())
					h.image()
					what := pick(h, steps)()
					t.Log(what)
					h.check(!strings.HasPrefix(what, "undo"))
					h.converges()
				}
			})
		}
	}
}

// converges shows, on a copy, that the next run with all hosts makes everything right.
func (h *history) converges() {
	rewind, down := h.Checkpoint(), h.Down
	h.Down = map[string]bool{}
	h.serve()
	h.Settled()
	h.clean()
	rewind()
	h.Down = down
}

// serve runs site on all hosts. One that is rolled back may have files that a restored directory has never heard of.
func (h *history) serve() {
	if h.lagging != "" && h.forked {
		h.HostVars[h.lagging]["pki_overwrite"] = true
		defer delete(h.HostVars[h.lagging], "pki_overwrite")
	}
	h.Site()
}

func (h *history) apply() string {
	clear(h.Down)
	h.serve()
	h.lagging = ""
	return "apply"
}

// settle is apply as the first part of another step.
func (h *history) settle() {
	h.apply()
	h.check(true)
}

func (h *history) name() (name string) {
	if len(h.names) == 0 {
		return fmt.Sprint("host-", h.Uint64())
	}
	name, h.names = h.names[0], h.names[1:]
	return name
}

func (h *history) add() string {
	h.settle()
	name := h.name()
	h.Add(h.group, name)
	h.Site(name)
	return "add " + name
}

func (h *history) rename() string {
	h.settle()
	old, name := pick(h, h.hosts()[1:]), h.name()
	for _, group := range []string{h.group, "all"} {
		h.Groups[group][slices.Index(h.Groups[group], old)] = name
	}
	if h.HostVars[name] = maps.Clone(h.HostVars[old]); h.IntN(2) == 0 && h.HostVars[name]["pki_name"] == nil {
		h.HostVars[name]["pki_name"] = old
	}
	h.accepts[name], h.pairs[name] = h.accepts[old], h.pairs[old]
	h.Site()
	return "rename " + old + " to " + name
}

func (h *history) retire() string {
	if len(h.hosts()) < 3 {
		return h.add()
	}
	h.settle()
	name := pick(h, h.hosts()[1:])
	serial := pki.Serial(h.certs(name, h.etcd+"peer.crt")[0])
	for _, group := range []string{h.group, "all"} {
		h.Groups[group] = slices.DeleteFunc(h.Groups[group], func(host string) bool { return host == name })
	}
	h.retired = append(h.retired, name)
	h.Vars["pki_retired_hosts"], h.published[serial] = h.retired, true
	h.Site()
	return "retire " + name
}

func (h *history) leak() string {
	h.settle()
	name := pick(h, h.hosts())
	must(0, h.revoke(name))
	h.Site()
	return "revoke " + name
}

func (h *history) undo() string {
	limit := pick(h, [][]string{nil, {pick(h, h.hosts())}})
	return fmt.Sprint("undo ", limit, ": ", h.try(site.Undo, nil, limit...))
}

// turn takes a rotation a phase further or to its end, and may lose a host on the way.
func (h *history) turn() string {
	h.settle()
	subject, pause := pick(h, h.subjects), pick(h, []cadir.Phase{cadir.Trust, cadir.Switch, cadir.Drop})
	for _, other := range h.subjects {
		if h.rotation(other) != nil && h.IntN(4) > 0 {
			subject, pause = other, pick(h, []cadir.Phase{cadir.Switch, cadir.Drop})
		}
	}
	var installs atomic.Int32
	victim, last := pick(h, h.hosts()), h.Int32N(8)
	h.Intercept = func(host, module string, args []byte) ([]byte, error) {
		if host == victim && module == "node.install" && installs.Add(1) > last {
			return nil, &transport.UnreachableError{Host: host, Err: errors.New("it has gone away")}
		}
		return args, nil
	}
	err := h.until(subject, pause)
	if h.Intercept = nil; err != nil && installs.Load() <= last && subject != cadir.Encryption {
		h.t.Fatalf("the rotation of %s failed: %v", subject, err)
	}
	return fmt.Sprint("rotate ", subject, " until ", pause, ": ", err)
}

func (h *history) abandon() string {
	for _, subject := range h.subjects {
		if h.rotation(subject) != nil {
			h.settle()
			return fmt.Sprint("abandon ", subject, ": ", h.world.turn(subject, vars{"pki_rotation_abandon": true}))
		}
	}
	return h.turn()
}

// lose follows the runbook for a lost CA host, with any earlier backup. If that stops, the newest must do.
func (h *history) lose() string {
	i := len(h.backups) - 1 - h.IntN(1+h.IntN(len(h.backups)))
	h.restore(h.backups[i])
	what := fmt.Sprint("restore the backup ", i, " of ", len(h.backups))
	if h.IntN(3) == 0 {
		what += fmt.Sprint(", revoke: ", h.revoke(pick(h, h.hosts())))
	}
	down := h.Down
	h.Down = map[string]bool{}
	defer func() { h.Down = down }()
	err := h.attempt(nil)
	if err != nil {
		err, what = h.attempt(vars{"pki_adopt": true}), what+", adopt"
	}
	if err != nil {
		h.restore(h.backups[len(h.backups)-1])
	} else {
		// The restored ledger may take a renamed host's certificates for an outsider's.
		h.forked, h.lagging, h.Vars["pki_accept_dependents"] = true, "", "certificate"
	}
	return fmt.Sprint(what, ": ", err)
}

func (h *history) away() string {
	name := pick(h, h.hosts())
	h.settle()
	h.Down[name] = true
	subject := pick(h, h.subjects)
	before := h.rotation(subject)
	if err := h.until(subject, cadir.Drop); err == nil || (before == nil) != (h.rotation(subject) == nil) {
		h.t.Fatalf("the rotation of %s went on without %s", subject, name)
	}
	return name + " is away"
}

// folders are the first host's files and state.
func (h *history) folders() []string {
	return []string{h.Path(h.hosts()[0], ""), fmt.Sprint(h.HostVars[h.hosts()[0]]["pki_state_dir"])}
}

func copyTree(from, to string) {
	must(0, os.RemoveAll(to))
	must(0, os.CopyFS(to, os.DirFS(from)))
	must(0, filepath.Walk(from, func(path string, info os.FileInfo, err error) error {
		return errors.Join(err, os.Chmod(to+strings.TrimPrefix(path, from), info.Mode()))
	}))
}

func (h *history) image() {
	dir := h.t.TempDir()
	for i, folder := range h.folders() {
		copyTree(folder, fmt.Sprint(dir, "/", i))
	}
	h.images = append(h.images, dir)
}

func (h *history) rollBack() string {
	h.settle()
	n := h.IntN(len(h.images))
	for i, folder := range h.folders() {
		copyTree(fmt.Sprint(h.images[n], "/", i), folder)
	}
	h.lagging, h.secrets = h.hosts()[0], nil
	return fmt.Sprint(h.lagging, " is rolled back to step ", n)
}
