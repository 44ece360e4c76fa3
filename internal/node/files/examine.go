package files

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/probe"
)

// readLimit keeps a dead network mount, or a lock that is never released, from holding up a report.
const readLimit = 30 * time.Second

// Examine reads the host's files and shakes hands with its listeners. It writes nothing.
func Examine(ctx context.Context, e *wire.Audit) (*wire.Audited, error) {
	answer := &wire.Audited{}
	var f *found
	done := make(chan error, 1)
	go func() {
		w, err := chooseLayout(e)
		if err == nil {
			f = readExamined(answer, w, e.Salt)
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
	listeners := listener.Of(f.Want)
	answer.Served = make([]wire.Served, len(listeners))
	var wg sync.WaitGroup
	for i, l := range listeners {
		wg.Go(func() { answer.Served[i] = f.handshake(ctx, l, e.Timeout) })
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

func readExamined(a *wire.Audited, w *layout.Want, salt []byte) *found {
	s, err := openState(w, true)
	if err != nil {
		s, a.StateFault = &state{}, problem.Of(err)
	} else {
		defer s.close()
		a.Interrupted = disk.Interrupted(s.dir)
		s.forgetRestarted(w)
	}
	a.KubeletDir, a.EtcdPod = w.Host.KubeletDir, disk.Exists(w.Manifest(layout.ServiceEtcd))
	f := inspect(w, s, salt, time.Time{})
	for i := range w.Items {
		// A kubelet with another --root-dir shows it here.
		if file := f.Files[w.Items[i].Path]; a.KubeletDir == "" && plan.SelfRotated(&w.Items[i], file) {
			if dir, name := filepath.Split(file.Client.CertPath); name == layout.KubeletClientFile && filepath.IsAbs(dir) {
				a.KubeletDir = dir
			}
		}
	}
	for _, it := range w.Foreign(a.KubeletDir) {
		for _, path := range slices.Compact([]string{it.Path, it.KeyPath}) {
			if file := f.Load(&it, path); file != nil && file.Denied == "" && file.Damage == "" && f.unwrap(path) {
				if f.Parse(&it, path, salt); it.Path == it.KeyPath {
					file.ReadCerts(f.Data[path])
				}
			}
		}
	}
	return f
}

func (f *found) handshake(ctx context.Context, l layout.Listener, timeout time.Duration) wire.Served {
	if !l.Named {
		var leaf *plan.File
		if it := f.Want.Item(l.Leaf); it != nil {
			leaf = f.Files[it.Path]
		}
		l.Address = probe.OnThisHost(ctx, l.Address, leaf.Cert())
	}
	served := wire.Served{Listener: l}
	result, err := probe.Handshake(ctx, probe.Target{Address: l.Address, Clients: f.clientPairs(l), Timeout: timeout})
	if err != nil {
		served.Error, served.Closed = err.Error(), errors.Is(err, probe.ErrClosed)
		return served
	}
	if served.Chain = result.Chain; l.Client != "" && errors.Is(result.Refusal, probe.ErrRefused) {
		served.Refusal = result.Refusal.Error()
	}
	return served
}

// clientPairs returns the listener's own client pair or, for a port that the layout does not
// know, all that the host has. etcd logs an error for each caller that shows none.
func (f *found) clientPairs(l layout.Listener) (pairs []tls.Certificate) {
	for i := range f.Want.Items {
		it := &f.Want.Items[i]
		file := f.Files[it.Path]
		if it.Kind != layout.Leaf || file.Cert() == nil || pki.UsageOf(file.Cert())&pki.ClientAuth == 0 || (l.Service != "" && it.ID != l.Client) {
			continue
		}
		if key, err := f.Key(it); err == nil && pki.SameKey(key.Public(), file.Cert().PublicKey) {
			pairs = append(pairs, probe.Pair(file.Certs, key))
		}
	}
	return pairs
}
