package lab

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"gopkg.in/yaml.v3"
)

// Vars are Ansible variables.
type Vars map[string]any

// Groups maps each inventory group to its hosts.
type Groups map[string][]*Host

func (l *Lab) setUpAnsible() {
	l.t.Helper()
	namespace := l.Path("collections/ansible_collections/certwright")
	l.check(os.MkdirAll(namespace, 0o755))
	l.check(os.Symlink(l.Checkout(), filepath.Join(namespace, "kube")))
	l.WriteFile("ansible.cfg", fmt.Sprintf(`[defaults]
collections_path = %[1]s/collections
collections_scan_sys_path = false
interpreter_python = auto_silent
forks = 30
timeout = 60
nocows = true

[ssh_connection]
ssh_args = -F /dev/null -o ControlMaster=auto -o ControlPersist=120s
control_path_dir = %[1]s/cp
`, l.Dir))
}

// Inventory writes a YAML inventory and returns its path. Besides vars and each host's Vars it
// sets pki_ca_host to localhost and pki_ca_dir to the lab's CADir; a nil in vars removes one.
func (l *Lab) Inventory(groups Groups, vars Vars) string {
	l.t.Helper()
	all := Vars{"pki_ca_host": "localhost", "pki_ca_dir": l.CADir}
	maps.Copy(all, vars)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	children := Vars{}
	for group, hosts := range groups {
		// A node, unlike a map, keeps the hosts in order.
		members := &yaml.Node{Kind: yaml.MappingNode}
		for _, h := range hosts {
			var name, value yaml.Node
			l.check(name.Encode(h.Name))
			l.check(value.Encode(h.Variables()))
			members.Content = append(members.Content, &name, &value)
		}
		children[group] = Vars{"hosts": members}
	}
	dir, err := os.MkdirTemp(l.Dir, "inventory")
	l.check(err)
	l.WriteYAML(dir+"/host_vars/localhost.yml", l.localhostVars())
	return l.WriteYAML(dir+"/hosts.yml", Vars{"all": Vars{"vars": all, "children": children}})
}

// localhostVars keep the controller, when it is a host, out of the real /var/lib.
func (l *Lab) localhostVars() Vars {
	return Vars{"pki_state_dir": l.Path("localhost/state"), "pki_cache_dir": l.Path("localhost/cache")}
}

// Variables returns the host's Vars, and a Python for stock modules unless Vars names one.
func (h *Host) Variables() Vars {
	vars := Vars{"ansible_python_interpreter": "{{ ansible_playbook_python }}"}
	// An unprivileged login may be unable to reach the controller's own Python.
	if system := "/usr/bin/python3"; exists(system) {
		vars["ansible_python_interpreter"] = system
	}
	maps.Copy(vars, h.Vars)
	return vars
}

// WriteYAML writes a value as YAML and returns the file's [Lab.Path].
func (l *Lab) WriteYAML(path string, value any) string {
	l.t.Helper()
	text, err := yaml.Marshal(value)
	l.check(err)
	return l.WriteFile(path, string(text))
}

// AnsibleCommand prepares one of Ansible's programs, with the checkout as the collection
// certwright.kube, which builds what it needs. Run it with [Lab.Exec] or [Lab.Background].
func (l *Lab) AnsibleCommand(program string, args ...string) *exec.Cmd {
	l.t.Helper()
	cmd := l.Command(filepath.Join(filepath.Dir(l.Tool("ansible-playbook", l.Ansible)), program), args...)
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH")+":"+filepath.Dir(l.Tool("ssh")))
	return cmd
}

// Playbook runs ansible-playbook. The playbook is a path, or a name such as certwright.kube.site.
func (l *Lab) Playbook(inventory, playbook string, args ...string) *Play {
	l.t.Helper()
	return l.Exec(l.AnsibleCommand("ansible-playbook", append([]string{"-i", inventory, playbook}, args...)...)).Play()
}

// Site runs the playbook certwright.kube.site.
func (l *Lab) Site(inventory string, args ...string) *Play {
	l.t.Helper()
	return l.Playbook(inventory, "certwright.kube.site", args...)
}

// A Play is a finished ansible-playbook run.
type Play struct {
	*Result
	Recap map[string]Recap
}

// A Recap is one host's line of PLAY RECAP.
type Recap struct{ OK, Changed, Unreachable, Failed int }

var (
	recapLine = regexp.MustCompile(`(?m)^(\S+) +: ok=(\d+) +changed=(\d+) +unreachable=(\d+) +failed=(\d+)`)
	colour    = regexp.MustCompile("\x1b\\[[0-9;]*m")
)

// Play reads the recap from the output of ansible-playbook.
func (r *Result) Play() *Play {
	play := &Play{Result: r, Recap: map[string]Recap{}}
	for _, line := range recapLine.FindAllStringSubmatch(colour.ReplaceAllString(r.Stdout, ""), -1) {
		count := func(i int) int {
			n, _ := strconv.Atoi(line[i])
			return n
		}
		play.Recap[line[1]] = Recap{OK: count(2), Changed: count(3), Unreachable: count(4), Failed: count(5)}
	}
	return play
}

// Changed fails the test unless the run succeeded and reported a change on each of hosts.
func (p *Play) Changed(hosts ...*Host) *Play {
	p.t.Helper()
	return p.expect(true, hosts)
}

// Unchanged fails the test unless the run succeeded and reported no change on each of
// hosts or, with none given, anywhere.
func (p *Play) Unchanged(hosts ...*Host) *Play {
	p.t.Helper()
	return p.expect(false, hosts)
}

func (p *Play) expect(changed bool, hosts []*Host) *Play {
	p.t.Helper()
	p.OK()
	recaps := p.Recap
	if len(hosts) > 0 {
		recaps = map[string]Recap{}
		for _, h := range hosts {
			recaps[h.Name] = p.Recap[h.Name]
		}
	}
	if len(recaps) == 0 {
		p.t.Fatalf("%s ran on no host\n%s", p.command, p.Output)
	}
	for name, recap := range recaps {
		if (recap.Changed > 0) != changed {
			p.t.Fatalf("%s: host %s has changed=%d\n%s", p.command, name, recap.Changed, p.Output)
		}
	}
	return p
}

// CloseConnections ends Ansible's ControlPersist masters, so that the next run logs in anew.
func (l *Lab) CloseConnections() {
	sockets, _ := filepath.Glob(l.Path("cp/*"))
	for _, socket := range sockets {
		// A master whose host was stopped has left already.
		_ = exec.Command(l.Tool("ssh"), "-F", "/dev/null", "-S", socket, "-O", "exit", "unused").Run()
	}
}
