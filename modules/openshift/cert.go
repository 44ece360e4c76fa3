package openshift

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/hostkit"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Cert is openshift_cert.
var Cert = ansible.New("openshift_cert", ansible.Doc{
	Short:       "Issue a host's certificates from an OpenShift etcd CA",
	Description: `Runs on the CA host, for the roles C(etcd_server_certificates) and C(etcd_client_certificates). Judges what a host has. If anything is wrong, it makes the host's folder and tarball in C(generated_certs) right, and returns the files sealed so that only that host can read them.`,
	Examples:    example("etcd_server_certificates"),
}, issue)

type certOptions struct {
	CA          directory `json:"ca" required:"true" doc:"The CA directory."`
	Survey      survey    `json:"survey" required:"true" opaque:"true" doc:"From M(certwright.kube.openshift_survey)."`
	Subdir      string    `json:"subdir" required:"true" doc:"C(etcd_cert_subdir)."`
	Hostname    string    `json:"hostname" required:"true" doc:"C(etcd_hostname)."`
	IP          any       `json:"ip" doc:"C(etcd_ip)."`
	ExtraSANs   any       `json:"extra_sans" doc:"C(etcd_extra_sans)."`
	KeyType     string    `json:"key_type" doc:"C(etcd_cert_key_type)."`
	RenewBefore string    `json:"renew_before" doc:"C(etcd_cert_renew_before)."`
	Redeploy    bool      `json:"redeploy" doc:"C(etcd_certificates_redeploy)."`
	DropNames   bool      `json:"drop_names" doc:"C(pki_drop_names)."`
}

// A delivery is what a host must install. It holds no secret.
type delivery struct {
	// Reasons says why each file is replaced, by its name without the prefix.
	Reasons map[string]change.Reason `json:"reasons,omitempty"`
	// Sealed is a tarball for the host's sealing key. Check mode has none.
	Sealed []byte `json:"sealed,omitempty"`
}

type certResult struct {
	ansible.Result
	Delivery delivery `json:"delivery" opaque:"true" doc:"For M(certwright.kube.openshift_install)."`
}

func issue(c *ansible.Context, o *certOptions) (*certResult, error) {
	s, err := o.CA.open(c)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	books := o.CA.books()
	is, err := sign.New(s, c.Check, &books)
	if err != nil {
		return nil, err
	}
	r, err := o.serve(c, is)
	if err != nil {
		return nil, fmt.Errorf("host %s: %w", o.Survey.Host, err)
	}
	return r, nil
}

func (o *certOptions) serve(c *ansible.Context, is *sign.Issuer) (*certResult, error) {
	kit, err := o.kit(is)
	if err != nil {
		return nil, err
	}
	record, err := o.keepNames(c, is, kit)
	if err != nil {
		return nil, err
	}
	r := &certResult{}
	if r.Delivery.Reasons, err = o.judge(c, is, kit); err != nil {
		return nil, err
	}
	// People delete generated_certs to be rid of the keys, and a healthy host needs none of it.
	if len(r.Delivery.Reasons) == 0 && (disk.Exists(kit.Tarball()) || !disk.Exists(kit.Dir)) {
		return r, nil
	}
	outcome, err := kit.Prepare(is)
	if err != nil {
		return nil, err
	}
	r.Changes = outcome.Changes
	warn(c, outcome.Notices)
	if len(r.Delivery.Reasons) > 0 && !c.Check {
		tarball, err := hostkit.Pack(outcome.Members, c.Now, false)
		if err != nil {
			return nil, err
		}
		if r.Delivery.Sealed, err = bundle.Seal(o.Survey.SealingKey, o.Survey.Host, o.Survey.Dir, tarball); err != nil {
			return nil, err
		}
	}
	if record != nil {
		is.Files.Add(*record)
	}
	is.Files.Mkdir(o.CA.Generated, 0o700, nil)
	return r, hostkit.Commit(is, outcome)
}

