package audit

import (
	"crypto/x509"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/layout"
)

// A Caller says how the audit was started, so that its fixes can be pasted into the same shell.
type Caller struct {
	// Inventories are the paths that were given with -i.
	Inventories []string
	// Flags say how to log in, and are spelled alike for Ansible and certwright.
	Flags []string
	// Playbook is set for Ansible, as against the command line.
	Playbook bool
}

// fixes writes the commands that findings give.
type fixes struct {
	Caller
	// settings are variables that the inventory lacks, and adopt is set if there is no CA directory yet.
	settings []string
	adopt    bool
}

func newFixes(c *Cluster, managed bool) fixes {
	f := fixes{Caller: c.Caller, adopt: !managed && slices.ContainsFunc(c.Members, func(m *Member) bool { return m.Err == nil && len(m.Answer.Have.Files) > 0 })}
	if c.Detected && c.Layout.Name != layout.Default {
		f.settings = append(f.settings, "-e", "pki_layout="+c.Layout.Name)
	}
	if c.CAHost == "" {
		f.settings = append(f.settings, "-e", "pki_ca_host=localhost")
	}
	return f
}

func (f fixes) run(program []string, more ...string) string {
	for _, source := range f.Inventories {
		program = append(program, "-i", source)
	}
	return Command(slices.Concat(program, f.Flags, more)...)
}

func (f fixes) site(more ...string) string {
	if f.adopt {
		more = append([]string{"-e", "pki_adopt=true"}, more...)
	}
	return f.operation("site", slices.Concat(f.settings, more)...)
}

// operation runs the named playbook, or the command that does the same.
func (f fixes) operation(name string, more ...string) string {
	if f.Playbook {
		return f.run([]string{"ansible-playbook", "certwright.kube." + name}, more...)
	}
	return f.run([]string{"certwright", strings.NewReplacer("site", "apply", "_", "-").Replace(name)}, more...)
}

// playbook runs one that needs a CA directory, after making that if there is none.
func (f fixes) playbook(name string, more ...string) string {
	command := f.operation(name, slices.Concat(f.settings, more)...)
	if f.adopt {
		return f.site() + " && " + command
	}
	return command
}

func (f fixes) renewCA() string { return f.site("-e", "pki_renew_ca=true") }

// on runs a shell command on a host. The raw module needs no Python there.
func (f fixes) on(host, command string) string {
	return f.run([]string{"ansible", host}, "-m", "raw", "-a", command)
}

func (f fixes) reach(host string) string { return f.on(host, "id") + " -vvv" }

// overwrite gives one host the cluster's CAs and secrets in place of its own.
func (f fixes) overwrite(m *member) string {
	if f.adopt {
		// Adoption asks every host, so only the one that is wrong may be passed over.
		return f.site() + " # after setting pki_overwrite: true for " + strconv.Quote(m.Host.ID)
	}
	return f.site("--limit", m.Host.ID, "-e", "pki_overwrite=true")
}

// replace mends an item's files.
func (f fixes) replace(m *member, it *layout.Item) string {
	file := m.have.Files[it.Path]
	switch {
	case path.Base(it.Path) == layout.KubeletClientFile:
		return f.rejoin(m)
	case it.ID == it.Path && len(it.Restart) > 0:
		// Another program keeps this file, and makes it anew when it starts.
		return f.restart(m, it.Restart[0])
	case file != nil && file.Damage != "" && (it.Kind == layout.CAKey || it.Kind == layout.Shared):
		// The site playbook never replaces what may be the last copy of a key.
		return f.on(m.Host.ID, Command("mv", "-n", it.Path, it.Path+".damaged")) + " && " + f.site()
	}
	return f.site()
}

// rejoin gives a kubelet that has lost its own pair a kubeconfig with a certificate in it.
// The first run shows that one can be issued, before anything is taken away.
func (f fixes) rejoin(m *member) string {
	i := slices.IndexFunc(m.items, func(it layout.Item) bool { return it.Client != nil && it.Client.SelfRotating })
	j := slices.IndexFunc(m.items, func(it layout.Item) bool { return path.Base(it.Path) == layout.KubeletClientFile })
	config := m.items[i].Path
	reset := Command("cp", "-p", config, config+".old") + " && : > " + Command(config) + " && " + Command("rm", "-f", m.items[j].Path)
	return strings.Join([]string{f.site(), f.on(m.Host.ID, reset), f.site(), f.restart(m, layout.ServiceKubelet)}, " && ")
}

// renew replaces a leaf that is near its end. The site playbook does so only inside the renewal window.
func (f fixes) renew(m *member, it *layout.Item, cert *x509.Certificate, now time.Time) string {
	if path.Base(it.Path) == layout.KubeletClientFile && now.After(cert.NotAfter) {
		return f.site() + " && " + f.restart(m, layout.ServiceKubelet)
	}
	if path.Base(it.Path) == layout.KubeletClientFile {
		// While its certificate is good, a kubelet asks for the next by itself.
		return f.restart(m, layout.ServiceKubelet)
	}
	if it.Cert == nil || now.After(cert.NotAfter) || now.Before(cert.NotBefore) || m.due[it.ID] {
		return f.replace(m, it)
	}
	return f.playbook("renew", "--limit", m.Host.ID, "-e", "pki_force=true")
}

// reload makes a running service load its files. Renewal minds quorum, but needs a CA directory.
func (f fixes) reload(m *member, service string) string {
	if m.known {
		return f.playbook("renew", "--limit", m.Host.ID)
	}
	return f.restart(m, service)
}

func (f fixes) restart(m *member, service string) string {
	if service == "" || service == layout.ServiceClient {
		return f.playbook("renew", "--limit", m.Host.ID)
	}
	return f.on(m.Host.ID, restartCommand(m.want.Layout, service))
}

func restartCommand(l *layout.Layout, service string) string {
	switch {
	case l.Program == "k3s" && service == layout.ServiceServer:
		return "systemctl restart k3s"
	case l.Program != "":
		return "systemctl restart " + l.Program + "-" + service
	case service == layout.ServiceKubelet, service == layout.ServiceEtcd && l.Name != "kubeadm":
		return "systemctl restart " + service
	}
	// The kubelet starts a static pod's container again.
	return `crictl stop $(crictl ps -q --name "^` + service + `$")`
}

func chmod(file string, secret bool) string {
	if secret {
		return Command("chmod", "600", operand(file))
	}
	return Command("chmod", "644", operand(file))
}
