package inspect

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A localFile is a file whose kind is told from its content.
type localFile struct {
	plan.File
	path string
	// understood is set if it is of a kind that an inspection is about, and secret if it holds a key in the clear.
	understood, secret bool
	// trusts holds, for each embedded user of a kubeconfig, the CAs of that user's clusters.
	trusts map[string]plan.Certs
}

var (
	kubeconfigMark = lazy.Regexp(`(?m)^\x{feff}?(clusters|contexts|users):|"(clusters|contexts|users)"\s*:\s*\[`)
	kubeadmConfigs = []string{"admin.conf", "super-admin.conf", "kubelet.conf", "controller-manager.conf", "scheduler.conf"}
	certEndings    = []string{".crt", ".cert", ".cer"}
)

func namedKubeconfig(path string) bool {
	return filepath.Ext(path) == ".kubeconfig" || slices.Contains(kubeadmConfigs, filepath.Base(path))
}

// expected reports whether a file's name promises that it can be read. Any other file in
// a folder is looked at too, but is no finding if it turns out to be something else.
func expected(path string) bool {
	return namedKubeconfig(path) || slices.Contains(append([]string{".pem", ".der", ".key"}, certEndings...), strings.ToLower(filepath.Ext(path)))
}

// file reads and judges a file, once.
func (in *inspection) file(path string, expected bool) *localFile {
	id := disk.Real(path)
	if f := in.files[id]; f != nil {
		return f
	}
	f := &localFile{path: path}
	data, info, err := disk.Read(path, kubeconfig.MaxSize)
	if err != nil {
		if expected {
			in.cannotRead(path, err, finding.Critical)
		}
		return f
	}
	in.files[id] = f
	in.readRevocations(path, data)
	if filepath.Base(path) == filepath.Base(layout.DynamicCert) {
		dynamic, err := layout.ParseDynamic(data)
		if f.Damaged(err); dynamic.PEM == nil {
			f.understood, expected = err != nil, false
		}
		data = dynamic.PEM
	}
	if namedKubeconfig(path) || kubeconfigMark().Match(data) {
		in.readKubeconfig(f, data, expected)
	} else if f.readPEM(data, expected); len(f.Certs) > 0 {
		in.addBundle(path, "", f.Certs)
	}
	if !f.understood {
		return f
	}
	in.order = append(in.order, f)
	if f.Damage != "" {
		in.Find(judge.Place{Path: path}, finding.Critical, change.Unreadable, AnyAudit, "%s", f.Damage)
	}
	if risk := judge.Exposure(info.Mode(), f.secret); risk != "" {
		in.Find(judge.Place{Path: path}, finding.Warning, change.Mode, judge.Chmod(path, f.secret), "%s", risk)
	}
	return f
}

func (in *inspection) addBundle(path, part string, certs plan.Certs) {
	s := judge.Sighting{Place: judge.Place{Path: path}, Part: part, Fix: cmp.Or(kubeadmRenew(path), AnyAudit), RenewCA: AnyAudit, NewCA: AnyAudit}
	if judge.SelfSignedKubelet(path, certs) {
		s.Kind, s.Fix = finding.Unverified, judge.DropKubeletPair(path)
	}
	in.bundles = append(in.bundles, judge.Bundle{Sighting: s, Certs: certs})
}

var kubeadmLeaf = lazy.Regexp(`^(.*)/(apiserver|apiserver-etcd-client|apiserver-kubelet-client|front-proxy-client|etcd/(?:server|peer|healthcheck-client))\.crt$`)

// kubeadmRenew returns the command that renews a file, if that is one of kubeadm's and its CA's key is at hand.
func kubeadmRenew(path string) string {
	path, _ = filepath.Abs(path) // Without a working folder it matches nothing.
	var name, dir string
	if m := kubeadmLeaf().FindStringSubmatch(path); m != nil {
		name, dir = strings.ReplaceAll(m[2], "/", "-"), m[1]
	} else if base := filepath.Base(path); path == "/etc/kubernetes/"+base && base != "kubelet.conf" && slices.Contains(kubeadmConfigs, base) {
		// kubeadm renews kubeconfigs in this folder only.
		name, dir = base, "/etc/kubernetes/pki"
	}
	if name == "" || !disk.Exists(dir+"/ca.key") || !disk.Exists(dir+"/front-proxy-ca.key") || strings.Contains(name, "etcd") && !disk.Exists(dir+"/etcd/ca.key") {
		return ""
	}
	return judge.Command("kubeadm", "certs", "renew", name, "--cert-dir", dir)
}

