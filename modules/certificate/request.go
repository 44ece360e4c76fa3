package certificate

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/folder"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A Host is the options for one host that etcd_cert has too.
type Host struct {
	Name     string   `json:"name" doc:"The host. It names the host's folder, and is the common name unless another is given. If it is a host name or an address, a server's certificate is valid for it."`
	SANs     any      `json:"sans" doc:"Further host names and addresses of a server's certificate: a list, or a string with commas."`
	Profiles []string `json:"profiles" choices:"server,peer,client" doc:"The certificates of etcd to keep, each as C(<profile>.crt) and C(.key). C(server) and C(peer) have both server and client usage. Unless a usage is given, the default is those two."`
	Prefix   *string  `json:"prefix" doc:"Starts the name of every file."`
	Dest     string   `json:"dest" path:"true" doc:"The host's folder on the CA host. Unset, C(<ca_path>/hosts/<name>)."`
	layout.Terms
}

// A Request is all options for one host.
type Request struct {
	Host
	CA         string   `json:"ca" doc:"The CA that signs: C(etcd), C(kubernetes), C(front-proxy), or any name that M(certwright.kube.cluster_ca) returns in C(cas). With I(usage) it is required, unless the directory has only one CA."`
	Usage      string   `json:"usage" choices:"client,server,both" doc:"What the certificate may be used for. It gets exactly this. Unset, the certificates are etcd's, as I(profiles) says."`
	CommonName string   `json:"common_name" doc:"The common name, which for Kubernetes is the user's name. Unset, I(name)."`
	Groups     []string `json:"groups" doc:"The subject's organizations, which for Kubernetes are the user's groups."`
	Privileged *bool    `json:"privileged" doc:"Allows a certificate with one of these: an administrator's group (C(system:masters), C(kubeadm:cluster-admins)); the name or the group of a node or of a component, such as C(system:node:a) or C(kube-apiserver); client usage from the CA C(front-proxy); or a name of the API server, such as C(kubernetes.default.svc)."`
	CSR        string   `json:"csr" doc:"A certificate request as PEM text, such as M(certwright.kube.certificate_request) returns. Only its key is used: the subject and the names come from this task. The folder and the tarball then hold no key, and a renewal certifies the same key again."`
	File       string   `json:"file" doc:"The name of the pair, without C(.crt) and C(.key). It may be in a subfolder, as in C(etcd/server). Unset, C(client), C(server) or, for the usage C(both), C(peer)."`
	CAFile     string   `json:"ca_file" doc:"The name of the file with the CA that verifies the other side. It ends in C(.crt), and may be in a subfolder. Unset, C(ca.crt). Certificates from different CAs need different ones."`
}

// folders checks every host's options, so that one bad entry stops a batch before any write.
func (call Call) folders(is *sign.Issuer, one Request, batch []Request) ([]*folder.Folder, error) {
	rights, err := call.Rights()
	if err != nil {
		return nil, err
	}
	requests, parent := []Request{one}, is.Abs("hosts")
	if batch != nil {
		requests, parent = batch, cmp.Or(one.Dest, parent)
	}
	var trusted []string
	folders := make([]*folder.Folder, len(requests))
	names, paths, links := map[string]bool{}, map[string]string{}, disk.Resolver{}
	for i, r := range requests {
		if r.Name == "" {
			return nil, fmt.Errorf("option hosts[%d].name is required", i)
		}
		f, err := call.folder(is, r.or(one), parent)
		if err != nil {
			return nil, forHost(r.Name, err)
		}
		if names[f.Host] {
			return nil, forHost(r.Name, errors.New("it is in hosts twice; list it once, with all of its profiles"))
		}
		dir := links.Real(f.Dir)
		f.Private, f.Rights = filepath.Dir(dir) == links.Real(is.Abs("hosts")), rights
		for _, path := range []string{dir, links.Real(f.Tarball())} {
			if other, taken := paths[path]; taken {
				return nil, forHost(r.Name, fmt.Errorf("%s is also used for %q; give each host a dest of its own", path, other))
			}
			paths[path] = f.Host
		}
		folders[i], names[f.Host] = f, true
		for _, pair := range f.Pairs {
			if pair.Want != nil && !slices.Contains(trusted, pair.Trusts) {
				trusted = append(trusted, pair.Trusts)
			}
		}
	}
	for _, name := range trusted {
		if err := is.RenewCRL(name, call.CRL); err != nil {
			return nil, err
		}
	}
	return folders, nil
}

