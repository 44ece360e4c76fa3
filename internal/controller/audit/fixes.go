package audit

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Caller says how the audit was started, so that its fixes can be pasted into the same shell.
type Caller struct {
	// Inventories are the paths that were given with -i.
	Inventories []string
	// Flags say how to log in and where to look, and are spelled alike for Ansible and certwright.
	Flags []string
	// Playbook is set for Ansible, as against the command line.
	Playbook bool
	// ByHand, if set, returns the words that run a shell command on a host without Ansible, or nil.
	ByHand func(host, command string) []string
}

var harmlessSetting = lazy.Regexp(`^(pki_(layout|root|ca_host|ca_dir|cluster_name|state_dir|kubelet_dir)|ansible_(user|port|become))=.`)

// Repeatable returns as flags those values of -e that say which cluster is meant, and hold no secret.
func Repeatable(extraVars []string) (flags []string) {
	for _, text := range extraVars {
		if strings.HasPrefix(text, "@") {
			flags = append(flags, "-e", text)
		} else if !strings.ContainsAny(text, `'"{\`) {
			for word := range strings.FieldsSeq(text) {
				if harmlessSetting().MatchString(word) {
					flags = append(flags, "-e", word)
				}
			}
		}
	}
	return flags
}

// fixes writes the commands that findings give.
type fixes struct {
	Caller
	// settings are variables that the inventory lacks, and adopt is set if there is no CA directory yet.
	settings []string
	adopt    bool
	// outvoted are the hosts that adoption must pass over, if it is beyond doubt which those are.
	outvoted []string
	// rotating is set while CAs are being replaced.
	rotating bool
}

func newFixes(c *Cluster, managed bool) fixes {
	f := fixes{Caller: c.Caller, adopt: !managed && slices.ContainsFunc(c.Members, func(m *Member) bool { return m.Err == nil && len(m.Answer.Have.Files) > 0 })}
	f.rotating = c.Directory != nil && c.Directory.State.Rotations[cadir.CAs] != nil
	// A layout that was given with -e is not in the inventory either, and no CA directory records it yet.
	if (c.Detected || !managed) && c.Layout.Name != layout.Default && !slices.Contains(f.Flags, "pki_layout="+c.Layout.Name) {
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
	return judge.Command(slices.Concat(program, f.Flags, more)...)
}

func (f fixes) site(more ...string) string {
	if f.adopt {
		more = append([]string{"-e", "pki_adopt=true"}, more...)
	}
	return f.operation("site", slices.Concat(f.settings, more)...)
}

// operation runs the named playbook, or the command that does the same.
func (f fixes) operation(name string, more ...string) string {
	if !f.Playbook {
		return f.run([]string{"certwright", strings.NewReplacer("site", "apply", "_", "-").Replace(name)}, more...)
	}
	if name == "plan" {
		name, more = "site", append(more, "--check")
	}
	return f.run([]string{"ansible-playbook", "certwright.kube." + name}, more...)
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

// rotateCA replaces one CA and no other. A rotation that is under way must be finished first.
func (f fixes) rotateCA(name string) string {
	if f.rotating {
		return f.playbook("rotate_ca")
	}
	return f.playbook("rotate_ca", "-e", "pki_rotate_cas="+name)
}

func (f fixes) byHand(host, command string) []string {
	if f.ByHand == nil {
		return nil
	}
	return f.ByHand(host, command)
}

// on runs a shell command on a host. The raw module needs no Python there.
func (f fixes) on(host, command string) string {
	if words := f.byHand(host, command); words != nil {
		return judge.Command(words...)
	}
	return f.run([]string{"ansible", host}, "-m", "raw", "-a", command)
}

// reach logs in, and shows each step of that.
func (f fixes) reach(host string) string {
	words := f.byHand(host, "id")
	if words == nil {
		return f.on(host, "id") + " -vvv"
	}
	if words[0] == "ssh" {
		words = slices.Insert(words, 1, "-v")
	}
	return judge.Command(words...)
}

// setAside keeps a damaged file under another name.
func setAside(file string) string { return judge.Command("mv", "-n", file, file+".damaged") }

// othersKeep reports whether another program keeps an item, which the site playbook then never writes.
func othersKeep(it *layout.Item) bool { return it.Presence == layout.Observed && it.ID == it.Path }

// foreign reports whether an item comes from outside the cluster, as the way in to an external etcd does.
func foreign(it *layout.Item) bool { return othersKeep(it) && len(it.Restart) == 0 }

// whoIssued shows whom to ask for another certificate.
func (f fixes) whoIssued(m *Member, file string) string {
	return f.on(m.Host.ID, judge.Command("openssl", "x509", "-noout", "-subject", "-issuer", "-dates", "-in", file))
}

// state mends or shows what is wrong with a host's state folder. The site playbook would stop at it.
func (f fixes) state(m *Member, fault *problem.Problem) string {
	switch {
	case fault.Path == "":
		return f.operation("audit", "--become")
	case fault.Code == problem.Damaged:
		return f.on(m.Host.ID, setAside(fault.Path)) + " && " + f.site()
	}
	return f.on(m.Host.ID, judge.Look(fault.Path))
}

// obstacle lifts, or shows, what the site playbook would stop at on a host.
func (f fixes) obstacle(m *Member, p plan.Problem) string {
	switch h := &m.want.Host; p.Code {
	case problem.NeedsRoot:
		return f.site("--become")
	case problem.NoOwner:
		user, _, _ := strings.Cut(p.Item.Access.Owner, ":")
		return f.on(h.ID, judge.Command("id", "--", user))
	case problem.WrongAddress:
		return f.on(h.ID, judge.Command("ip", "route", "show", "default"))
	case problem.Demanded:
		return f.whoSigns(m)
	case problem.DistroConfig:
		return f.on(h.ID, judge.List(cmp.Or(h.Config, "/etc/rancher/"+m.want.Layout.Program)))
	}
	return f.operation("plan", slices.Concat(f.settings, []string{"--limit", m.Host.ID})...)
}

// whoSigns shows whether kubespray issues etcd's certificates. Only a change to the inventory ends that.
func (f fixes) whoSigns(m *Member) string {
	return f.run([]string{"ansible", m.Host.ID}, "-m", "debug", "-a", "var=cert_management")
}

// exposed replaces a key that a revoked host had. Where no playbook does, it lists the files that must change with it, and never a value.
func (f fixes) exposed(e wire.Exposure, l *layout.Layout, members []*Member) string {
	i := slices.IndexFunc(members, func(m *Member) bool { return m.Host.Is(layout.ControlPlane) })
	switch {
	case e.Rotation == cadir.CAs:
		return f.rotateCA(e.CA)
	case e.Rotation != "":
		return f.playbook("rotate_secrets", "-e", "pki_rotate_secrets="+string(e.Rotation))
	case i < 0:
		return f.operation("audit") // Only a server can tell.
	}
	setting := cmp.Or(map[string]string{layout.IPsecKey: "flannel-backend.*ipsec", layout.AgentToken: "agent.token"}[e.Secret], "token")
	return f.on(members[i].Host.ID, judge.Command("grep", "-rilsE", setting, "/etc/rancher/"+l.Program, "/etc/systemd/system"))
}

// overwrite gives one host the cluster's CAs and secrets in place of its own.
func (f fixes) overwrite(m *Member) string {
	if !f.adopt && !m.loneKey {
		return f.site("--limit", m.Host.ID, "-e", "pki_overwrite=true")
	}
	// Adoption asks every host, whatever --limit says, so the variable is set for the outvoted alone.
	names := make([]string, len(f.outvoted))
	for i, name := range f.outvoted {
		quoted, _ := json.Marshal(name) // Any string can be written.
		names[i] = string(quoted)
	}
	switch {
	case m.loneKey && !f.adopt || !slices.Contains(f.outvoted, m.Host.ID):
	case f.Playbook:
		return f.site("-e", "pki_overwrite={{ inventory_hostname in ["+strings.Join(names, ", ")+"] }}")
	case len(f.Inventories) > 0 && !slices.Contains(f.Flags, "--ask-become-pass"):
		const set = `: {"pki_overwrite": true}`
		hosts := `{"all": {"hosts": {` + strings.Join(names, set+", ") + set + `}}}`
		return judge.Command("printf", "%s", hosts) + " | " + f.site("-i", "/dev/stdin")
	}
	// The preview lists who has which, and what to set.
	return f.operation("plan", slices.Concat(f.settings, []string{"-e", "pki_adopt=true"})...)
}

// replace mends an item's files.
func (f fixes) replace(m *Member, it *layout.Item) string {
	return cmp.Or(f.beyondSite(m, it), f.site())
}

// beyondSite mends those that the site playbook alone does not, and is "" for the rest.
func (f fixes) beyondSite(m *Member, it *layout.Item) string {
	file := m.have.Files[it.Path]
	switch {
	case path.Base(it.Path) == layout.KubeletClientFile:
		return f.rejoin(m)
	case foreign(it):
		return f.whoIssued(m, it.Path)
	case it.Path == m.want.Abs(layout.DynamicCert) && file != nil && file.Damage != "":
		return f.on(m.Host.ID, setAside(it.Path)) + " && " + f.restart(m, layout.ServiceServer)
	case it.Path == m.want.Abs(layout.DynamicCert) && !m.known:
		return f.on(m.Host.ID, judge.Command("touch", m.want.Abs(layout.DynamicTrigger))) + " && " + f.restart(m, layout.ServiceServer)
	case othersKeep(it) && m.want.Layout.Datastore && m.known:
		// A start fetches or makes these anew, and renewal minds the quorum.
		return f.playbook("renew", "--limit", m.Host.ID, "-e", "pki_force=true")
	case othersKeep(it):
		// Another program keeps this file, and makes it anew when it starts.
		return f.restart(m, it.Restart[0])
	case file != nil && file.Damage != "" && (it.Kind == layout.CAKey || it.Kind == layout.Shared):
		// The site playbook never replaces what may be the last copy of a key.
		return f.on(m.Host.ID, setAside(it.Path)) + " && " + f.site()
	}
	return ""
}

// rejoin gives a kubelet that has lost its own pair a kubeconfig with a certificate in it.
// The first run shows that one can be issued, before anything is taken away.
func (f fixes) rejoin(m *Member) string {
	i := slices.IndexFunc(m.items, func(it layout.Item) bool { return it.Client != nil && it.Client.SelfRotating })
	j := slices.IndexFunc(m.items, func(it layout.Item) bool { return path.Base(it.Path) == layout.KubeletClientFile })
	config := m.items[i].Path
	reset := judge.Command("cp", "-p", config, config+".old") + " && : > " + judge.Command(config) + " && " + judge.Command("rm", "-f", m.items[j].Path)
	return strings.Join([]string{f.site(), f.on(m.Host.ID, reset), f.site(), f.restart(m, layout.ServiceKubelet)}, " && ")
}

// renew replaces a leaf that is near its end. The site playbook does so only inside the renewal window.
func (f fixes) renew(m *Member, it *layout.Item, cert *x509.Certificate, now time.Time) string {
	switch kubelet, expired := path.Base(it.Path) == layout.KubeletClientFile, now.After(cert.NotAfter); {
	case kubelet && expired:
		return f.site() + " && " + f.restart(m, layout.ServiceKubelet)
	case kubelet:
		// While its certificate is good, a kubelet asks for the next by itself.
		return f.restart(m, layout.ServiceKubelet)
	case it.Cert == nil || expired || now.Before(cert.NotBefore) || m.due[it.ID]:
		return f.replace(m, it)
	}
	return f.playbook("renew", "--limit", m.Host.ID, "-e", "pki_force=true")
}

// reload makes a running service load its files. Renewal minds quorum, which is worth an adoption.
func (f fixes) reload(m *Member, service string) string {
	if m.known || layout.Vital(service) {
		return f.playbook("renew", "--limit", m.Host.ID)
	}
	return f.restart(m, service)
}

// revive restarts the service behind a listener or, if that is not known, shows what is there.
func (f fixes) revive(m *Member, service, address string, closed bool) string {
	name, port, _ := net.SplitHostPort(address)
	switch {
	case service != "" && closed && m.inPod(service):
		// The kubelet restarts a container by itself, so what helps is to know why it ends.
		return f.on(m.Host.ID, `crictl logs --tail 20 $(crictl ps -a -l -q --name "^`+service+`$")`)
	case service != "" && closed:
		return f.on(m.Host.ID, restartCommand(m, service)) // What is down costs no quorum.
	case service != "":
		return f.restart(m, service)
	case m.owns(address) || name == "localhost" || net.ParseIP(name).IsLoopback():
		return f.on(m.Host.ID, judge.Command("ss", "-ltnp", "sport", "=", ":"+port))
	}
	return f.on(m.Host.ID, judge.Command("timeout", "10", "openssl", "s_client", "-connect", address)+" </dev/null")
}

func (f fixes) restart(m *Member, service string) string {
	if service == "" || service == layout.ServiceClient {
		return f.playbook("renew", "--limit", m.Host.ID)
	}
	if layout.Vital(service) {
		return f.playbook("renew", "--limit", m.Host.ID, "-e", "pki_force=true", "-e", "pki_restart=always")
	}
	return f.on(m.Host.ID, restartCommand(m, service))
}

// inPod reports whether the service is a static pod. kubespray has etcd either way.
func (m *Member) inPod(service string) bool {
	return m.want.Manifest(service) != "" && service != layout.ServiceEtcdEvents && (service != layout.ServiceEtcd || m.want.Layout.EtcdInPod || m.Answer.EtcdPod)
}

func restartCommand(m *Member, service string) string {
	if s := m.want.Service(service); !m.inPod(service) {
		return cmp.Or(s.Command, "systemctl restart "+s.Unit)
	}
	// The kubelet starts a static pod's container again.
	return `crictl stop $(crictl ps -q --name "^` + service + `$")`
}
