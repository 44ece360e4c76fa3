package service

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/proc"
)

// A manifest may write a flag with underscores, and its value after an equals sign or as the next argument.
const (
	signingName = `--cluster[-_]signing[-_][a-z_-]*`
	// joinedFolder and splitFolder match what follows the flag's name, up to the last slash of its value.
	joinedFolder = `=["']?[^\s"]*/`
	splitFolder  = `(?:[\s,-]+|"[\s,-]+")[^\s"'=]*/`
	flagFolder   = `(?:` + joinedFolder + `|` + splitFolder + `)`
)

// signingFlag matches a flag that has the controller manager sign with the cluster's trust file.
var signingFlag = lazy.Regexp(`(` + signingName + `cert[-_]file` + flagFolder + `)ca\.crt`)

// keyFlag matches a flag that has it sign with the cluster's CA at all. Without a CA key, kubeadm leaves those empty.
var keyFlag = lazy.Regexp(`(` + signingName + `[-_]file)` + flagFolder + `ca(?:-signer)?\.(?:crt|key)`)

// prepare sees that the controller manager still starts when ca.crt holds two CAs: it gets a
// signing file of its own or, where the next CA's key stays off the nodes, signs no more.
func prepare(ctx context.Context, _ wire.PrepareRotation, m *machine) error {
	it := m.Want.Signer()
	flag, value, byHand := keyFlag(), "=", "leave its --cluster-signing-*-file flags empty"
	if it != nil && m.View.CAs[it.CA] != nil {
		flag, value, byHand = signingFlag(), filepath.Base(it.Path), "point its --cluster-signing-cert-file at "+it.Path
	} else if !m.Want.Host.Cluster.ExternalCA {
		return nil
	}
	manifest := m.Want.Manifest(layout.ServiceControllerManager)
	pod := listener.Read(manifest)
	needy := pod == nil && slices.ContainsFunc(proc.Running(layout.ServiceControllerManager, m.Want.FilesOf(layout.ServiceControllerManager)), func(p proc.Process) bool {
		return flag.MatchString(fmt.Sprint(p.Args))
	})
	if !needy && !flag.Match(pod) {
		return nil
	}
	if flag == signingFlag() && !disk.Exists(it.Path) {
		trust := filepath.Join(filepath.Dir(it.Path), "ca.crt")
		if err := disk.WriteFile(disk.File{Path: it.Path, Data: pki.EncodeCerts(m.View.CAs[it.CA].Signer()), Mode: it.Access.Mode, Owner: disk.Keep(trust)}); err != nil {
			return err
		}
		m.out.Changes = append(m.out.Changes, change.Change{Path: it.Path, Action: change.Create, Reason: change.Missing})
	}
	if needy {
		return fmt.Errorf("kube-controller-manager signs with ca.crt, and would not start while that holds two CAs; it is no static pod, "+
			"so %s yourself, restart it, and run again", byHand)
	}
	before := m.trace(ctx, layout.ServiceControllerManager)
	if err := m.rewriteFile(manifest, flag.ReplaceAll(pod, []byte("${1}"+value))); err != nil {
		return err
	}
	// The kubelet ends the old pod at once, but looks for the new one only ten seconds later, or when it starts.
	old := before.processes[layout.ServiceControllerManager]
	if len(old) > 0 && m.isPod(layout.ServiceControllerManager) && m.method(layout.ServiceKubelet).run != nil && within(ctx, grace, func() bool { return ended(old) }) {
		if err := m.restartKubelet(ctx); err != nil {
			return err
		}
	}
	// The next host's must not go before this one is back.
	return m.poll(ctx, podPatience, func(context.Context) error { return m.replaced(before) })
}

// storedPair is the link to the pair that a kubelet keeps for itself. While that has not
// expired, the kubelet prefers it to the one in its kubeconfig.
func (m *machine) storedPair() string {
	return filepath.Join(m.Want.KubeletDir(), layout.KubeletClientFile)
}

func (m *machine) kubeletConfig() (*layout.Item, kubeconfig.Config) {
	it := m.Want.Kubelet()
	if it == nil {
		return nil, kubeconfig.Config{}
	}
	config, _ := kubeconfig.Own(listener.Read(it.Path), plan.Owner(it)) // The survey reports a damaged one.
	return it, config
}

func (m *machine) kubeletObstacles() []string {
	it, config := m.kubeletConfig()
	if path := config.Cert.Path; filepath.Base(path) == filepath.Base(m.storedPair()) && path != m.storedPair() && slices.Contains(m.Expect.CAs, it.CA) {
		return []string{fmt.Sprintf("its kubelet keeps its certificate in %s; set pki_kubelet_dir to that folder", filepath.Dir(path))}
	}
	return nil
}

// staleKubelet notices a stored pair that is overdue or from a CA that no longer signs, once the kubeconfig has a better one.
func (m *machine) staleKubelet(service string) string {
	if service != layout.ServiceKubelet {
		return ""
	}
	it, config := m.kubeletConfig()
	if it == nil || m.View.CAs[it.CA] == nil {
		return ""
	}
	ca, stored := m.View.CAs[it.CA], listener.ReadCerts(m.storedPair())
	embedded, _ := pki.ParseCerts(config.Cert.Data)
	switch {
	case len(stored) == 0 || len(embedded) == 0 || !ca.Chain[:1].Issued(embedded[0]):
	case !ca.Chain[:1].Issued(stored[0]) && slices.Concat(ca.Also, ca.Retired).Issued(stored[0]):
		return m.storedPair() + " is from a CA that no longer signs"
	case plan.Overdue(stored[0], m.now()) && embedded[0].NotAfter.After(stored[0].NotAfter):
		return m.storedPair() + " is at its end, and the kubelet has not renewed it"
	case m.View.SignsAlone(m.Want, it.CA) && !embedded[0].Equal(stored[0]) && embedded[0].NotBefore.Add(pki.Backdate).After(stored[0].NotBefore):
		return m.storedPair() + " is older than the certificate in " + it.Path
	}
	return ""
}

// handOverKubelet makes the kubeconfig's new pair the stored one. If the cluster signs, it points
// the kubeconfig at that as kubeadm does, so that the kubelet goes on renewing it.
func (m *machine) handOverKubelet(services []string) error {
	if !slices.Contains(services, layout.ServiceKubelet) || m.staleKubelet(layout.ServiceKubelet) == "" {
		return nil
	}
	it, config := m.kubeletConfig()
	link := m.storedPair()
	var file string
	for at := m.now(); file == "" || disk.Exists(file); at = at.Add(time.Second) {
		file = filepath.Join(filepath.Dir(link), at.Format("kubelet-client-2006-01-02-15-04-05.pem"))
	}
	updated, err := kubeconfig.UpdateOwn(listener.Read(it.Path), plan.Owner(it), kubeconfig.Config{Cert: kubeconfig.Source{Path: link}, Key: kubeconfig.Source{Path: link}})
	if err == nil {
		err = disk.WriteFile(disk.File{Path: file, Data: slices.Concat(config.Cert.Data, config.Key.Data), Mode: 0o600, Owner: disk.Keep(link)})
	}
	if err == nil {
		err = disk.WriteFile(disk.File{Path: link, Link: file, NoFollow: true})
	}
	if err != nil {
		return fmt.Errorf("cannot give the kubelet its new certificate in %s: %w", link, err)
	}
	m.out.Changes = append(m.out.Changes, change.Change{Path: link, Action: change.Replace, Reason: change.Issuer})
	if m.View.SignsAlone(m.Want, it.CA) {
		return nil
	}
	return m.rewriteFile(it.Path, updated)
}