func (r Request) or(d Request) Request {
	if r.SANs == nil {
		r.SANs = d.SANs
	}
	if r.Profiles == nil {
		r.Profiles = d.Profiles
	}
	if r.Groups == nil {
		r.Groups = d.Groups
	}
	r.Name, r.Prefix, r.Terms = strings.Trim(r.Name, " "), cmp.Or(r.Prefix, d.Prefix, new(string)), r.Or(d.Terms)
	r.CA, r.Usage, r.CommonName, r.Privileged = cmp.Or(r.CA, d.CA), cmp.Or(r.Usage, d.Usage), cmp.Or(r.CommonName, d.CommonName), cmp.Or(r.Privileged, d.Privileged, new(bool))
	r.CSR, r.File, r.CAFile = cmp.Or(r.CSR, d.CSR), cmp.Or(r.File, d.File), cmp.Or(r.CAFile, d.CAFile, "ca.crt")
	return r
}

func (call Call) folder(is *sign.Issuer, r Request, parent string) (f *folder.Folder, err error) {
	if err := cmp.Or(pki.CheckFileName(r.Name), r.checkFiles()); err != nil {
		return nil, err
	}
	f = &folder.Folder{Host: r.Name, Prefix: *r.Prefix, CAFile: *r.Prefix + r.CAFile, Force: r.Forced()}
	if f.Dir, err = filepath.Abs(cmp.Or(r.Dest, filepath.Join(parent, r.Name))); err != nil {
		return nil, err
	}
	profiles, err := r.profiles(call.State == "present")
	if err != nil {
		return nil, err
	}
	for _, profile := range profiles {
		pair := folder.Pair{Name: f.Prefix + cmp.Or(r.File, profile)}
		if pair.Name+".crt" == f.CAFile {
			return nil, fmt.Errorf("the certificate and its CA would both be %s; choose another file or ca_file", f.CAFile)
		}
		if call.State == "present" {
			err = r.describe(is, profile, &pair)
		}
		if err != nil {
			return nil, err
		}
		f.Pairs = append(f.Pairs, pair)
	}
	return f, f.Validate(is)
}

func (r Request) checkFiles() error {
	if err := pki.CheckFileName(*r.Prefix + "ca.crt"); err != nil {
		return fmt.Errorf("the prefix: %w", err)
	}
	for _, option := range []struct{ name, path string }{{"file", cmp.Or(r.File, "any")}, {"ca_file", r.CAFile}} {
		for part := range strings.SplitSeq(option.path, "/") {
			if err := pki.CheckFileName(part); err != nil {
				return fmt.Errorf("%s: %w", option.name, err)
			}
		}
	}
	switch {
	case slices.Contains([]string{".crt", ".key", ".pem"}, filepath.Ext(r.File)):
		return fmt.Errorf("file names both the certificate and the key; leave out %s", filepath.Ext(r.File))
	case filepath.Ext(r.CAFile) != ".crt":
		return fmt.Errorf("ca_file %q must end in .crt", r.CAFile)
	}
	return nil
}

// profiles returns the usual names of the pairs. To revoke, none means all.
func (r Request) profiles(issuing bool) ([]string, error) {
	profiles := slices.Compact(slices.Sorted(slices.Values(r.Profiles)))
	switch {
	case r.Profiles != nil:
	case r.Usage != "":
		profiles = []string{strings.Replace(r.Usage, "both", "peer", 1)}
	case !issuing && r.File != "":
		profiles = []string{r.File}
	case r.File+r.CommonName+r.CSR != "" || len(r.Groups) > 0 || r.CA != "" && (r.CA != "etcd" || !issuing):
		return nil, errors.New("usage is not set; give client, server or both")
	case issuing:
		profiles = []string{"peer", "server"}
	case *r.Prefix != "":
		profiles = []string{"client", "peer", "server"}
	default:
		return nil, nil
	}
	switch {
	case len(profiles) == 0:
		return nil, errors.New("profiles is empty; list some of server, peer and client")
	case len(profiles) > 1 && r.File+r.CSR != "":
		return nil, errors.New("file and csr are for one certificate, and profiles lists several; give each a task of its own")
	}
	return profiles, nil
}

