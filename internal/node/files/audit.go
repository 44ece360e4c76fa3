package files

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/distro/rancher"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/probe"
)

// readLimit keeps a dead network mount, or a lock that is never released, from holding up a report.
const readLimit = 30 * time.Second

// Audit reads the host's files and shakes hands with its listeners. It writes nothing.
func Audit(ctx context.Context, e *wire.Audit) (*wire.Audited, error) {
	answer := &wire.Audited{}
	var f *found
	done := make(chan error, 1)
	go func() {
		w, err := chooseLayout(e)
		if err == nil {
			f = readAudited(answer, w, e.Salt)
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return nil, err
		}
	case <-time.After(readLimit):
		return nil, fmt.Errorf("its files could not be read within %s; look for a hung mount, or another run that holds its lock", readLimit)
	}
	listeners := listener.All(ctx, f.Want)
	answer.Served = make([]wire.Served, len(listeners))
	var wg sync.WaitGroup
	for i, c := range listeners {
		wg.Go(func() { answer.Served[i] = served(ctx, c, e.Timeout) })
	}
	wg.Wait()
	for i := range answer.Served {
		if s := &answer.Served[i]; e.Lists && len(s.Chain) > 0 {
			findList(s, f.Want)
		}
	}
	answer.Layout, answer.Have, f.Clock = f.Want.Layout.Name, f.Have, time.Now()
	return answer, nil
}

func chooseLayout(e *wire.Audit) (best *layout.Want, err error) {
	most := -1
	for _, h := range e.Hosts {
		w, err := wanted(h, &plan.View{AgentToken: e.AgentToken}, e.Kept)
		if err != nil {
			return nil, err
		}
		present := 0
		for _, it := range slices.Concat(w.Items, w.Foreign("")) {
			if disk.Exists(it.Path) {
				present++
			}
		}
		if present > most {
			best, most = w, present
		}
	}
	if best == nil {
		return nil, errors.New("the request names no layout")
	}
	return best, nil
}

func readAudited(a *wire.Audited, w *layout.Want, salt []byte) *found {
	s, err := openState(&w.Host, true)
	if err != nil {
		s, a.StateFault = &state{}, problem.Of(err)
	} else {
		defer s.close()
		a.Interrupted = disk.Interrupted(s.dir)
		s.forgetRestarted(w)
	}
	a.KubeletDir, a.EtcdPod = w.Host.KubeletDir, disk.Exists(w.Manifest(layout.ServiceEtcd))
	f := inspect(w, s, salt, time.Time{})
	for it := range w.All() {
		// A kubelet with another --root-dir shows it here.
		if file := f.Files[it.Path]; a.KubeletDir == "" && plan.SelfRotated(it, file) {
			if dir, name := filepath.Split(file.Client.CertPath); name == layout.KubeletClientFile && filepath.IsAbs(dir) {
				a.KubeletDir = dir
			}
		}
	}
	for _, it := range w.Foreign(a.KubeletDir) {
		for _, path := range slices.Compact([]string{it.Path, it.KeyPath}) {
			if file := f.Load(&it, path); file != nil && file.Denied == "" && rancher.Unwrap(f.Found, path) {
				if f.Parse(&it, path, salt); it.Path == it.KeyPath {
					file.ReadCerts(f.Data[path])
				}
			}
		}
	}
	return f
}

func served(ctx context.Context, c *listener.Contact, timeout time.Duration) wire.Served {
	s := wire.Served{Listener: c.Listener}
	c.Timeout = timeout
	if c.Shake(ctx); c.Err != nil {
		s.Error, s.Closed = c.Err.Error(), c.Closed()
	} else if s.Chain = c.Result.Chain; s.Client != "" && errors.Is(c.Result.Refusal, probe.ErrRefused) {
		s.Refusal = c.Result.Refusal.Error()
	}
	return s
}
