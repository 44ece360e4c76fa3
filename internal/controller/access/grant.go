package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/userconfig"
)

// usualLifetime is a working day.
const usualLifetime = 8 * time.Hour

// A request is a grant as the variables ask for it.
type request struct {
	file userconfig.File
	cert wire.UserCert
	// role has no name if none is to be bound.
	role wire.Role
}

var (
	namespaceName = lazy.Regexp(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	// Kubernetes takes any name for a role that can be part of a path.
	badRoleName = lazy.Regexp(`^\.\.?$|[/%?#\s]`)
)

func readRequest(cluster *config.Cluster) (r request, err error) {
	if r.file, r.cert, err = site.ReadUser(cluster); err != nil {
		return r, err
	}
	v := cluster.Vars()
	role, clusterRole := v.String("pki_user_role"), v.String("pki_user_cluster_role")
	r.cert.Usual, r.role = usualLifetime, wire.Role{Kind: "ClusterRole", Name: cmp.Or(role, clusterRole), Namespace: r.file.Namespace}
	if role != "" {
		r.role.Kind = "Role"
	}
	r.file.CSR = config.ReadText(v, disk.ExpandHome, "pki_user_csr")
	switch {
	case v.Err != nil:
		err = v.Err
	case layout.IsComponent(strings.ToLower(strings.TrimSpace(r.cert.User))):
		err = fmt.Errorf("%q is one of Kubernetes' own names, whose rights no revoke could take back; give the person's name", r.cert.User)
	case len(r.cert.Groups) > 0:
		err = errors.New("a grant has no group but its own, since revoke could not take another's rights back; leave pki_user_groups out, or use the playbook user_kubeconfig")
	case role != "" && clusterRole != "":
		err = errors.New("a grant has one role; give either pki_user_role or pki_user_cluster_role")
	case role != "" && r.role.Namespace == "":
		err = fmt.Errorf("the Role %s is part of a namespace; name that in pki_user_namespace", role)
	case r.role.Namespace != "" && !namespaceName().MatchString(r.role.Namespace):
		err = fmt.Errorf("%.80q is not a namespace's name; give one, in lower case", r.role.Namespace)
	case badRoleName().MatchString(r.role.Name):
		err = fmt.Errorf("%.80q is not a role's name; give just the name, as in view", r.role.Name)
	case r.file.CSR != "" && r.file.Merge:
		err = errors.New("with pki_user_csr the kubeconfig is for somebody else, and has no key; leave pki_user_merge out")
	}
	return r, err
}

// Grant writes a kubeconfig whose certificate has a group of its own, and binds that to a role.
func Grant(ctx context.Context, job *site.Job) (*site.Result, error) {
	c, err := open(job)
	if err != nil {
		return nil, err
	}
	r, err := readRequest(c.Cluster)
	if err != nil {
		return nil, err
	}
	if err := c.Recognize(ctx); err != nil {
		return nil, err
	}
	found, err := c.read(ctx, wire.Grants{User: r.cert.User, Role: r.role})
	if err != nil {
		return nil, fmt.Errorf("%w. Nothing is done: no certificate is issued, and no binding made. Run again when it is back", err)
	}
	if found.Missing != "" {
		return c.result, fmt.Errorf("the cluster has no %s, so nothing is granted; correct the name, or create it first", found.Missing)
	}
	c.warnOfOthers(r.cert.User, found.Others)
	for _, g := range found.Grants {
		if g.User != r.cert.User || g.Role != r.role || r.cert.Forced() {
			continue
		}
		// A certificate is never renewed within a grant: the two would share its group.
		if o, err := c.write(ctx, r, g, true); err == nil && len(o.Changes) == 0 {
			c.say("%s holds the grant %s: %s has %s until %s.", o.Dest, g.ID, g.User, g.Role, until(g))
			return c.result, nil
		}
	}
	return c.result, c.grant(ctx, r)
}

// write makes the kubeconfig right for a grant, or only sees whether it is.
func (c *cluster) write(ctx context.Context, r request, g wire.Grant, onlyLook bool) (*userconfig.Outcome, error) {
	r.cert.Groups, r.file.Check, r.file.Now = []string{g.Group()}, c.Check || onlyLook, clock.Now(ctx)
	return r.file.Issue(r.cert, func(m *wire.UserCert) (*wire.UserAnswer, error) { return site.AskCA(ctx, c.Run, m) })
}

// grant binds last, so that a run which stops has given no rights.
func (c *cluster) grant(ctx context.Context, r request) error {
	g := wire.Grant{ID: strings.ToLower(rand.Text()[:16]), User: r.cert.User, Role: r.role}
	r.cert.Force = new(true) // Whoever has the last grant's key does not get this one.
	o, err := c.write(ctx, r, g, false)
	if err != nil {
		return err
	}
	c.result.Changes, c.result.Warnings = append(c.result.Changes, o.Changes...), append(c.result.Warnings, o.Warnings...)
	if r.file.CSR != "" {
		defer c.say("The file has no key. Its owner adds theirs with: kubectl --kubeconfig FILE config set-credentials %s --embed-certs --client-key KEY", shellescape.Quote(g.User))
	}
	if g.Name == "" {
		c.warn("no role is given, so no binding is made: the certificate has only the rights that others bind to %s, or to its group %s", g.User, g.Group())
		return nil
	}
	if c.Check {
		c.record(g, change.Create, change.Missing)
		c.say("Would give %s %s, in %s.", g.User, g.Role, o.Dest)
		return nil
	}
	g.Serial, g.NotAfter = pki.Serial(o.Cert), o.Cert.NotAfter
	if _, err := roll.AskAPI(ctx, c.Fleet, wire.Bind{Grant: g}); err != nil {
		return fmt.Errorf("%s has a new certificate, but the API server did not confirm its binding (%w). "+
			"It has no rights unless \"access list\" shows the grant %s; run again", o.Dest, err, g.ID)
	}
	c.record(g, change.Create, change.Missing)
	c.say("%s holds the grant %s: %s has %s until %s.", o.Dest, g.ID, g.User, g.Role, until(g))
	if err := record.Note(ctx, c.Run, entry(cadir.Granted, g)); err != nil {
		return fmt.Errorf("the grant is in force, but the ledger has only its certificate: %w", err)
	}
	return nil
}

func entry(event cadir.Event, g wire.Grant) cadir.Entry {
	return cadir.Entry{Event: event, Host: g.User, User: true, Serial: g.Serial, NotAfter: g.NotAfter, Detail: g.String() + ", grant " + g.ID}
}
