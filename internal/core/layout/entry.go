package layout

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
)

// An Entry is a certificate that a user asks for in pki_certificates.
type Entry struct {
	// Name is unique on its host, and the default CommonName.
	Name string
	// CA is what Signers takes.
	CA            string
	Usage         pki.Usage
	CommonName    string
	Groups, Names []string
	// Privileged is the user's word that it may have what CheckPrivilege guards.
	Privileged bool

	// Cert and Key are the pair's paths, and CAFile that of what verifies the other side.
	// A Kubeconfig names those three if they are given, and otherwise embeds them.
	Cert, Key, CAFile, Kubeconfig string
	Owner, Group                  string
	// Mode is that of the file with the key. It and the following are zero for their defaults.
	Mode                  fs.FileMode
	KeyType               pki.KeyType
	ValidFor, RenewBefore time.Duration
	// Reload is the shell line that has its program read new files.
	Reload string
}

// ParseUsage reads an entry's usage.
func ParseUsage(text string) (pki.Usage, error) {
	if usage := map[string]pki.Usage{"client": pki.ClientAuth, "server": pki.ServerAuth, "both": bothUsages}[strings.ToLower(text)]; usage != 0 {
		return usage, nil
	}
	return 0, fmt.Errorf("%q is not a usage; give client, server or both", text)
}

// The names that mean the right CA in every layout.
const (
	etcdCA       = "etcd"
	kubernetesCA = "kubernetes"
	frontProxyCA = "front-proxy"
)

// CANames returns what Signers takes: the purposes that the layout has a CA for, and then the CAs' own names.
func (l *Layout) CANames() (names []string) {
	if l.Signs.EtcdServer != "" {
		names = append(names, etcdCA)
	}
	if l.Kubernetes {
		names = append(names, kubernetesCA, frontProxyCA)
	}
	for _, ca := range l.CAs {
		names = append(names, ca.Name)
	}
	return names
}

// Signers returns the CA that signs a certificate for this usage, and the one that verifies the other side.
func (l *Layout) Signers(ca string, usage pki.Usage) (signer, trusted string, err error) {
	s := l.Signs
	switch {
	case !slices.Contains(l.CANames(), ca):
		return "", "", fmt.Errorf("there is no CA %q in the layout %s; give one of [%s], or declare it in pki_cas", ca, l.Name, strings.Join(l.CANames(), ", "))
	case l.CA(ca) != nil:
		signer = ca
	case ca == etcdCA:
		signer = s.EtcdServer
	case ca == frontProxyCA:
		signer = s.FrontProxy
	case usage == bothUsages && s.APIClient != s.APIServer:
		return "", "", fmt.Errorf("%s has one CA for clients and another for servers, so no certificate can be both; ask for one of each usage", l.Name)
	case usage == pki.ClientAuth:
		signer = s.APIClient
	default:
		signer = s.APIServer
	}
	switch signer {
	case s.APIClient:
		return signer, s.APIServer, nil
	case s.APIServer:
		return signer, s.APIClient, nil
	}
	return signer, signer, nil
}

// components have rights by these names, although they lack the prefix "system:".
var components = []string{
	"kube-apiserver", "kube-apiserver-kubelet-client", "kube-apiserver-etcd-client", "front-proxy-client", "kubernetes-admin", "kubernetes-super-admin",
	"k3s-cloud-controller-manager", "rke2-cloud-controller-manager",
}

// IsComponent reports whether a user's name is that of a node or of a part of Kubernetes.
func IsComponent(name string) bool {
	return strings.HasPrefix(name, "system:") || slices.Contains(components, name)
}

// CheckPrivilege refuses a certificate that would let its holder act as an administrator or as a
// part of Kubernetes. apiNames are those of the cluster's API servers, as far as the caller knows them.
func (l *Layout) CheckPrivilege(signer string, p pki.Profile, apiNames []string) error {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf(format+"; set privileged: true if that is meant", args...)
	}
	for _, group := range p.Groups {
		if group == Masters || group == admins {
			return refuse("the group %s makes it an administrator of the cluster", group)
		}
		// The two exceptions may read metrics, and what any user may.
		if strings.HasPrefix(group, "system:") && group != "system:monitoring" && group != "system:authenticated" {
			return refuse("the group %s gives it the rights of a part of Kubernetes", group)
		}
	}
	if IsComponent(p.CommonName) {
		return refuse("the name %s is that of a node or of a part of Kubernetes", p.CommonName)
	}
	if signer == l.Signs.FrontProxy && p.Usage&pki.ClientAuth != 0 {
		return refuse("a client of the front proxy's CA can act as any user")
	}
	if p.Usage&pki.ServerAuth == 0 {
		return nil
	}
	guarded := (&Host{Cluster: l.WithDefaults(Cluster{})}).apiNames()
	if signer == l.Signs.APIServer {
		guarded = append(guarded, apiNames...)
	} else {
		guarded = slices.DeleteFunc(guarded, func(name string) bool { return !strings.HasPrefix(name, "kubernetes") })
	}
	patterns := x509.Certificate{DNSNames: p.Names}
	for _, name := range slices.Concat(guarded, p.Names) {
		ofAPI := slices.Contains(guarded, name) || strings.HasPrefix(name, "kubernetes.default.svc.")
		if ofAPI && (slices.Contains(p.Names, name) || patterns.VerifyHostname(name) == nil) {
			return refuse("with the name %s it could pass for the API server", name)
		}
	}
	return nil
}

