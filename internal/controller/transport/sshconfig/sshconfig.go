// Package sshconfig works out which OpenSSH client options apply to a host, from
// ssh's command-line arguments and its configuration files. It never runs a command.
//
// The parsers published for Go answer only for options that are asked for by name,
// and reject the "Match final" in Red Hat's stock files. A client that promises to
// ignore nothing needs every option that applies, with the place where it was set.
package sshconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/certwright/certwright/internal/core/textfile"
	"github.com/certwright/certwright/internal/sys/disk"
)

// An Option is one setting, as in a line of ssh_config or an argument of -o.
type Option struct {
	// Name is the keyword as it was spelled.
	Name string
	Args []string
	// Raw is the text after the keyword, for options that hold a shell command.
	Raw string
	// Origin is the file and line, or the variable, that set it.
	Origin string
}

// Key returns the keyword in lower case, by its current name.
func (o Option) Key() string {
	switch key := strings.ToLower(o.Name); key {
	case "challengeresponseauthentication":
		return "kbdinteractiveauthentication"
	case "pubkeyacceptedkeytypes":
		return "pubkeyacceptedalgorithms"
	default:
		return key
	}
}

// Value returns the first argument.
func (o Option) Value() string {
	if len(o.Args) == 0 {
		return ""
	}
	return o.Args[0]
}

func (o Option) String() string { return o.Name + " (from " + o.Origin + ")" }

// Set returns an option with one argument.
func Set(name, value, origin string) Option {
	return Option{Name: name, Args: []string{value}, Raw: value, Origin: origin}
}

// Options are the options that apply to one host, in the order that they were met.
type Options []Option

// Get returns the option with a lower-case key, or the zero Option.
func (opts Options) Get(key string) Option {
	for _, o := range opts {
		if o.Key() == key {
			return o
		}
	}
	return Option{}
}

// All returns every value of an option that may be repeated.
func (opts Options) All(key string) Options {
	return slices.DeleteFunc(slices.Clone(opts), func(o Option) bool { return o.Key() != key })
}

// HostName returns the name or address to connect to for alias.
func (opts Options) HostName(alias string) string {
	if name := opts.Get("hostname").Value(); name != "" {
		return strings.NewReplacer("%%", "%", "%h", alias).Replace(name)
	}
	return alias
}

// add follows ssh's rule that the first value wins.
func (opts *Options) add(o Option) {
	key := o.Key()
	for _, have := range *opts {
		switch other := have.Key(); {
		case key == "proxyjump" && other == "proxycommand", key == "proxycommand" && other == "proxyjump":
			return
		case other != key:
		case key != "identityfile" && key != "certificatefile", have.Value() == o.Value():
			return
		}
	}
	*opts = append(*opts, o)
}

// A Resolver reads each configuration file once. It is safe for concurrent use.
type Resolver struct {
	// Home and User are those of the local account.
	Home, User string

	mu    sync.Mutex
	files map[string][]Option
}

// NewResolver returns a Resolver for the account that runs this process.
func NewResolver() *Resolver {
	r := &Resolver{User: os.Getenv("USER"), files: map[string][]Option{}}
	r.Home, _ = disk.ExpandHome("~") // Without a home there are no files in it.
	if u, err := user.Current(); err == nil {
		r.User = u.Username
	}
	return r
}

// Resolve returns what "ssh -F file given... alias" would use. With no file, the
// user's and the system's are read.
func (r *Resolver) Resolve(alias, file string, given []Option) (Options, error) {
	w := &walk{Resolver: r, alias: alias, host: alias}
	for _, o := range given {
		w.opts.add(o)
	}
	if err := w.pass(file); err != nil || !w.wantsFinal {
		return w.opts, err
	}
	w.final, w.host = true, w.opts.HostName(alias)
	w.opts.add(Set("HostName", strings.ReplaceAll(w.host, "%", "%%"), "the inventory"))
	err := w.pass(file)
	return w.opts, err
}

func (r *Resolver) read(path string) ([]Option, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if lines, ok := r.files[path]; ok {
		return lines, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the SSH configuration: %w", err)
	}
	var lines []Option
	for i, line := range strings.Split(textfile.Decode(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		o, err := parseLine(line, fmt.Sprintf("%s:%d", path, i+1))
		if err != nil {
			return nil, err
		}
		lines = append(lines, o)
	}
	r.files[path] = lines
	return lines, nil
}

// maxIncludeDepth is ssh's own limit.
const maxIncludeDepth = 16

// A walk goes through the files for one host.
type walk struct {
	*Resolver
	alias, host       string
	opts              Options
	final, wantsFinal bool
}

func (w *walk) pass(file string) error {
	userDir := filepath.Join(w.Home, ".ssh")
	if file == "none" {
		return nil
	}
	if file != "" {
		file, _ = disk.ExpandHome(file) // Reading it says what is wrong.
		return w.file(file, userDir, 0)
	}
	for _, path := range []string{filepath.Join(userDir, "config"), "/etc/ssh/ssh_config"} {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			continue
		}
		if err := w.file(path, filepath.Dir(path), 0); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) file(path, dir string, depth int) error {
	if depth > maxIncludeDepth {
		return fmt.Errorf("%s: Include is nested more than %d deep; remove the loop", path, maxIncludeDepth)
	}
	lines, err := w.read(path)
	active := true
	for _, o := range lines {
		switch key := o.Key(); {
		case key == "host":
			active = Match(o.Args, w.host)
		case key == "match":
			active, err = w.match(o)
		case !active:
		case key == "include":
			err = w.include(o, dir, depth)
		default:
			w.opts.add(o)
		}
		if err != nil {
			break
		}
	}
	return err
}

func (w *walk) include(o Option, dir string, depth int) error {
	for _, pattern := range o.Args {
		if pattern, _ = disk.ExpandHome(pattern); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(dir, pattern)
		}
		paths, err := filepath.Glob(pattern)
		if err != nil {
			return fmt.Errorf("%s: %w", o, err)
		}
		for _, path := range paths {
			if info, err := os.Stat(path); err != nil || info.IsDir() {
				continue
			}
			if err := w.file(path, dir, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// match judges a Match line. A criterion that cannot be judged here is an error only
// if the others leave the outcome open.
func (w *walk) match(o Option) (bool, error) {
	result, unknown := true, ""
	for args := o.Args; len(args) > 0; args = args[1:] {
		name, negated := strings.CutPrefix(strings.ToLower(args[0]), "!")
		if name == "all" || name == "final" || name == "canonical" {
			w.wantsFinal = w.wantsFinal || name == "final"
			result = result && (name == "all" || w.final) != negated
			continue
		}
		if args = args[1:]; len(args) == 0 {
			return false, fmt.Errorf("%s: %s needs an argument", o, name)
		}
		subject, known := w.subject(name)
		if !known {
			unknown = name
			continue
		}
		result = result && Match(strings.Split(args[0], ","), subject) != negated
	}
	if result && unknown != "" {
		return false, fmt.Errorf("%s: \"Match %s\" is not supported by the direct transport; "+
			"name another file with -F in ansible_ssh_common_args, or use pki_transport: ansible", o.Origin, unknown)
	}
	return result, nil
}

func (w *walk) subject(criterion string) (string, bool) {
	switch criterion {
	case "host":
		return w.opts.HostName(w.alias), true
	case "originalhost":
		return w.alias, true
	case "user":
		return cmp.Or(w.opts.Get("user").Value(), w.User), true
	case "localuser":
		return w.User, true
	case "tagged":
		return w.opts.Get("tag").Value(), true
	}
	return "", false
}
