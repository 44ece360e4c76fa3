package direct

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/google/shlex"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/transport/sshconfig"
	"github.com/certwright/certwright/internal/core/coerce"
)

// aliases lists the variables behind each setting. As in Ansible, the last one that is
// set wins.
var aliases = map[string][]string{
	"connection":      {"ansible_connection"},
	"host":            {"ansible_host", "ansible_ssh_host"},
	"port":            {"ansible_port", "ansible_ssh_port"},
	"user":            {"ansible_user", "ansible_ssh_user"},
	"password":        {"ansible_password", "ansible_ssh_pass", "ansible_ssh_password"},
	"key_file":        {"ansible_private_key_file", "ansible_ssh_private_key_file"},
	"key":             {"ansible_private_key", "ansible_ssh_private_key"},
	"key_passphrase":  {"ansible_private_key_passphrase", "ansible_ssh_private_key_passphrase"},
	"timeout":         {"ansible_timeout", "ansible_ssh_timeout"},
	"retries":         {"ansible_ssh_retries"},
	"checking":        {"ansible_host_key_checking", "ansible_ssh_host_key_checking"},
	"args":            {"ansible_ssh_args"},
	"common_args":     {"ansible_ssh_common_args"},
	"extra_args":      {"ansible_ssh_extra_args"},
	"executable":      {"ansible_ssh_executable"},
	"pkcs11":          {"ansible_ssh_pkcs11_provider"},
	"sftp_args":       {"ansible_sftp_extra_args"},
	"scp_args":        {"ansible_scp_extra_args"},
	"shell_type":      {"ansible_shell_type"},
	"shell":           {"ansible_shell_executable"},
	"become":          {"ansible_become"},
	"become_method":   {"ansible_become_method"},
	"become_user":     {"ansible_become_user", "ansible_sudo_user"},
	"become_password": {"ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"},
	"become_exe":      {"ansible_become_exe", "ansible_sudo_exe"},
	"become_flags":    {"ansible_become_flags", "ansible_sudo_flags"},
	"become_chdir":    {"ansible_sudo_chdir"},
	"cache_dir":       {"pki_cache_dir"},
	"call_timeout":    {"pki_call_timeout"},
}

// paramikoOnly are the variables that only that connection plugin reads, and that win there.
var paramikoOnly = []string{
	"ansible_paramiko_host", "ansible_paramiko_port", "ansible_paramiko_user", "ansible_paramiko_pass",
	"ansible_paramiko_password", "ansible_paramiko_private_key_file", "ansible_paramiko_proxy_command",
	"ansible_paramiko_timeout",
}

// Variables lists the host variables that the transport honours or refuses.
func Variables() []string {
	names := slices.Concat(append(slices.Collect(maps.Values(aliases)), paramikoOnly)...)
	slices.Sort(names)
	return names
}

// defaultCallTimeout is generous because a call may wait for a service to restart.
const defaultCallTimeout = 15 * time.Minute

// A target is how one inventory host is reached.
type target struct {
	// link is nil for the controller itself.
	link        *link
	shell       string
	sudo        *sudo
	cacheDir    string
	callTimeout time.Duration
	// exports starts each command line.
	exports string
}

// A reader reads a host's variables and keeps the first error.
type reader struct {
	host *inventory.Host
	err  error
}

func (r *reader) fail(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf(format, args...))
}

// get returns a setting's text and the variable that holds it.
func (r *reader) get(setting string) (text, name string) {
	for _, name := range slices.Backward(aliases[setting]) {
		if why, ok := r.host.Unresolved[name]; ok {
			r.fail("variable %s: %s", name, why)
		}
		switch value := r.host.Vars[name]; value.(type) {
		case nil:
		case []any, map[string]any:
			r.fail("%s must be one value, not a list or a mapping", name)
		default:
			return fmt.Sprint(value), name
		}
	}
	return "", ""
}

func (r *reader) text(setting string) string {
	text, _ := r.get(setting)
	return text
}

func (r *reader) flag(setting string, unset bool) bool {
	text, name := r.get(setting)
	if strings.TrimSpace(text) == "" {
		return unset
	}
	on, err := coerce.Bool(text)
	if err != nil {
		r.fail("%s is %q; use true or false", name, text)
	}
	return on
}

// only returns a setting without Ansible's own namespace, and refuses other values.
func (r *reader) only(setting string, supported ...string) string {
	text, name := r.get(setting)
	short := strings.TrimPrefix(strings.TrimPrefix(text, "ansible.builtin."), "ansible.legacy.")
	if text != "" && !slices.Contains(supported, short) {
		r.fail("%s=%s %s", name, text, notSupported)
	}
	return short
}

const notSupported = "is not supported by the direct transport; unset it for this host, or run the playbook with pki_transport: ansible"

