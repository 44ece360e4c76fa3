package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/userconfig"
)

// userLifetime is short because Kubernetes checks no revocation list.
const userLifetime = 30 * pki.Day

// UserKubeconfig gives a person a kubeconfig on the controller. The key is made here,
// and the CA host sees a certificate request.
func UserKubeconfig(ctx context.Context, job *Job) (*Result, error) {
	run, err := Inspect(job)
	if err != nil {
		return nil, err
	}
	file, request, err := ReadUser(run.Cluster)
	if err != nil {
		return nil, err
	}
	if err := run.Recognize(ctx); err != nil {
		return nil, err
	}
	file.Check, file.Now = job.Check, clock.Now(ctx)
	outcome, err := file.Issue(request, func(m *wire.UserCert) (*wire.UserAnswer, error) { return AskCA(ctx, run, m) })
	if err != nil {
		return nil, err
	}
	result := &Result{Place: "controller", Changes: outcome.Changes, Warnings: outcome.Warnings}
	if outcome.Cert != nil {
		result.Report = []string{fmt.Sprintf("%s has the context %q, valid until %s.", outcome.Dest, outcome.Context, outcome.Cert.NotAfter.UTC().Format(time.RFC3339))}
	}
	return result, nil
}

// ReadUser returns the kubeconfig and the certificate that the variables pki_user… ask for.
func ReadUser(c *config.Cluster) (userconfig.File, wire.UserCert, error) {
	v := c.Vars()
	r := wire.UserCert{CA: c.Settings, Usual: userLifetime}
	r.User, r.Groups = v.String("pki_user"), config.Read(v, config.ParseGroups, "pki_user_groups")
	if stated := v.Duration("pki_user_valid_for"); stated != 0 {
		r.ValidFor = pki.FormatDuration(stated)
	}
	r.KeyType, r.Force = string(config.ReadText(v, c.KeyType, "pki_user_key_type")), new(v.Bool("pki_user_force"))
	f := userconfig.File{
		Server: cmp.Or(config.ReadText(v, config.ParseEndpoint, "pki_user_server"), c.Layout.APIEndpoint(c.Shared)),
		Dest:   v.String("pki_user_dest"), Merge: v.Bool("pki_user_merge"), Embed: true,
		Cluster: v.String("pki_user_cluster", "pki_cluster_name"), Context: v.String("pki_user_context"), Namespace: v.String("pki_user_namespace"),
	}
	usual := "~/.kube/config"
	if !f.Merge {
		usual = "~/.kube/" + url.PathEscape(r.User+"@"+cmp.Or(f.Cluster, "kubernetes")) + ".conf"
	}
	var err error
	switch {
	case v.Err != nil:
		err = v.Err
	case r.User == "":
		err = errors.New("pki_user is not set; name the person, as in: -e pki_user=jo")
	case !c.Layout.Kubernetes:
		err = fmt.Errorf("the layout %s has no Kubernetes CA; set pki_layout to the cluster's", c.Layout.Name)
	case f.Server == "":
		err = errors.New("the inventory has no control-plane host; set pki_api_endpoint")
	default:
		f.Dest, err = disk.ExpandHome(cmp.Or(f.Dest, usual))
	}
	return f, r, err
}
