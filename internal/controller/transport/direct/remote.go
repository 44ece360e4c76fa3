// Package direct is the direct transport: it runs modules over SSH connections of its
// own, one for each host, as the inventory's ansible_* variables and ssh_config say.
//
// It never accepts a host key that known_hosts does not vouch for, never prompts, and
// never passes over a setting that it cannot honour: that is an error which names it.
package direct

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/semaphore"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/controller/transport/sshconfig"
	"github.com/certwright/certwright/internal/sys/launch"
	"github.com/certwright/certwright/internal/sys/launch/frame"
)

// DefaultForks is how many hosts are worked on at once unless Options says otherwise.
const DefaultForks = 64

// Options tunes a Transport.
type Options struct {
	// Forks bounds the calls in progress. Zero means DefaultForks.
	Forks int
	// Debugf, if set, is told of each call. It never sees arguments or results.
	Debugf func(format string, args ...any)
}

// A Transport connects to a host when it is first called, and stays connected until Close.
type Transport struct {
	inventory *inventory.Inventory
	*common

	// life ends at Close, and every connection with it.
	life     context.Context
	end      context.CancelFunc
	watchers sync.WaitGroup

	targets memo[*target]
	jumps   memo[*link]
	agents  memo[[]ssh.Signer]
}

// common is what does not depend on the inventory.
type common struct {
	config     *sshconfig.Resolver
	options    Options
	slots      *semaphore.Weighted
	handshakes memo[*semaphore.Weighted]
	knownHosts memo[[]knownKey]
	keys       memo[ssh.Signer]
	publicKeys memo[ssh.PublicKey]
}

// New returns a Transport for the hosts of an inventory, and for localhost.
func New(inv *inventory.Inventory, options Options) *Transport {
	options.Forks = cmp.Or(max(options.Forks, 0), DefaultForks)
	c := &common{config: sshconfig.NewResolver(), options: options, slots: semaphore.NewWeighted(int64(options.Forks))}
	return c.For(inv)
}

// For returns a Transport for another inventory. Forks, and the limit on handshakes with one server, hold for both together.
func (c *common) For(inv *inventory.Inventory) *Transport {
	t := &Transport{inventory: inv, common: c}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// Close ends all connections.
func (t *Transport) Close() {
	t.end()
	t.watchers.Wait()
}

// Call implements transport.Transport. Once ctx is cancelled no call starts, but one
// that has started gets a little time to finish, so that its outcome is known.
func (t *Transport) Call(ctx context.Context, host, module string, args []byte) (result []byte, err error) {
	defer func() {
		if errors.Is(err, context.Canceled) {
			err = interrupted{}
		}
	}()
	tg, err := t.target(host)
	if err != nil {
		return nil, err
	}
	if err := t.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer t.slots.Release(1)
	start := time.Now()
	result, err = t.call(ctx, tg, module, args)
	if t.options.Debugf != nil {
		t.options.Debugf("%s: %s took %s", host, module, time.Since(start).Round(time.Millisecond))
	}
	if lost, ok := errors.AsType[unreachable](err); ok {
		if err = lost.error; ctx.Err() == nil {
			err = &transport.UnreachableError{Host: host, Err: err}
		}
	}
	return result, err
}

// Expect implements transport.Expecter. It logs in to as many of the hosts as leaves one fork free.
func (t *Transport) Expect(hosts []string) {
	for _, host := range hosts[:min(len(hosts), t.options.Forks-1)] {
		t.watchers.Go(func() {
			tg, err := t.target(host)
			if err != nil || tg.link == nil || t.slots.Acquire(t.life, 1) != nil {
				return // The host's first call says what is wrong.
			}
			defer t.slots.Release(1)
			tg.link.prepare(t)
		})
	}
}

// interrupted is context.Canceled in an operator's words.
type interrupted struct{}

func (interrupted) Error() string { return "the run was interrupted" }

func (interrupted) Unwrap() error { return context.Canceled }

// target works out, once, how a host is reached.
func (t *Transport) target(host string) (*target, error) {
	return t.targets.get(host, func() (*target, error) { return t.newTarget(host) })
}

// An unreachable is a failure of the way to a host rather than of what ran there.
type unreachable struct{ error }

func (t *Transport) call(ctx context.Context, tg *target, module string, args []byte) ([]byte, error) {
	host := launch.Host{CacheDir: tg.cacheDir}
	host.Exec = func(ctx context.Context, command string, stdin []byte) ([]byte, []byte, error) {
		return t.exec(ctx, tg, command, stdin)
	}
	if tg.link == nil && tg.sudo == nil {
		return callSelf(ctx, host.Exec, module, args)
	}
	// An upload is closed to other users, so only root and the login can read it.
	if tg.link != nil && (tg.sudo == nil || tg.sudo.user == "root") {
		host.Put = func(ctx context.Context, data []byte) (string, func(bool), error) { return t.put(ctx, tg, data) }
	}
	return host.Call(ctx, module, args)
}

// callSelf needs no cache: the user already runs this binary.
func callSelf(ctx context.Context, exec launch.Exec, module string, args []byte) ([]byte, error) {
	self, err := launch.Binary(ctx, launch.Main, launch.Native)
	if err != nil {
		return nil, err
	}
	stdout, stderr, err := exec(ctx, frame.Variable+"=1 exec "+shellescape.Quote(self)+" module "+shellescape.Quote(module)+" -", args)
	if err != nil {
		return nil, err
	}
	result, _, err := frame.Parse(stdout, stderr)
	return result, err
}

// A memo makes each of its values once.
type memo[T any] struct{ made sync.Map }

func (m *memo[T]) get(key string, build func() (T, error)) (T, error) {
	once, _ := m.made.LoadOrStore(key, sync.OnceValues(build))
	return once.(func() (T, error))()
}
