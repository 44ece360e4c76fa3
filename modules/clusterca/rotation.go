package clusterca

import (
	"context"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

const rotationDoc = `To replace the CAs while the cluster runs, run your role three times, with I(rotation) set to C(trust), then C(switch), then C(drop). In each run this module comes first. Then the tasks that issue certificates run for every member, then M(certwright.kube.cert_deploy), and then the members restart, one at a time.

A phase is refused, with the names of those that hold it up, until every member has the files of the phase before and has restarted on them. A restart is proved by a handshake with the I(endpoints) that cert_deploy was given, or confirmed by you in I(restarted). C(drop) also waits for every other certificate of the old CA to be issued again or revoked.

A phase that the rotation has reached or passed changes nothing, so a run can be repeated. After C(drop) the rotation has ended, and C(trust) begins a new one. A directory from which the role C(pki) serves hosts, and those of k3s and RKE2, are rotated with the playbook C(certwright.kube.rotate_ca) instead.`

const rotationExamples = `
# Run the play with -e rotation=trust, then -e rotation=switch, then -e rotation=drop.
- name: Have an etcd CA, in the phase of a rotation that the command line names
  certwright.kube.cluster_ca:
    path: /var/lib/certwright/ca/etcd
    rotation: "{{ rotation | default('') }}"
  delegate_to: ca.example.com
  run_once: true

- name: Go on, once the client backup-1 has restarted, and without etcd-4, which is lost
  certwright.kube.cluster_ca:
    path: /var/lib/certwright/ca/etcd
    rotation: switch
    restarted: [backup-1]
    skip_members: [etcd-4]
  delegate_to: ca.example.com
  run_once: true
`

// memberOptions are for a role of one's own, whose hosts get their files through cert_deploy.
type memberOptions struct {
	Members     []string `json:"members" doc:"The inventory hosts that will trust the CAs, such as C(groups['etcd']). A CA is then made only if every one of them answers and none has a certificate in I(member_path), whatever C(--limit) or C(serial) say. So a rebuilt CA host, or a mistyped I(path), gets no second CA. They are asked only when a CA is missing, each over its own connection."`
	MemberPath  string   `json:"member_path" doc:"The folder, or the file, in which I(members) keep their certificates. It is usually the I(dest) of M(certwright.kube.cert_deploy). Unset, each member's variable C(pki_root)."`
	Rotation    string   `json:"rotation" choices:"trust,switch,drop" doc:"Go to this phase of replacing the CAs. C(trust) makes a new CA, which CA files then hold beside the old one. C(switch) has the new CA sign, so that every certificate is issued again. C(drop) takes the old CA out. Unset or empty, the CAs stay in the phase that they are in."`
	RotateCAs   []string `json:"rotate_cas" doc:"The CAs that C(trust) begins to replace, by their names in C(cas). Unset, all."`
	Restarted   []string `json:"restarted" doc:"Members that you know to have restarted since they last got files. Give it with the NEXT phase. It is needed for those whose M(certwright.kube.cert_deploy) task has no I(endpoints), such as clients and control planes. It never stands in for files that a member lacks."`
	SkipMembers []string `json:"skip_members" doc:"Members, or other names that a refusal lists, for which I(rotation) does not wait. What is recorded of them is forgotten, and C(drop) locks them out. A member whose certificates are all revoked or expired is skipped without this."`
}

type memberResult struct {
	Rotation   string            `json:"rotation" doc:"C(trust) or C(switch) while a rotation is in that phase. Otherwise it is empty, as it is after C(drop)."`
	WaitingFor map[string]string `json:"waiting_for,omitzero" doc:"With the option I(rotation), what each member has yet to do for the phase that the CAs are in. It is empty once all have finished."`
	// Question is read by the action plugin, which asks the members and calls again without them.
	Question *wire.Question `json:"question,omitempty" opaque:"true" doc:"Only for the collection's action plugin."`
}

// ask returns the question that stands between this call and a new CA, with the error that it is unanswered.
func (o *options) ask(s *store.Store) (*wire.Question, error) {
	if len(o.Members) == 0 || o.ImportFrom != "" || !slices.ContainsFunc(s.Layout.CAs, func(row layout.CA) bool { return !s.Has(row.Cert) }) {
		return nil, nil
	}
	return &wire.Question{CAPath: s.Path, Members: o.Members, Path: o.MemberPath}, fmt.Errorf("a CA is missing in %s, and none is made before the members are asked; "+
		"only the collection can do that, so call the module as certwright.kube.cluster_ca, or leave out members", s.Path)
}

// rotate goes to the phase, and returns who has yet to finish it.
func (o *options) rotate(ctx context.Context, s *store.Store, how *wire.CAOptions) (map[string]string, error) {
	move := authority.Move{To: cadir.Phase(o.Rotation), CAs: o.RotateCAs, Options: *how, Restarted: o.Restarted, Skipped: o.SkipMembers}
	// The type is the new CA's, so the old one is not to be warned of.
	how.KeyType = ""
	return move.Do(ctx, s)
}