func (f *localFile) readPEM(data []byte, expected bool) {
	certs, certErr := pki.ParseCerts(data)
	key, keyErr := pki.ParseKey(data, "")
	if f.Certs = certs; keyErr == nil {
		f.KeyID, f.KeyType, f.secret = pki.KeyID(key.Public()), pki.TypeOf(key.Public()), true
	}
	locked := errors.Is(keyErr, pki.ErrPassphraseNeeded)
	if f.understood = f.understood || certErr == nil || keyErr == nil || locked; !expected && !f.understood {
		return
	}
	says := func(label string) bool { return bytes.Contains(data, []byte(label+"-----")) }
	other, _ := pem.Decode(data)
	_, publicErr := pki.ParsePublicKeys(data)
	switch {
	case certErr != nil && (says("BEGIN CERTIFICATE") || slices.Contains(certEndings, filepath.Ext(f.path))):
		f.Damaged(certErr)
	case keyErr != nil && !locked && says("PRIVATE KEY") && !says("OPENSSH PRIVATE KEY"):
		f.Damaged(keyErr)
	case f.understood || other != nil || publicErr == nil:
		// A whole block of another type is a request, a revocation list or a public key.
	case filepath.Ext(f.path) == ".key":
		f.Damaged(keyErr)
	default:
		f.Damaged(certErr)
	}
	f.understood = f.understood || f.Damage != ""
}

func (in *inspection) readKubeconfig(f *localFile, data []byte, expected bool) {
	contexts, err := kubeconfig.ParseAll(data)
	entries, entriesErr := kubeconfig.ParseEntries(data)
	// Other programs' files list users and clusters too.
	if !expected && len(contexts) == 0 && !bytes.Contains(data, []byte("certificate-authority")) && !bytes.Contains(data, []byte("client-certificate")) {
		return
	}
	if contexts, err = append(contexts, entries...), cmp.Or(err, entriesErr); err == nil && len(contexts) == 0 {
		err = errors.New("it holds no cluster, user or context")
	}
	f.understood, f.trusts = true, map[string]plan.Certs{}
	f.Damaged(err)
	parts := map[string]*plan.File{}
	// part reads a field once, however many contexts share it.
	part := func(name string, source kubeconfig.Source, read func(*plan.File, []byte)) *plan.File {
		if parts[name] == nil {
			parts[name] = in.source(f, name, source, read)
		}
		return parts[name]
	}
	readKey := func(f *plan.File, data []byte) { f.ReadKey(data) }
	for _, c := range contexts {
		user := "user " + c.User
		ca, cert := part("cluster "+c.Cluster, c.CA, (*plan.File).ReadCerts), part(user, c.Cert, (*plan.File).ReadCerts)
		in.checkPair(f.path, cert, part("key of "+user, c.Key, readKey), cmp.Or(c.Key.Path, "the entry of "+user))
		if len(cert.Certs) > 0 && len(c.Key.Data) == 0 && c.Key.Path == "" {
			f.Damaged(errors.New(user + " has a certificate but no key"))
		}
		f.trusts[user] = append(f.trusts[user], ca.Certs...)
		f.secret = f.secret || len(c.Key.Data) > 0
	}
}

// source reads what a kubeconfig embeds, or else the file that it names.
func (in *inspection) source(f *localFile, part string, s kubeconfig.Source, read func(*plan.File, []byte)) *plan.File {
	content := &plan.File{}
	if len(s.Data) > 0 {
		if read(content, s.Data); content.Damage != "" {
			f.Damaged(errors.New(part + ": " + content.Damage))
		}
		in.addBundle(f.path, part, content.Certs)
		return content
	}
	if s.Path == "" {
		return content
	}
	path := kubeconfig.Locate(f.path, s.Path)
	// The kubeconfig may be a copy from another machine, so this is not critical.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		in.Find(judge.Place{Path: f.path}, finding.Warning, change.Missing, judge.List(filepath.Dir(path)), "it names %s, which does not exist here", path)
		return content
	}
	return &in.file(path, true).File
}
