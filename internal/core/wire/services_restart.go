package wire

import (
	"slices"

	"github.com/certwright/certwright/internal/core/plan"
)

// Health asks how a host's services are.
type Health struct{ toServices[*Status] }

// IsAPI reports whether a listener that serves the chain is an API server's.
func IsAPI(chain plan.Certs) bool {
	return len(chain) > 0 && chain[0].Subject.CommonName == "kube-apiserver"
}

// A State says whether a service is of use to the cluster.
type State string

// The states.
const (
	Healthy State = "healthy"
	// Ailing services cannot be counted on, but may be serving, so stopping one needs quorum to spare.
	Ailing State = "ailing"
	// Down services provably serve nobody.
	Down State = "down"
)

// A Status is how a host's services are.
type Status struct {
	Services map[string]*Condition `json:"services"`
	// Etcd is set if an etcd member listens here, whichever service it is part of.
	Etcd bool `json:"etcd,omitempty"`
	// LocalEtcd is set if the API server has no member but this host's, and so must stop with it.
	LocalEtcd bool `json:"local_etcd,omitempty"`
	// NoEtcd and NoAPI are set on a server of k3s or RKE2 that is told to run without that part.
	NoEtcd bool `json:"no_etcd,omitempty"`
	NoAPI  bool `json:"no_api,omitempty"`
	// Own are the certificates that kubelets have got by themselves, by address.
	Own map[string]plan.Certs `json:"own,omitempty"`
	// Obstacles must be removed before a CA is replaced.
	Obstacles []string `json:"obstacles,omitempty"`
}

// A Condition is how one service is.
type Condition struct {
	State State  `json:"state"`
	Why   string `json:"why,omitempty"`
	// Untold is set if it is Ailing only because its etcd gives no verdict, and so may be well.
	Untold bool `json:"untold,omitempty"`
	// Member is nil unless one of its ports may be that of etcd's clients.
	Member *EtcdMember `json:"member,omitempty"`
	// Stale says how the running service lags behind its files.
	Stale string `json:"stale,omitempty"`
	// Seen is set if a listener of its own is open.
	Seen bool `json:"seen,omitempty"`
	// Method says how it would be restarted, and is empty if there is no way.
	Method string `json:"method,omitempty"`
	// Pod is set if that is as a static pod. Those of one host restart together.
	Pod bool `json:"pod,omitempty"`
}

// An EtcdMember is the etcd that is part of a service, or is all of it.
type EtcdMember struct {
	// Healthy is etcd's own word, whatever is wrong with the rest of the service.
	Healthy bool `json:"healthy,omitempty"`
	// Membership is nil if it did not say. Uncounted then has the reason, if it is etcd for certain.
	*Membership
	Uncounted string `json:"uncounted,omitempty"`
}

// Restart restarts services by the method of the first, and waits until they are healthy and use their files.
type Restart struct {
	toServices[Done]
	Services []string `json:"services"`
	// Later are those that further messages will restart. The health command is for the
	// host as a whole, so it is asked only when there are none.
	Later []string `json:"later,omitempty"`
	// StartOnly returns once the first runs again, because it cannot be healthy before other members do.
	StartOnly bool `json:"start_only,omitempty"`
	// Linger gives it time all the same, because the others may be well. Blind does so for a
	// member whose health could not be told before, and lets that pass afterwards.
	Linger bool `json:"linger,omitempty"`
	Blind  bool `json:"blind,omitempty"`
	// AwaitOnly restarts nothing, and does the waiting that StartOnly has left out.
	AwaitOnly bool `json:"await_only,omitempty"`
}

// Reload runs the command that some services share. Its success is all the proof that there is.
type Reload struct {
	toServices[Done]
	Services []string `json:"services"`
}

// PrepareRotation readies a host for a CA rotation. It points the controller manager at a file that
// will hold only the signer, since it does not start with a signing file of two certificates.
type PrepareRotation struct{ toServices[Done] }

// A Membership is a member's place in its cluster.
type Membership struct {
	Cluster MemberID `json:"cluster"`
	Self    MemberID `json:"self"`
	// Voters are all that a quorum is reckoned from, whether they run or not. A learner does not say.
	Voters []Voter `json:"voters,omitempty"`
}

// Votes reports whether id is one of the voters.
func (m *Membership) Votes(id MemberID) bool {
	return slices.ContainsFunc(m.Voters, func(v Voter) bool { return v.ID == id })
}

// A MemberID is that of an etcd member or cluster, in hexadecimal as etcdctl shows it.
type MemberID string

// A Voter is a member that is no learner. Its name is empty until it has first started.
type Voter struct {
	ID   MemberID `json:"id"`
	Name string   `json:"name,omitempty"`
}
