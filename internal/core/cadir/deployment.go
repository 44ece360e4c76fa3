package cadir

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/plan"
)

// DeployedDir has a file for each host to which cert_deploy has brought a tarball. Each holds a Member.
const DeployedDir = "deployed"

// KubeconfigsDir has the tarballs of the module kubeconfig. Each is a copy of a file that is kept elsewhere.
const KubeconfigsDir = "kubeconfigs"

// SecretsTarball is where the module cluster_secrets packs the shared secrets.
const SecretsTarball = "secrets.tgz"

// A Member is a host that gets its files through cert_deploy.
type Member struct {
	Name        string        `json:"name"`
	Deployments []*Deployment `json:"deployments"`
}

// A Deployment is what one tarball has put into one folder of a member.
type Deployment struct {
	Src   string   `json:"src"`
	Dest  string   `json:"dest"`
	Files []string `json:"files,omitempty"`
	// Trusts has the CAs of each CA file and kubeconfig. Dropped are CAs that those have trusted before.
	Trusts  []plan.Certs `json:"trusts,omitempty"`
	Dropped plan.Certs   `json:"dropped,omitempty"`
	Leaves  plan.Certs   `json:"leaves,omitempty"`
	// Endpoints are the listeners that use the files, as host:port.
	Endpoints []string `json:"endpoints,omitempty"`
	// InUse is set if handshakes have shown that they use just these.
	InUse bool `json:"in_use,omitempty"`
	// Unfinished is set from before newer files leave the CA host until the member is known to have them.
	Unfinished bool `json:"unfinished,omitempty"`
	// Users ran when their files were replaced, and the task's handlers are expected to restart them.
	Users []User `json:"users,omitempty"`
}

// A User is a process that was started with the path of one of a deployment's files.
type User struct {
	Program string `json:"program"`
	PID     int    `json:"pid"`
	// Age is its start, counted from the boot.
	Age time.Duration `json:"age"`
}

// NeedsRestart reports whether the program is one of those that no signal makes read their files again.
func (u User) NeedsRestart() bool {
	return slices.Contains([]string{"etcd", "kubelet"}, u.Program) || strings.HasPrefix(u.Program, "kube-")
}

// A Handshake is what a listener showed.
type Handshake struct {
	Address string `json:"address"`
	// Chain starts with the certificate that it serves. It is empty if there is an Error.
	Chain plan.Certs `json:"chain,omitempty"`
	// Accepts are the subjects, in DER, of the CAs whose clients it takes.
	Accepts [][]byte `json:"accepts,omitempty"`
	Error   string   `json:"error,omitempty"`
}

func (h Handshake) accepts(ca *x509.Certificate) bool {
	return slices.ContainsFunc(h.Accepts, func(subject []byte) bool { return bytes.Equal(subject, ca.RawSubject) })
}

func (h Handshake) refuses(ca *x509.Certificate) bool { return !h.accepts(ca) }

// Outdated says which listener still runs on earlier files of this deployment, or returns "".
func (d *Deployment) Outdated(handshakes []Handshake) string {
	for _, h := range handshakes {
		switch {
		case len(h.Chain) == 0 || !slices.ContainsFunc(d.Leaves, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, h.Chain[0].RawSubject) }):
		case !d.Leaves.Has(h.Chain[0]):
			return h.Address + " still serves an earlier certificate"
		case slices.ContainsFunc(d.Dropped, h.accepts):
			return h.Address + " still accepts a CA that was dropped"
		case slices.ContainsFunc(d.Trusts, func(cas plan.Certs) bool {
			return slices.ContainsFunc(cas, h.accepts) && slices.ContainsFunc(cas, h.refuses)
		}):
			return h.Address + " does not accept the new CA yet"
		}
	}
	return ""
}

// Doubt says why the handshakes do not prove that all of the files are in use. It returns "" if they do.
func (d *Deployment) Doubt(handshakes []Handshake) string {
	if len(handshakes) == 0 {
		return "its cert_deploy task has no endpoints"
	}
	if why := d.Outdated(handshakes); why != "" {
		return why
	}
	for _, h := range handshakes {
		if len(h.Chain) == 0 {
			return fmt.Sprintf("the handshake with %s fails: %s", h.Address, h.Error)
		}
		if !d.Leaves.Has(h.Chain[0]) {
			return h.Address + " serves none of its certificates"
		}
	}
	for _, ca := range slices.Concat(d.Trusts...) {
		if !slices.ContainsFunc(handshakes, func(h Handshake) bool { return h.accepts(ca) }) {
			return fmt.Sprintf("none of its endpoints asks for clients of %q", ca.Subject)
		}
	}
	return ""
}

// From reports whether the files hold a certificate that a CA has issued.
func (d *Deployment) From(ca *x509.Certificate) bool {
	return slices.ContainsFunc(d.Leaves, plan.Certs{ca}.Issued)
}
