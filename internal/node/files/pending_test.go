package files

import (
	"slices"
	"testing"
	"time"
)

// A handshake shows a new pair, and says nothing of a CA or secret that changed before or after it.
func TestAReloadNeverStandsInForARestart(t *testing.T) {
	reload, restart := (*state).expectReload, (*state).needRestart
	for name, c := range map[string]struct {
		first, second func(*state, []string, time.Time)
		reloading     bool
	}{
		"two reloads":             {reload, reload, true},
		"a reload, and a restart": {reload, restart, false},
		"a restart, and a reload": {restart, reload, false},
	} {
		var s state
		later := time.Now()
		c.first(&s, []string{"etcd"}, later.Add(-time.Hour))
		c.second(&s, []string{"etcd"}, later)
		if slices.Contains(s.Reloading, "etcd") != c.reloading || !s.Pending["etcd"].Equal(later) {
			t.Errorf("%s: %v are reloading, and %v pending", name, s.Reloading, s.Pending)
		}
	}
}
