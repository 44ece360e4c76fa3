package openshift

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/modules/openshift/host"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/folder"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Cert plans for what a host has. If anything is wrong, it makes the host's folder in
// generated_certs right, and returns the files sealed so that only that host can read them.
var Cert = ansible.New("ca.openshift_cert", ansible.Doc{}, issue)

type certOptions struct {
	CA          directory     `json:"ca" required:"true"`
	Survey      host.Surveyed `json:"survey" required:"true" opaque:"true"`
	Subdir      string        `json:"subdir" required:"true"`
	Hostname    string        `json:"hostname" required:"true"`
	IP          any           `json:"ip"`
	ExtraSANs   any           `json:"extra_sans"`
	KeyType     string        `json:"key_type"`
	RenewBefore string        `json:"renew_before"`
	Redeploy    bool          `json:"redeploy"`
	DropNames   bool          `json:"drop_names"`
}

type certResult struct {
	ansible.Result
	Delivery host.Delivery `json:"delivery" opaque:"true"`
}

func issue(c *ansible.Context, o *certOptions) (*certResult, error) {
	s, err := o.CA.open(c)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	is, err := sign.New(s, c.Check, &o.CA.Paths)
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
	if err := o.keepNames(c, is, kit); err != nil {
		return nil, err
	}
	r := &certResult{}
	if r.Delivery.Changes, err = o.plan(c, is, kit); err != nil {
		return nil, err
	}
	// People delete generated_certs to be rid of the keys, and a healthy host needs none of it.
	if len(r.Delivery.Changes) == 0 && (disk.Exists(kit.Tarball()) || !disk.Exists(kit.Dir)) {
		return r, nil
	}
	outcome, err := kit.Prepare(is, c.Diff)
	if err != nil {
		return nil, err
	}
	r.Changes = outcome.Changes
	c.WarnAll(outcome.Notices)
	if len(r.Delivery.Changes) > 0 && !c.Check {
		tarball, err := bundle.PackPlain(outcome.Members, c.Now, false)
		if err != nil {
			return nil, err
		}
		if r.Delivery.Sealed, err = bundle.Seal(o.Survey.SealingKey, o.Survey.Host, o.Survey.Dir, tarball); err != nil {
			return nil, err
		}
	}
	is.Files.Mkdir(o.CA.Generated, 0o700, nil)
	return r, folder.Commit(is, outcome)
}

func (o *certOptions) kit(is *sign.Issuer) (*folder.Folder, error) {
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
	template, err := layout.Terms{KeyType: o.KeyType, ValidFor: o.CA.ValidFor, RenewBefore: o.RenewBefore}.Cert(is.Layout)
	if err != nil {
		return nil, err
	}
	// The role always passes a lifetime, which is the user's only if it is not the default.
	template.ValidForStated = template.ValidFor != is.Layout.ValidFor
	// The oldest roles left the host's name out, and such a certificate works as it is.
	template.CommonName, template.Names, template.OptionalNames = strings.TrimSpace(o.Hostname), names, []string{own}

	kit := &folder.Folder{Host: template.CommonName, Dir: filepath.Join(o.CA.Generated, o.Subdir), Prefix: o.Survey.Prefix, CAFile: o.Survey.Prefix + "ca.crt", Force: o.Redeploy, OpenShift: true}
	for _, it := range o.Survey.Want().Items[1:] {
		want, profile := template, it.ID
		want.Usage = pki.ClientAuth
		if profile != "client" {
			if want.Usage |= pki.ServerAuth; len(addresses) == 0 {
				return nil, errors.New("etcd_ip is empty; gather facts, or set it to the address that etcd listens on")
			}
		}
		// So does a server certificate from before 3.10, which had no client usage.
		if old := o.Survey.Have.Files[it.Path].Cert(); profile == "server" && old != nil && pki.UsageOf(old) == pki.ServerAuth {
			want.Adopted = pki.Serial(old)
		}
		if err := pki.CheckFileName(o.Survey.Prefix + profile); err != nil {
			return nil, fmt.Errorf("the survey: %w", err)
		}
		kit.Pairs = append(kit.Pairs, folder.Pair{Name: o.Survey.Prefix + profile, CA: caName, Trusts: caName, Want: &want})
	}
	if len(kit.Pairs) == 0 {
		return nil, errors.New("the survey names no profiles")
	}
	return kit, kit.Validate(is)
}

// plan returns the changes to the content of the host's files. The host itself sees to modes and owners.
func (o *certOptions) plan(c *ansible.Context, is *sign.Issuer, kit *folder.Folder) ([]change.Change, error) {
	want, have := o.Survey.Want(), o.Survey.Have
	want.Host.Overwrite = o.Redeploy
	for i, pair := range kit.Pairs {
		want.Items[1+i].Cert = pair.Want
	}
	view, err := is.ViewFor(want, have)
	if err != nil {
		return nil, err
	}
	p := plan.Make(plan.Input{Want: want, Have: have, View: view, Now: c.Now, Force: o.Redeploy, Diff: c.Diff})
	if len(p.Conflicts) > 0 {
		return nil, fmt.Errorf("%s. Nothing is changed. Set etcd_ca_host to the host with the cluster's CA or, "+
			"to move this host to that CA, set etcd_certificates_redeploy", p.Conflicts[0].Error())
	}
	if i := slices.IndexFunc(p.Obstacles, func(problem plan.Problem) bool { return problem.Reason == change.Unreadable }); i >= 0 {
		return nil, p.Obstacles[i]
	}
	for _, warning := range p.Warnings {
		c.Warn("%s: %s", o.Survey.Host, warning)
	}
	return slices.DeleteFunc(p.Changes(), func(c change.Change) bool { return !c.Writes() }), nil
}