func (t *Transport) newTarget(name string) (*target, error) {
	h := t.inventory.Hosts[name]
	if h == nil {
		if !inventory.IsLocalhost(name) {
			return nil, fmt.Errorf("host %s is not in the inventory", name)
		}
		h = &inventory.Host{Name: name, Vars: map[string]any{"ansible_connection": "local"}}
	}
	r := &reader{host: h}
	r.only("shell_type", "sh")
	tg := &target{
		shell:       cmp.Or(r.text("shell"), "/bin/sh"),
		cacheDir:    r.text("cache_dir"),
		callTimeout: r.callTimeout(),
		sudo:        r.sudo(),
		exports:     r.exports(),
	}
	if r.only("connection", "ssh", "smart", "paramiko", "paramiko_ssh", "local") == "local" || r.err != nil {
		tg.skipSudoFor(t.config.User)
		return tg, r.err
	}
	request := r.request()
	if r.err != nil {
		return nil, r.err
	}
	e, err := newEndpoint(t.config, request, 0)
	if err != nil {
		return nil, err
	}
	tg.link = newLink(e)
	tg.skipSudoFor(e.user)
	return tg, nil
}

// skipSudoFor follows Ansible, so that root needs no sudo to become root.
func (tg *target) skipSudoFor(login string) {
	if tg.sudo != nil && tg.sudo.user == login {
		tg.sudo = nil
	}
}

// exports reads the keyword "environment", which the action plugin passes as a variable.
func (r *reader) exports() (exports string) {
	environment, _ := r.host.Vars["certwright_environment"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		exports += "export " + shellescape.Quote(fmt.Sprint(name, "=", environment[name])) + "; "
	}
	return exports
}

func (r *reader) callTimeout() time.Duration {
	text, name := r.get("call_timeout")
	if text == "" {
		return defaultCallTimeout
	}
	// Elsewhere a bare number is days, which nobody means here, so a unit is required.
	limit, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil || limit <= 0 {
		r.fail("%s is %q; give a time with its unit, such as 90s, 30m or 2h", name, text)
	}
	return limit
}

func (r *reader) sudo() *sudo {
	if !r.flag("become", false) {
		return nil
	}
	r.only("become_method", "sudo")
	r.only("become_chdir")
	exe, err := shlex.Split(cmp.Or(r.text("become_exe"), "sudo"))
	flags, flagsErr := shlex.Split(cmp.Or(r.text("become_flags"), "-H"))
	if err != nil || flagsErr != nil {
		r.fail("ansible_become_exe or ansible_become_flags has a quote that is not closed")
	}
	// Whether sudo may ask for a password depends on there being one.
	flags = slices.DeleteFunc(flags, func(f string) bool { return f == "-n" || f == "--non-interactive" || f == "-S" })
	return &sudo{
		command:  slices.Concat(exe, flags),
		user:     cmp.Or(r.text("become_user"), "root"),
		password: r.text("become_password"),
	}
}

// refuseParamiko never quotes a value, which may be a password.
func (r *reader) refuseParamiko() {
	if !strings.Contains(r.text("connection"), "paramiko") {
		return
	}
	for _, name := range paramikoOnly {
		if _, unresolved := r.host.Unresolved[name]; unresolved || r.host.Vars[name] != nil {
			r.fail("%s %s", name, notSupported)
		}
	}
}

// request gathers options in the order in which Ansible hands them to ssh, because
// the first value of each wins.
func (r *reader) request() request {
	r.only("executable", "ssh", "/usr/bin/ssh", "/bin/ssh")
	for _, setting := range []string{"pkcs11", "sftp_args", "scp_args"} {
		r.only(setting)
	}
	r.refuseParamiko()
	req := request{
		alias: strings.Trim(cmp.Or(r.text("host"), r.host.Name), "[] \t"),
		secrets: secrets{
			password: r.text("password"), key: r.text("key"), passphrase: r.text("key_passphrase"),
		},
	}
	args := func(setting string) {
		opts, file, err := sshconfig.ParseArgs(r.get(setting))
		if err != nil {
			r.fail("%w", err)
		}
		req.options, req.file = append(req.options, opts...), cmp.Or(file, req.file)
	}
	set := func(option, setting string) {
		if text, name := r.get(setting); text != "" {
			req.options = append(req.options, sshconfig.Set(option, strings.TrimSpace(text), name))
		}
	}
	args("args")
	if !r.flag("checking", true) {
		_, name := r.get("checking")
		req.options = append(req.options, sshconfig.Set("StrictHostKeyChecking", "no", name))
	}
	set("Port", "port")
	set("IdentityFile", "key_file")
	set("User", "user")
	set("ConnectTimeout", "timeout")
	if text, name := r.get("retries"); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			r.fail("%s is %q; give a whole number", name, text)
		}
		req.options = append(req.options, sshconfig.Set("ConnectionAttempts", strconv.Itoa(n+1), name))
	}
	args("common_args")
	args("extra_args")
	return req
}
