package rotate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// A dependent is something outside the run's reach that the next phase would cut off.
// Its ID is "kind/name", by which, or by its kind, the user accepts that.
type dependent struct{ id, what string }

// unknownAPI stands for the dependents that only an API server could name.
const unknownAPI = "unknown/api"

// accepts reports whether the user has accepted a dependent, by its ID or by a beginning of that.
func (r *operation) accepts(id string) bool {
	return slices.ContainsFunc(r.accepted, func(a string) bool { return a == "all" || strings.HasPrefix(id+"/", a+"/") })
}

// accept returns an error that lists the dependents which the user has not accepted.
func (r *operation) accept(dependents []dependent) error {
	for _, d := range dependents {
		if r.accepts(d.id) {
			r.Warn(fmt.Sprintf("going on in spite of %s: %s", d.id, d.what))
		}
	}
	lines, remedy := r.unaccepted(dependents), ""
	if lines == "" {
		return nil
	}
	if !r.pods.replace && slices.ContainsFunc(dependents, func(d dependent) bool { return strings.HasPrefix(d.id, "pods/") && !r.accepts(d.id) }) {
		remedy = " set pki_restart_pods: true to have the pods replaced,"
	}
	return fmt.Errorf("the next phase would cut these off:\n%s\nSee to them and run again,%s or name them in pki_accept_dependents (each, a kind such as node, or all)", lines, remedy)
}

func (r *operation) unaccepted(dependents []dependent) string {
	return lines(slices.DeleteFunc(slices.Clone(dependents), func(d dependent) bool { return r.accepts(d.id) }))
}

func lines(dependents []dependent) string {
	var all []string
	for _, d := range dependents {
		all = append(all, d.id+": "+d.what)
	}
	return words.Indented(all, 50)
}

// inquire asks the API server for dependents. One that cannot be asked is itself on the list.
func (r *operation) inquire(ctx context.Context, req wire.FindDependents, nodes func(wire.Node) bool) (dependents []dependent) {
	answer, err := roll.AskAnyAPI(ctx, r.Fleet, req)
	if err != nil {
		return []dependent{{unknownAPI, fmt.Sprintf("whatever the API server knows of, since it cannot be asked (%v)", err)}}
	}
	for _, n := range r.Strangers(answer.Nodes) {
		if nodes(n) {
			dependents = append(dependents, dependent{"node/" + n.Name, "a Node that the inventory lacks; add it there, or delete the Node"})
		}
	}
	for _, c := range answer.Callees {
		what := "its caBundle has only the old CA; add the new one, and give its server a certificate from that: kubectl edit " + c.Object
		if c.Serves {
			what = "the server of " + c.Object + " has a certificate from the old CA; give it one from the new"
		}
		dependents = append(dependents, dependent{c.Kind + "/" + c.Name, what})
	}
	for _, name := range answer.Tokens {
		dependents = append(dependents, dependent{"token/" + name, "a Secret with a token that the old key signed; make the Secret anew, and give its users the new token"})
	}
	return dependents
}

// allServersKnown is the gate before a new key is used: a Node that the inventory lacks may run an API server without it.
func (r *operation) allServersKnown(ctx context.Context) error {
	return cmp.Or(r.accept(r.inquire(ctx, wire.FindDependents{}, func(n wire.Node) bool { return n.ControlPlane })), ctx.Err())
}
