package lab

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// HostOptions says how a host differs from a plain one.
type HostOptions struct {
	// SharedHome gives the host the same HOME and binary cache as other such hosts.
	SharedHome bool
	// NoPython leaves Python and openssl off the host's PATH.
	NoPython bool
	// Private gives the host its own copy-on-write /etc and /var/lib, so that default paths
	// and new accounts are safe to use; see [Host.Outside]. It needs root.
	Private bool
	// Sudo makes the login an unprivileged account, SudoUser, that may use sudo; with
	// SudoPassword, only by giving it. It implies Private.
	Sudo         bool
	SudoPassword string
	// Accounts are further users of a Private host, each with a group of its name.
	// Their ids count up from FirstAccountID.
	Accounts []string
	// Shell runs before each SSH command: "umask 077", say.
	Shell string
	// SSHD holds lines for sshd_config, which win over the lab's.
	SSHD []string
}

// A Host is a real sshd on an address of its own. Stop drops its open connections too.
type Host struct {
	*Process
	Name, Address, User string
	Port                int
	// Dir holds all of the host's files. Root, State and Cache are its pki_root, pki_state_dir
	// and pki_cache_dir, and do not exist yet. Temp is its TMPDIR and Ansible's remote_tmp.
	Dir, Home, Root, State, Cache, Temp string
	// Bin is first on the host's PATH; see [Host.Install].
	Bin     string
	HostKey ssh.PublicKey
	// Vars are the host's inventory variables, free to change before the inventory is written.
	Vars Vars
}

// Hosts starts the plain hosts prefix1 to prefixN, or such as options describes.
func (l *Lab) Hosts(prefix string, n int, options ...HostOptions) []*Host {
	l.t.Helper()
	hosts := make([]*Host, n)
	for i := range hosts {
		hosts[i] = l.Host(fmt.Sprint(prefix, i+1), options...)
	}
	return hosts
}

// Host starts one host.
func (l *Lab) Host(name string, options ...HostOptions) *Host {
	l.t.Helper()
	var o HostOptions
	if len(options) > 0 {
		o = options[0]
	}
	me, err := user.Current()
	l.check(err)
	dir := l.Path("hosts/" + name)
	h := &Host{
		Name: name, Address: l.Address(), User: me.Username, Dir: dir, Home: dir + "/home",
		Root: dir + "/pki", State: dir + "/state", Cache: dir + "/cache", Temp: dir + "/tmp", Bin: dir + "/bin",
	}
	if o.SharedHome {
		h.Home, h.Cache = l.Path("shared/home"), l.Path("shared/cache")
	}
	for _, folder := range []string{h.Home, h.Temp, h.Bin} {
		l.check(os.MkdirAll(folder, 0o755))
	}
	h.Port = l.freePort(h.Address)
	h.HostKey = l.writeSSHKey(dir + "/sshd/host_key")
	l.WriteFile(l.KnownHosts, l.ReadFile(l.KnownHosts)+knownhosts.Line([]string{h.Endpoint()}, h.HostKey)+"\n")

	sshd := l.Tool("sshd")
	h.Process = l.newProcess("sshd-"+name, listening(h.Endpoint()), sshd, []string{"-D", "-e", "-f", l.configureSSHD(h, o, sshd)})
	if o.Private || o.Sudo {
		l.makePrivate(h, o)
	}
	h.Vars = Vars{
		"ansible_host": h.Address, "ansible_port": h.Port, "ansible_user": h.User,
		"ansible_ssh_private_key_file": l.ClientKey,
		"ansible_ssh_common_args":      "-o UserKnownHostsFile=" + l.KnownHosts + " -o IdentitiesOnly=yes",
		"ansible_remote_tmp":           h.Temp,
		"pki_root":                     h.Root, "pki_state_dir": h.State, "pki_cache_dir": h.Cache,
	}
	if o.NoPython {
		h.Vars["ansible_python_interpreter"] = "/no/python/here"
	}
	if o.Sudo {
		h.Vars["ansible_become"] = true
	}
	if o.SudoPassword != "" {
		h.Vars["ansible_become_password"] = o.SudoPassword
	}
	h.Start()
	return h
}