// apiNames are all by which a client may reach one of the cluster's API servers.
func (l *Layout) apiNames(c Cluster) []string {
	if !l.Kubernetes {
		return nil
	}
	h := Host{Cluster: l.WithDefaults(c)}
	names := append(h.apiNames(), h.endpointHost())
	for _, peer := range c.ControlPlanes {
		names = append(names, peer.Names...)
	}
	return names
}

// APIEndpoint is where a client reaches the API. It is the cluster's endpoint, unless that is only for joining.
func (l *Layout) APIEndpoint(c Cluster) string {
	if u, err := url.Parse(c.Endpoint); err == nil && u.Port() == strconv.Itoa(l.JoinPort) {
		return URL(u.Hostname(), cmp.Or(c.APIPort, 6443))
	}
	return c.Endpoint
}

// Rows returns an entry as a table, like a layout's own.
func (l *Layout) Rows(e Entry, c Cluster) (t Table, err error) {
	signer, trusted, err := l.Signers(e.CA, e.Usage)
	if err != nil {
		return t, err
	}
	cert := &Cert{
		Profile: pki.Profile{CommonName: cmp.Or(e.CommonName, e.Name), ExactName: true, Groups: e.Groups, Names: e.Names, Usage: e.Usage, ValidFor: e.ValidFor},
		KeyType: e.KeyType, ValidForStated: e.ValidFor != 0, RenewBefore: e.RenewBefore,
	}
	if e.Usage&pki.ServerAuth != 0 && len(e.Names) == 0 {
		return t, errors.New("a server needs names, since clients ignore the common name; give sans")
	}
	if !e.Privileged {
		err = l.CheckPrivilege(signer, cert.Profile, l.apiNames(c))
	}
	if err = cmp.Or(err, l.checkFiles(e, signer, c)); err != nil {
		return t, err
	}
	var restart []string
	if e.Reload != "" {
		restart = []string{reloadPrefix + e.Name}
		t.Services = []Service{{Name: restart[0], Command: e.Reload}}
	}
	open := Access{Mode: public.Mode, Owner: e.Owner + ":" + e.Group, Stated: e.Owner+e.Group != ""}
	closed := open
	closed.Mode = cmp.Or(e.Mode, private.Mode)
	add := func(file string, it Item) {
		// The ID is stored, so it must not follow the path.
		it.ID, it.Declared, it.For, it.Restart = path.Join("declared", e.Name, file), e.Name, everyone, restart
		t.Items = append(t.Items, it)
		for _, file := range it.Paths() {
			if dir := path.Dir(file); !slices.ContainsFunc(t.Folders, func(f Folder) bool { return f.Path == dir }) {
				t.Folders = append(t.Folders, Folder{Path: dir, Access: Access{Mode: 0o755, Stated: true}})
			}
		}
	}
	if e.CAFile != "" {
		add("ca.crt", Item{Kind: Trust, CA: trusted, Path: e.CAFile, Access: open})
		// Kubernetes' own CAs have no list that anything reads.
		if e.Usage&pki.ServerAuth != 0 && (trusted == l.Signs.EtcdServer || l.IsDeclared(trusted)) {
			add("ca.crl", crl(t.Items[0]))
		}
	}
	if e.Cert != "" {
		add("tls.crt", Item{Kind: Leaf, CA: signer, Path: e.Cert, KeyPath: e.Key, Cert: cert, Access: open, KeyAccess: closed})
	}
	if e.Kubeconfig != "" {
		it := Item{Kind: Kubeconfig, Path: e.Kubeconfig, Access: closed, Client: &Client{
			Server: l.APIEndpoint(c), AtEndpoint: true, Trusts: trusted, Cluster: "kubernetes", User: cert.CommonName, Context: cert.CommonName + "@kubernetes",
		}}
		if e.Cert == "" {
			it.CA, it.Cert = signer, cert
		} else {
			it.Client.CAPath, it.Client.CertPath, it.Client.KeyPath = e.CAFile, e.Cert, e.Key
		}
		add("kubeconfig", it)
	}
	return t, nil
}

const reloadPrefix = "reload:"

// IsReload reports whether a service stands for an entry's reload.
func IsReload(service string) bool { return strings.HasPrefix(service, reloadPrefix) }

// NameServices lists services for a message.
func NameServices(services []string) string {
	return strings.ReplaceAll(strings.Join(services, ", "), reloadPrefix, "the service of the entry ")
}

func (l *Layout) checkFiles(e Entry, signer string, c Cluster) error {
	switch {
	case e.Cert+e.Key+e.Kubeconfig == "":
		return errors.New("it names no file; give cert and key, or kubeconfig")
	case (e.Cert == "") != (e.Key == ""):
		return errors.New("it has only one of cert and key; give both")
	case e.Kubeconfig == "":
		return nil
	case !l.Kubernetes || signer != l.Signs.APIClient || e.Usage&pki.ClientAuth == 0:
		return errors.New("a kubeconfig is for a client of Kubernetes; give it ca: kubernetes and usage: client")
	case e.Cert != "" && e.CAFile == "":
		return errors.New("beside cert and key, a kubeconfig only names the files, so it needs ca_file too; give that, or only kubeconfig")
	case c.Endpoint == "":
		return errors.New("a kubeconfig needs the API's address, and the inventory has no control-plane host; set pki_api_endpoint")
	}
	return nil
}
