package rancher

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
)

// Discover returns what the program's own configuration changes about a host that the inventory describes.
func Discover(w *layout.Want) *layout.Rancher {
	c, found, program := Read(w), &layout.Rancher{}, w.Layout.Program
	root, dataDir := w.Host.Root, c.Get("data-dir")
	if dataDir.Value != "" {
		root = filepath.Join(c.place(strings.NewReplacer("${HOME}", "/root", "$HOME", "/root", "~", "/root").Replace(dataDir.Value)), "server")
	}
	switch moved := !install.SameFile(filepath.Dir(root), filepath.Dir(w.Host.Root)) || filepath.Base(root) != filepath.Base(w.Host.Root); {
	case moved && strings.HasSuffix(w.Host.Root, w.Layout.Root):
		found.Root = root
	case moved:
		found.Obstacle = fmt.Sprintf("pki_root is %s, but by data-dir in %s, %s looks in %s; correct pki_root, or leave it unset", w.Host.Root, dataDir.File, program, root)
		return found
	case dataDir.Value == "" && w.Host.Config == "":
		// Nothing ties the configuration to this root, which may be for another machine.
		found.OldAgentToken = disk.Exists(w.Abs("agent-token"))
		return found
	}
	found.Configured, found.OldAgentToken = true, disk.Exists(filepath.Join(root, "agent-token"))
	found.Joins = c.Get("server").Value != "" && !c.Is("cluster-init")
	if w.Host.Is(layout.ControlPlane) {
		c.describeServer(found, root)
	}
	if c.Err != nil {
		found.Obstacle = c.Err.Error()
	}
	return found
}

func (c *Config) describeServer(found *layout.Rancher, root string) {
	w := c.want
	found.NoEtcd, found.NoAPI = c.Is("disable-etcd"), c.Is("disable-apiserver")
	if port, _ := strconv.ParseUint(c.Get("https-listen-port").Value, 10, 16); w.Layout.JoinPort == 0 {
		found.Port = int(port)
	}
	first, _, _ := strings.Cut(c.Get("service-cidr").Value, ",")
	if network, err := netip.ParsePrefix(strings.TrimSpace(first)); err == nil {
		found.Loopback = map[bool]string{false: "127.0.0.1", true: "::1"}[network.Addr().Is6()]
	}
	dropIn := w.Abs(layout.DropIn)
	found.TokenIn, found.AgentTokenIn = c.Token("token", dropIn).File, c.Token("agent-token", dropIn).File
	for _, file := range []*string{&found.TokenIn, &found.AgentTokenIn} {
		if filepath.Dir(*file) == root {
			*file = "" // The manual has a release that reads no drop-in pointed at the layout's files.
		}
	}

	// The password of a server that has started opens its datastore, and no other does.
	stored, _ := secret.ReadPasswords(c.read(filepath.Join(root, "cred/passwd"))) // The survey reports a damaged file.
	token := c.Token("token", "")
	if given, err := secret.ParseToken(token.Value); err == nil && given != "" && cmp.Or(stored.Server, given) != given && disk.Exists(filepath.Join(root, "db")) {
		found.Obstacle = fmt.Sprintf("the token in %s is not the one in %s/cred/passwd, so %s may not start again; "+
			"make them agree or, if you are replacing the token, finish that by restarting the server", token.File, root, w.Layout.Program)
		if c.Get("token-file").File == dropIn && filepath.Dir(token.File) != root {
			found.Obstacle = fmt.Sprintf("%s points %s at the token of another PKI, with which it will not start again; delete that file", dropIn, w.Layout.Program)
		}
	}

	// RKE2's API server has the public port to itself, and serves the layout's certificate.
	dynamic, _ := layout.ParseDynamic(c.read(filepath.Join(root, layout.DynamicCert))) // The audit reports a damaged file.
	if certs, _ := pki.ParseCerts(dynamic.PEM); len(certs) > 0 && !dynamic.Static && w.Layout.JoinPort == 0 {
		found.Unserved = slices.DeleteFunc(w.Host.PublicNames(), func(name string) bool {
			return certs[0].VerifyHostname(name) == nil || slices.Contains(certs[0].DNSNames, name)
		})
	}
}