func (l *Lab) configureSSHD(h *Host, o HostOptions, sshd string) string {
	l.t.Helper()
	if os.Geteuid() == 0 {
		// Debian's sshd refuses to start as root without it, and only its service makes it.
		l.check(os.MkdirAll("/run/sshd", 0o755))
	}
	path := "/usr/sbin:/usr/bin:/sbin:/bin"
	if o.NoPython {
		path = l.pathWithoutPython()
	}
	keys := l.WriteFile(h.Dir+"/sshd/authorized_keys", l.ReadFile(l.ClientKey+".pub"))
	commands := l.WriteFile(h.Dir+"/sshd/commands", "")
	session := l.WriteFile(h.Dir+"/sshd/session", fmt.Sprintf(`printf '%%s\0' "$SSH_ORIGINAL_COMMAND" >>%s
export PATH=%s TMPDIR=%s
cd || exit
%s
eval "$SSH_ORIGINAL_COMMAND"
`, Quote(commands), Quote(h.Bin+":"+path), Quote(h.Temp), o.Shell))
	l.check(os.Chmod(keys, 0o644))
	l.check(os.Chmod(session, 0o644))
	l.check(os.Chmod(commands, 0o666))
	return l.WriteFile(h.Dir+"/sshd/config", strings.Join(slices.Concat([]string{
		"ListenAddress " + h.Endpoint(),
		"HostKey " + h.Dir + "/sshd/host_key",
		"Subsystem sftp " + l.sftpServer(sshd),
	}, o.SSHD, []string{
		"AuthorizedKeysFile " + keys,
		"ForceCommand exec /bin/sh " + session,
		"SetEnv HOME=" + h.Home,
		"PidFile none", "StrictModes no", "PermitUserRC no", "PasswordAuthentication no",
		"KbdInteractiveAuthentication no", "MaxStartups 200", "MaxSessions 100", "",
	}), "\n"))
}

func (l *Lab) sftpServer(sshd string) string {
	prefix := filepath.Dir(filepath.Dir(sshd))
	for _, folder := range []string{"lib/openssh", "libexec/openssh", "libexec", "lib/ssh", "libexec/ssh"} {
		if path := filepath.Join(prefix, folder, "sftp-server"); exists(path) {
			return path
		}
	}
	l.t.Fatalf("lab: %s has no sftp-server under %s; install OpenSSH's", sshd, prefix)
	return ""
}

func (l *Lab) pathWithoutPython() string {
	dir := l.Path("no-python")
	if os.Mkdir(dir, 0o755) != nil {
		return dir
	}
	for _, folder := range []string{"/usr/bin", "/bin"} {
		programs, _ := os.ReadDir(folder)
		for _, program := range programs {
			if name := program.Name(); !strings.Contains(name, "python") && name != "openssl" {
				_ = os.Symlink(filepath.Join(folder, name), filepath.Join(dir, name)) // Both folders may have it.
			}
		}
	}
	return dir
}

func (l *Lab) writeSSHKey(path string) ssh.PublicKey {
	l.t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	l.check(err)
	block, err := ssh.MarshalPrivateKey(private, "")
	l.check(err)
	key, err := ssh.NewPublicKey(public)
	l.check(err)
	l.WriteFile(path, string(pem.EncodeToMemory(block)))
	l.WriteFile(path+".pub", string(ssh.MarshalAuthorizedKey(key)))
	return key
}

func (l *Lab) freePort(address string) int {
	l.t.Helper()
	listener, err := net.Listen("tcp", address+":0")
	l.check(err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func listening(endpoint string) func() error {
	return func() error {
		conn, err := net.DialTimeout("tcp", endpoint, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// Endpoint returns the address and port of the host's sshd.
func (h *Host) Endpoint() string { return net.JoinHostPort(h.Address, strconv.Itoa(h.Port)) }

// File returns the path of a file in the host's pki_root.
func (h *Host) File(name string) string { return filepath.Join(h.Root, name) }

// Install puts a shell script on the host's PATH, to stand in for a program such as systemctl.
func (h *Host) Install(name, script string) {
	h.lab.t.Helper()
	h.lab.check(os.Chmod(h.lab.WriteFile(filepath.Join(h.Bin, name), "#!/bin/sh\n"+script+"\n"), 0o755))
}

// Commands returns the SSH commands, SFTP sessions among them, that the host has run
// since the last call.
func (h *Host) Commands() []string {
	h.lab.t.Helper()
	log := h.Dir + "/sshd/commands"
	commands := strings.Split(h.lab.ReadFile(log), "\x00")
	h.lab.check(os.Truncate(log, 0))
	return commands[:len(commands)-1]
}

// SSH runs a shell command on a host with OpenSSH's client.
func (l *Lab) SSH(h *Host, command string) *Result {
	l.t.Helper()
	return l.Run(l.Tool("ssh"), "-F", "/dev/null", "-i", l.ClientKey, "-o", "IdentitiesOnly=yes", "-o", "BatchMode=yes",
		"-o", "UserKnownHostsFile="+l.KnownHosts, "-p", strconv.Itoa(h.Port), "-l", h.User, h.Address, command)
}

// Stall is shell code for a host that never answers. It ends with the lab, since a session
// that has lost its client is no longer a descendant of sshd.
const Stall = `while [ -d "$TMPDIR" ]; do sleep 1; done; exit 1`
