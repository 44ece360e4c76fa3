package etcdcert

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/folder"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// kits checks every host's options, so that one bad entry stops a batch before any write.
func (o *options) kits(is *sign.Issuer) ([]*folder.Folder, error) {
	hosts, parent := []host{o.host}, is.Abs("hosts")
	if o.Hosts != nil {
		hosts, parent = o.Hosts, cmp.Or(o.Dest, parent)
	}
	kits := make([]*folder.Folder, len(hosts))
	names, paths, own := map[string]bool{}, map[string]string{}, disk.Real(is.Abs("hosts"))
	for i, h := range hosts {
		if h.Name == "" {
			return nil, fmt.Errorf("option hosts[%d].name is required", i)
		}
		kit, err := h.or(o.host).kit(is, parent)
		if err != nil {
			return nil, forHost(h.Name, err)
		}
		if names[kit.Host] {
			return nil, forHost(h.Name, errors.New("it is in hosts twice; list it once, with all of its profiles"))
		}
		dir := disk.Real(kit.Dir)
		kit.Private = filepath.Dir(dir) == own
		for _, path := range []string{dir, disk.Real(kit.Tarball())} {
			if other, taken := paths[path]; taken {
				return nil, forHost(h.Name, fmt.Errorf("%s is also used for %q; give each host a dest of its own", path, other))
			}
			paths[path] = kit.Host
		}
		kits[i], names[kit.Host] = kit, true
	}
	return kits, nil
}

func (h host) or(defaults host) host {
	if h.SANs == nil {
		h.SANs = defaults.SANs
	}
	if h.Profiles == nil {
		h.Profiles = defaults.Profiles
	}
	if h.Profiles == nil {
		h.Profiles = []string{"server", "peer"}
	}
	h.Prefix, h.Terms = cmp.Or(h.Prefix, defaults.Prefix, new(string)), h.Or(defaults.Terms)
	return h
}

func (h host) kit(is *sign.Issuer, parent string) (*folder.Folder, error) {
	name := strings.Trim(h.Name, " ")
	if err := pki.CheckFileName(name); err != nil {
		return nil, err
	}
	if len(h.Profiles) == 0 {
		return nil, errors.New("profiles is empty; list some of server, peer and client")
	}
	// A name such as "backup job" is a fine common name, and simply no host name.
	var own any
	if canonical, err := pki.ParseName(name); err == nil {
		own = canonical
	}
	names, err := pki.ParseNames([]any{own, h.SANs})
	if err != nil {
		return nil, fmt.Errorf("sans: %w", err)
	}
	template, err := h.Cert(is.Layout)
	if err != nil {
		return nil, err
	}

	if err := pki.CheckFileName(*h.Prefix + "ca.crt"); err != nil {
		return nil, fmt.Errorf("the prefix: %w", err)
	}
	kit := &folder.Folder{Host: name, CAFile: *h.Prefix + "ca.crt", Force: h.Forced()}
	if kit.Dir, err = filepath.Abs(cmp.Or(h.Dest, filepath.Join(parent, name))); err != nil {
		return nil, err
	}
	for _, profile := range slices.Compact(slices.Sorted(slices.Values(h.Profiles))) {
		want := template
		want.CommonName, want.Usage = name, pki.ClientAuth
		if profile != "client" {
			want.Names, want.Usage = names, pki.ServerAuth|pki.ClientAuth
			if len(names) == 0 {
				return nil, errors.New("no client would accept its certificate, since that is not a host name and sans is empty; give sans, or only the profile client")
			}
		}
		ca := is.EtcdCA(profile)
		kit.Pairs = append(kit.Pairs, folder.Pair{Name: *h.Prefix + profile, CA: ca, Trusts: ca, Want: &want})
	}
	return kit, kit.Validate(is)
}
