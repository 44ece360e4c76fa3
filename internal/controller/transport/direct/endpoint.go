package direct

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/certwright/certwright/internal/controller/transport/sshconfig"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

const (
	defaultConnectTimeout = 10 * time.Second
	defaultAliveInterval  = 5 * time.Second
	defaultAliveCount     = 4
	maxJumps              = 8
)

// A request is what would be on ssh's command line.
type request struct {
	alias, file string
	options     []sshconfig.Option
	secrets
}

// secrets are the credentials that come from variables rather than files.
type secrets struct{ password, key, passphrase string }

// An endpoint is an SSH server, and all that is needed to trust it and log in.
type endpoint struct {
	host, user string
	port       int

	network, bind string
	jump          *endpoint
	proxyCommand  string

	connectTimeout, aliveInterval time.Duration
	attempts, aliveCount          int

	// environment holds NAME=value for each command.
	environment []string

	algorithms ssh.Config
	trust      trust
	login      login
}

func (e *endpoint) address() string { return net.JoinHostPort(e.host, strconv.Itoa(e.port)) }

// route names the server together with the way to it.
func (e *endpoint) route() string {
	if e.jump != nil {
		return e.jump.route() + " > " + e.address()
	}
	return e.proxyCommand + e.address()
}

// plainWord is what may stand in a ProxyCommand without changing its meaning.
var plainWord = lazy.Regexp(`^[\pL\pN_.:%@+][\pL\pN_.:%@+-]*$`)

func newEndpoint(config *sshconfig.Resolver, req request, depth int) (*endpoint, error) {
	if at := strings.LastIndexByte(req.alias, '@'); at >= 0 {
		req.options = append(req.options, sshconfig.Set("User", req.alias[:at], "the host's name"))
		req.alias = req.alias[at+1:]
	}
	opts, err := config.Resolve(req.alias, req.file, req.options)
	if err != nil {
		return nil, err
	}
	s := &settings{Options: opts}
	s.refuseUnsupported()
	standard, legacy := ssh.SupportedAlgorithms(), ssh.InsecureAlgorithms()
	e := &endpoint{
		host:           strings.ToLower(opts.HostName(req.alias)),
		user:           cmp.Or(opts.Get("user").Value(), config.User),
		port:           s.number("port", 22, 1, 65535),
		environment:    opts.Get("setenv").Args,
		bind:           opts.Get("bindaddress").Value(),
		connectTimeout: s.seconds("connecttimeout", defaultConnectTimeout),
		attempts:       s.number("connectionattempts", 1, 1, 1000),
		aliveInterval:  s.seconds("serveraliveinterval", defaultAliveInterval),
		aliveCount:     max(1, s.number("serveralivecountmax", defaultAliveCount, 0, 1<<20)),
		algorithms: ssh.Config{
			Ciphers:      s.algorithms("ciphers", standard.Ciphers, legacy.Ciphers),
			KeyExchanges: s.algorithms("kexalgorithms", standard.KeyExchanges, legacy.KeyExchanges),
			MACs:         s.algorithms("macs", standard.MACs, legacy.MACs),
		},
	}
	if !plainWord().MatchString(e.host) {
		return nil, fmt.Errorf("%q is not a host name or an address; correct ansible_host", e.host)
	}
	family := opts.Get("addressfamily")
	if e.network = map[string]string{"": "tcp", "any": "tcp", "inet": "tcp4", "inet6": "tcp6"}[family.Value()]; e.network == "" {
		s.fail(family, "must be any, inet or inet6")
	}
	x := &expander{settings: s, config: config, alias: req.alias, endpoint: e}
	e.trust = newTrust(x)
	e.login = newLogin(x, req.secrets)
	if o := opts.Get("proxycommand"); o.Name != "" && o.Raw != "none" {
		if strings.Contains(o.Raw, "%r") && !plainWord().MatchString(e.user) || !plainWord().MatchString(req.alias) {
			s.fail(o, "cannot be given a host or user name with characters that a shell would interpret")
		}
		e.proxyCommand = x.tokens(o, o.Raw)
	}
	if o := opts.Get("proxyjump"); o.Name != "" && o.Value() != "none" && s.err == nil {
		e.jump, s.err = newJump(x, o, req.file, depth)
	}
	return e, s.err
}

// newJump resolves the last hop, which is reached through those before it. As with
// ssh, a jump host takes its options from the files and none from the command line.
func newJump(x *expander, o sshconfig.Option, file string, depth int) (*endpoint, error) {
	if depth >= maxJumps {
		return nil, fmt.Errorf("the SSH option %s leads through more than %d hosts; set \"ProxyJump none\" for the jump host itself", o, maxJumps)
	}
	hops := strings.Split(x.tokens(o, o.Value()), ",")
	hop, err := url.Parse("ssh://" + strings.TrimPrefix(hops[len(hops)-1], "ssh://"))
	if err != nil || hop.Hostname() == "" {
		return nil, fmt.Errorf("the SSH option %s must be a list of [user@]host[:port]", o)
	}
	req := request{alias: hop.Hostname(), file: file}
	for name, value := range map[string]string{
		"User": hop.User.Username(), "Port": hop.Port(), "ProxyJump": strings.Join(hops[:len(hops)-1], ","),
	} {
		if value != "" {
			req.options = append(req.options, sshconfig.Set(name, value, o.Origin))
		}
	}
	jump, err := newEndpoint(x.config, req, depth+1)
	if err != nil {
		return nil, err
	}
	// Inventories often name the only key and known_hosts file that there is. The jump
	// host may use them as well as its own.
	for hop := jump; hop != nil; hop = hop.jump {
		hop.login.keyFiles = plan.Union(hop.login.keyFiles, x.endpoint.login.keyFiles...)
		hop.trust.files = plan.Union(hop.trust.files, x.endpoint.trust.files...)
	}
	return jump, x.err
}

// An expander fills in ssh's %-tokens for one endpoint.
type expander struct {
	*settings
	config   *sshconfig.Resolver
	alias    string
	endpoint *endpoint
}

var (
	token       = lazy.Regexp(`%.?`)
	environment = lazy.Regexp(`\$\{\w+\}`)
)

func (x *expander) tokens(o sshconfig.Option, text string) string {
	return token().ReplaceAllStringFunc(text, func(t string) string {
		local, _ := os.Hostname()
		short, _, _ := strings.Cut(local, ".")
		value, ok := map[string]string{
			"%%": "%", "%d": x.config.Home, "%h": x.endpoint.host, "%i": strconv.Itoa(os.Getuid()),
			"%k": cmp.Or(x.Get("hostkeyalias").Value(), x.alias), "%L": short, "%l": local, "%n": x.alias,
			"%p": strconv.Itoa(x.endpoint.port), "%r": x.endpoint.user, "%u": x.config.User,
		}[t]
		if !ok {
			x.fail(o, "holds the token "+t+", which "+notSupported)
		}
		return value
	})
}

// paths returns the files that an option names, or else the defaults.
func (x *expander) paths(key string, defaults ...string) []string {
	opts := x.All(key)
	if len(opts) == 0 {
		opts = sshconfig.Options{{Args: defaults}}
	}
	var paths []string
	for _, o := range opts {
		for _, arg := range o.Args {
			if arg == "none" {
				continue
			}
			path, _ := disk.ExpandHome(environment().ReplaceAllStringFunc(x.tokens(o, arg), os.ExpandEnv)) // Without a home, the file is missing.
			paths = append(paths, path)
		}
	}
	return paths
}
