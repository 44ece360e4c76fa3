package host

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/listener"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/probe"
)

// readLimit keeps a dead network mount, or a lock that is never released, from holding up a report.
const readLimit = 30 * time.Second

// An Examination asks a host for all that an audit needs.
type Examination struct {
	// Hosts is this host under each layout that it may have. The one with the most files present is taken.
	Hosts      []layout.Host `json:"hosts"`
	AgentToken bool          `json:"agent_token,omitempty"`
	// Kept is what the CA directory remembers of the host.
	Kept plan.Kept `json:"kept,omitempty"`
	Salt []byte    `json:"salt"`
	// Lists asks whether etcd reads revocation lists.
	Lists bool `json:"lists,omitempty"`
	// Timeout bounds each handshake.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Examined is the answer. It is safe to log.
type Examined struct {
	Layout string `json:"layout"`
	// Have includes the items of Want.Foreign for KubeletDir. Its clock is read last.
	Have       *plan.Have `json:"have"`
	KubeletDir string     `json:"kubelet_dir,omitempty"`
	Served     []Served   `json:"served,omitempty"`
	// StateFault says why the host's state folder could not be read.
	StateFault *StateFault `json:"state_fault,omitempty"`
	// EtcdPod is set if etcd has a static pod's manifest.
	EtcdPod bool `json:"etcd_pod,omitempty"`
	// Interrupted is set if an install has switched only some of its files.
	Interrupted bool `json:"interrupted,omitempty"`
}

// Served is what one listener showed.
type Served struct {
	layout.Listener
	// Chain is empty if there is an Error.
	Chain  plan.Certs `json:"chain,omitempty"`
	Error  string     `json:"error,omitempty"`
	Closed bool       `json:"closed,omitempty"`
	// Refusal is set if the listener turned down the pair of its Client.
	Refusal string `json:"refusal,omitempty"`
	// Listless is set if it is etcd's, and that was seen to have been given no revocation list for it.
	Listless bool `json:"listless,omitempty"`
}

// Examine reads the host's files and shakes hands with its listeners. It writes nothing.
func Examine(ctx context.Context, e *Examination) (*Examined, error) {
	answer := &Examined{}
	var f *found
	done := make(chan error, 1)
	go func() {
		w, err := e.choose()
		if err == nil {
			f = answer.read(w, e.Salt)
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
	listeners := listener.Of(f.want)
	answer.Served = make([]Served, len(listeners))
	var wg sync.WaitGroup
	for i, l := range listeners {
		wg.Go(func() { answer.Served[i] = f.handshake(ctx, l, e.Timeout) })
	}
	wg.Wait()
	for i := range answer.Served {
		if s := &answer.Served[i]; e.Lists && len(s.Chain) > 0 {
			s.findList(f.want)
		}
	}
	answer.Layout, answer.Have, f.Clock = f.want.Layout.Name, f.Have, time.Now()
	return answer, nil
}

func (e *Examination) choose() (best *layout.Want, err error) {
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

func (a *Examined) read(w *layout.Want, salt []byte) *found {
	s, err := openState(w, true)
	if err != nil {
		s, a.StateFault = &state{}, faultOf(err)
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
			if file := f.read(&it, path); file != nil && file.Denied == "" && file.Damage == "" && f.unwrap(path) {
				if f.parse(&it, path, salt); it.Path == it.KeyPath {
					file.ReadCerts(f.data[path])
				}
			}
		}
	}
	return f
}

func (f *found) handshake(ctx context.Context, l layout.Listener, timeout time.Duration) Served {
	if !l.Named {
		var leaf *plan.File
		if it := f.want.Item(l.Leaf); it != nil {
			leaf = f.Files[it.Path]
		}
		l.Address = probe.OnThisHost(ctx, l.Address, leaf.Cert())
	}
	served := Served{Listener: l}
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
	for i := range f.want.Items {
		it := &f.want.Items[i]
		file := f.Files[it.Path]
		if it.Kind != layout.Leaf || file.Cert() == nil || pki.UsageOf(file.Cert())&pki.ClientAuth == 0 || (l.Service != "" && it.ID != l.Client) {
			continue
		}
		if key, err := f.key(it); err == nil && pki.SameKey(key.Public(), file.Cert().PublicKey) {
			pairs = append(pairs, probe.Pair(file.Certs, key))
		}
	}
	return pairs
}
