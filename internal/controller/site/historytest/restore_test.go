package historytest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/core/cadir"
)

// A backup from any phase, restored over hosts in any later one, goes forward. It stops only if the key in use is nowhere.
func TestEveryBackupOverEveryLaterPhase(t *testing.T) {
	courses := map[string][]string{"finished": {"trust", "switch", "drop"}, "abandoned": {"trust", "abandon"}, "abandoned late": {"switch", "abandon"}}
	for layout, shape := range shapes {
		for _, subject := range shape.subjects {
			for name, course := range courses {
				if layout != "etcd" && name != "finished" {
					continue
				}
				t.Run(fmt.Sprint(layout, "/", subject, "/", name), func(t *testing.T) {
					t.Parallel()
					w := newWorld(t, layout)
					backups := []*backup.Snapshot{w.backUp()}
					for _, phase := range course {
						if phase == "abandon" {
							must(0, w.turn(subject, vars{"pki_rotation_abandon": true}))
						} else {
							must(0, w.until(subject, cadir.Phase(phase)))
						}
						w.check(true)
						for i, older := range backups {
							t.Logf("the backup %d over %s", i, phase)
							w.recovers(older, subject, layout == "etcd" && i == 0 && phase == "drop")
						}
						backups = append(backups, w.backUp())
					}
				})
			}
		}
	}
}

// recovers follows the runbook on a copy of the world, and then finishes the rotation.
func (w *world) recovers(older *backup.Snapshot, subject cadir.Subject, keyLost bool) {
	defer w.Checkpoint()()
	w = w.clone()
	w.restore(older)
	if w.attempt(nil) == nil {
		w.t.Fatal("site took the older copy")
	}
	if w.rotation(subject) != nil && w.turn(subject, vars{"pki_rotation_abandon": true}) == nil {
		w.t.Fatal("the older copy's rotation was abandoned")
	}
	err := w.attempt(vars{"pki_adopt": true})
	if keyLost != (err != nil) || keyLost && !strings.Contains(err.Error(), "pki_ca_key_lost") {
		w.t.Fatalf("adoption said %v", err)
	}
	if w.check(true); keyLost {
		return
	}
	w.Settled()
	if w.rotation(subject) != nil {
		must(0, w.until(subject, cadir.Drop))
		w.check(true)
	}
	w.clean()
	for trust := range w.leaves {
		if n := len(w.certs("alder", trust)); n != 1 {
			w.t.Fatalf("%s is left with %d CAs", trust, n)
		}
	}
}
