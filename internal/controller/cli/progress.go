package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/term"

	"github.com/certwright/certwright/internal/core/shown"
)

// A progress is one line on the terminal that is written over. Without a terminal, or
// with --verbose, each stage is logged instead. A step that begins, such as a restart, gets a line that stays.
type progress struct {
	env   *Env
	width int

	mu      sync.Mutex
	stage   string
	drawn   time.Time
	stopped bool
}

const eraseLine = "\r\x1b[K"

func newProgress(env *Env) *progress {
	p := &progress{env: env}
	if fd, ok := terminal(env.Stderr); ok && os.Getenv("TERM") != "dumb" && !env.Log.IsLevelEnabled(logrus.DebugLevel) {
		if p.width, _, _ = term.GetSize(fd); p.width < 2 {
			p.width = 80
		}
	}
	return p
}

func (p *progress) update(stage string, done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if done == 0 && !p.stopped {
		if !p.drawn.IsZero() {
			_, _ = io.WriteString(p.env.Stderr, eraseLine)
		}
		fmt.Fprintln(p.env.Stderr, shown.Text(stage))
		return
	}
	isNew := stage != p.stage
	if p.stage = stage; isNew {
		p.env.Log.Debug(stage)
	}
	// The last counts are always drawn: they stay while a slow host is waited for.
	if p.width == 0 || p.stopped || !isNew && total-done > 10 && time.Since(p.drawn) < 50*time.Millisecond {
		return
	}
	if total > 1 {
		stage = fmt.Sprintf("%s %d/%d", stage, done, total)
	}
	fmt.Fprintf(p.env.Stderr, "%s%.*s", eraseLine, p.width-1, shown.Line(stage))
	p.drawn = time.Now()
}

// clear removes the line for good.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped && !p.drawn.IsZero() {
		_, _ = io.WriteString(p.env.Stderr, eraseLine)
	}
	p.stopped = true
}