// describe fills in what a pair's certificate says, and who signs it.
func (r Request) describe(is *sign.Issuer, profile string, pair *folder.Pair) error {
	want, err := r.Cert(is.Layout)
	if err != nil {
		return err
	}
	pair.Want, want.CommonName, want.Usage = &want, r.Name, pki.ServerAuth|pki.ClientAuth
	if profile == "client" {
		want.Usage = pki.ClientAuth
	}
	if r.Usage != "" {
		want.Usage, _ = layout.ParseUsage(r.Usage) // It is one of the choices.
	}
	if r.CommonName != "" || len(r.Groups) > 0 || r.Usage == "client" {
		if err := want.SetSubject(cmp.Or(r.CommonName, r.Name), r.Groups); err != nil {
			return err
		}
	}
	if want.Names, err = r.names(want.Usage); err != nil {
		return err
	}
	if pair.CA, pair.Trusts, err = r.signers(is, profile, want.Usage); err != nil {
		return err
	}
	if !*r.Privileged {
		if err := is.Layout.CheckPrivilege(pair.CA, want.Profile, nil); err != nil {
			return err
		}
	}
	if pair.CA == is.Layout.Signs.APIClient && want.Usage&pki.ClientAuth != 0 {
		warnings, err := is.CapUser(&want, 0)
		if is.Warnings = append(is.Warnings, warnings...); err != nil {
			return err
		}
	}
	if r.CSR == "" {
		return nil
	}
	csr, err := pki.ParseCSR([]byte(r.CSR))
	if err != nil {
		return fmt.Errorf("cannot use csr: %w; give the request's text, not its path", err)
	}
	if have := pki.TypeOf(csr.PublicKey); want.KeyType != "" && want.KeyType != have {
		return fmt.Errorf("key_type is %s, and the key in csr is %s; give key_type to certificate_request, which makes the key", want.KeyType, have)
	}
	pair.Requested = csr.PublicKey
	return is.Layout.CheckKeyType(pki.TypeOf(csr.PublicKey))
}

func (r Request) names(usage pki.Usage) ([]string, error) {
	// A name such as "backup job" is a fine common name, and simply no host name.
	var own any
	if canonical, err := pki.ParseName(r.Name); err == nil && usage&pki.ServerAuth != 0 {
		own = canonical
	}
	names, err := pki.ParseNames([]any{own, r.SANs})
	switch {
	case err != nil:
		return nil, fmt.Errorf("sans: %w", err)
	case usage&pki.ServerAuth != 0 && len(names) == 0:
		return nil, errors.New("no client would accept its certificate, since that is not a host name and sans is empty; give sans, or ask only for a client's certificate")
	case usage&pki.ServerAuth == 0 && r.Usage == "":
		// The profile client shares its task, and so its sans, with the other two.
		return nil, nil
	}
	return names, nil
}

// signers returns the CA that signs, and the one that verifies the other side.
func (r Request) signers(is *sign.Issuer, profile string, usage pki.Usage) (signer, trusted string, err error) {
	l := is.Layout
	switch {
	case r.CA == "" && len(l.CAs) == 1:
		return l.CAs[0].Name, l.CAs[0].Name, nil
	case r.Usage == "" && (r.CA == "" || r.CA == "etcd"), r.CA == "etcd" && slices.Contains(r.Profiles, "peer"):
		if signer = l.Signs.EtcdServer; profile == "peer" {
			signer = l.Signs.EtcdPeer
		}
		if signer != "" {
			return signer, signer, nil
		}
	case r.CA == "kubernetes" && !l.Kubernetes && len(l.CAs) == 1 && l.CA(r.CA) == nil:
		// Of a folder that another tool made, only the CA's name tells what it is for.
		return l.CAs[0].Name, l.CAs[0].Name, is.ForKubernetes(l.CAs[0].Name)
	}
	if r.CA == "" {
		return "", "", fmt.Errorf("ca is not set, and %s has several; give one of %s", is.Path, strings.Join(l.CANames(), ", "))
	}
	if is.Check && !slices.Contains(l.CANames(), r.CA) && !is.Has(cadir.StateFile) && !is.Has(l.CAs[0].Cert) {
		// An earlier task of the play may be about to make the directory, with any layout.
		return l.CAs[0].Name, l.CAs[0].Name, nil
	}
	return l.Signers(r.CA, usage)
}
