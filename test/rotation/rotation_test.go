// Package rotation_test renews and rotates real etcd clusters and API servers while clients use them.
package rotation_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
)

// A tripwire lets a test kill a run at the moment that it is about to restart a member.
type tripwire struct {
	*lab.Lab
	t *testing.T
}

// guard returns a restart command that, while the wire is set, says so and waits to be let go.
func (w tripwire) guard(command string) string {
	return fmt.Sprintf("if [ -e %[1]s ]; then touch %[1]s.hit; while [ -e %[1]s ]; do sleep 0.05; done; fi; %[2]s", lab.Quote(w.Path("wire")), command)
}

// kill runs certwright, and kills it when it reaches the guarded member. That restart goes on without it.
func (w tripwire) kill(args ...string) {
	w.t.Helper()
	wire := w.WriteFile("wire", "")
	kill, wait := w.Background(w.Command(w.Binary(), args...))
	ended := make(chan *lab.Result, 1)
	go func() { ended <- wait() }()
	for len(ended) == 0 && os.Remove(wire+".hit") != nil {
		time.Sleep(20 * time.Millisecond)
	}
	if len(ended) > 0 {
		w.t.Fatalf("the run ended before it could be interrupted:\n%s", (<-ended).Output)
	}
	kill()
	<-ended
	if err := os.Remove(wire); err != nil {
		w.t.Fatal(err)
	}
}

// keep copies a client's files, as someone outside the inventory would hold them.
func keep(l *lab.Lab, dir string, c lab.Credentials) lab.Credentials {
	keep := func(path string) string {
		return l.WriteFile(filepath.Join(dir, filepath.Base(path)), l.ReadFile(path))
	}
	return lab.Credentials{CA: keep(c.CA), Cert: keep(c.Cert), Key: keep(c.Key)}
}