func (o *certOptions) kit(is *sign.Issuer) (*hostkit.Kit, error) {
	if err := pki.CheckFileName(o.Subdir); err != nil {
		return nil, fmt.Errorf("etcd_cert_subdir: %w", err)
	}
	own, err := pki.ParseName(o.Hostname)
	if err != nil {
		return nil, fmt.Errorf("etcd_hostname: %w", err)
	}
	addresses, err := pki.ParseNames(o.IP)
	if err != nil {
		return nil, fmt.Errorf("etcd_ip: %w", err)
	}
	names, err := pki.ParseNames([]any{addresses, o.ExtraSANs})
	if err != nil {
		return nil, fmt.Errorf("etcd_extra_sans: %w", err)
	}
	template, err := sign.Terms{KeyType: o.KeyType, ValidFor: o.CA.ValidFor, RenewBefore: o.RenewBefore}.Cert(is.Layout)
	if err != nil {
		return nil, err
	}
	// The role always passes a lifetime, which is the user's only if it is not the default.
	template.ValidForStated = template.ValidFor != is.Layout.ValidFor
	ca, err := is.Authority(caName)
	if err != nil {
		return nil, err
	}
	// The oldest roles left the host's name out, and such a certificate works as it is.
	template.CommonName, template.Names, template.OptionalNames = strings.TrimSpace(o.Hostname), names, []string{own}

	kit := &hostkit.Kit{Host: template.CommonName, Dir: filepath.Join(o.CA.Generated, o.Subdir), Prefix: o.Survey.Prefix, Force: o.Redeploy, OpenShift: true}
	for _, profile := range o.Survey.Profiles {
		want := template
		want.Usage = pki.ClientAuth
		if profile != "client" {
			if want.Usage |= pki.ServerAuth; len(addresses) == 0 {
				return nil, errors.New("etcd_ip is empty; gather facts, or set it to the address that etcd listens on")
			}
		}
		// So does a server certificate from before 3.10, which had no client usage.
		if old := o.Survey.Files[profile+".crt"].Cert(); profile == "server" && old != nil && pki.UsageOf(old) == pki.ServerAuth {
			want.Adopted = pki.Serial(old)
		}
		kit.Leaves = append(kit.Leaves, hostkit.Leaf{Profile: profile, CA: ca, Want: &want})
	}
	if len(kit.Leaves) == 0 || slices.ContainsFunc(o.Survey.Profiles, func(p string) bool { return pki.CheckFileName(p) != nil }) {
		return nil, errors.New("the survey names no profiles, or a bad one")
	}
	return kit, kit.Validate(is)
}

// judge says which of the host's files are wrong, and why.
func (o *certOptions) judge(c *ansible.Context, is *sign.Issuer, kit *hostkit.Kit) (map[string]change.Reason, error) {
	reasons, files, ca := map[string]change.Reason{}, o.Survey.Files, kit.Leaves[0].CA
	switch trust := files[trustFile]; {
	case trust == nil:
		reasons[trustFile] = change.Missing
	case trust.Damage != "":
		reasons[trustFile] = change.Unreadable
	case ca == nil:
		reasons[trustFile] = change.Issuer
	case ca.Public.Current(trust.Certs):
	case len(ca.Public.Unknown(trust.Certs)) > 0 && !o.Redeploy:
		return nil, fmt.Errorf("%s trusts %s, but %s holds %s. Nothing is changed. Set etcd_ca_host to the host with the cluster's CA or, "+
			"to move this host to that CA, set etcd_certificates_redeploy", o.Survey.path(trustFile), trust.Certs, o.CA.Cert, ca.Public.Chain[:1])
	default:
		reasons[trustFile] = change.Content
	}
	for _, leaf := range kit.Leaves {
		name := leaf.Profile + ".crt"
		v := is.Judge(ca, leaf.Want, files[name], files[leaf.Profile+".key"], o.Redeploy)
		if v.Warning != "" {
			c.Warn("%s on %s %s", o.Survey.path(name), o.Survey.Host, v.Warning)
		}
		if v.Reason == "" {
			continue
		}
		for _, suffix := range leafSuffixes {
			reasons[leaf.Profile+suffix] = v.Reason
		}
	}
	return reasons, nil
}
