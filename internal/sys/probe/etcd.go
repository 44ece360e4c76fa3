package probe

import (
	"bytes"
	"context"
	"crypto/tls"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
)

// Field numbers of etcd's api/etcdserverpb/rpc.proto and api/mvccpb/kv.proto.
const (
	anyHeader                                   = 1
	headerCluster, headerMember                 = 1, 2
	statusLeader, statusErrors, statusIsLearner = 4, 8, 10
	listMembers                                 = 2
	memberID, memberName, memberIsLearner       = 1, 2, 5
	rangeKey, rangeEnd, rangeLimit              = 1, 2, 3
	rangePairs, rangeMore                       = 2, 3
	pairKey, pairValue                          = 1, 5
	moveTarget                                  = 1
)

// handOverTimeout is several of etcd's election timeouts, after one of which it gives a transfer up.
const handOverTimeout = 3 * time.Second

// An Etcd asks one member's client port by gRPC, which is all that every etcd answers: k3s and
// RKE2 serve the HTTP pages on another port, and with access control on, the JSON gateway
// refuses every certificate that has a common name. It is for one goroutine, and uses no proxy.
type Etcd struct {
	// Address is host:port.
	Address string
	TLS     *tls.Config
	// Timeout bounds each request, and is twice DefaultTimeout if it is zero.
	Timeout time.Duration

	transport *http.Transport
}

// Close ends the connection.
func (e *Etcd) Close() {
	if e.transport != nil {
		e.transport.CloseIdleConnections()
	}
}

// Health returns nil if the member takes part in a quorum and has raised no alarm.
// A learner, which answers no read for the cluster, is healthy if it has a leader.
func (e *Etcd) Health(ctx context.Context) error {
	status, err := e.call(ctx, "Maintenance/Status", nil, nil)
	switch {
	case err != nil && !denied(err):
		return err
	case len(status[statusErrors]) > 0:
		return &rpcError{text: string(status.get(statusErrors).bytes)}
	case status.get(statusIsLearner).number != 0:
		return nil
	}
	// etcd has a quorum confirm a read before it looks at the caller's rights.
	if _, err = e.call(ctx, "KV/Range", appendBytes(nil, rangeKey, []byte("health")), http.Header{"Hasleader": {"true"}}); denied(err) {
		return nil
	}
	return err
}

func idOf(v value) wire.MemberID { return wire.MemberID(strconv.FormatUint(v.number, 16)) }

func membership(answer message) (*wire.Membership, error) {
	header, err := decode(answer.get(anyHeader).bytes)
	if err != nil || header.get(headerMember).number == 0 {
		return nil, ErrNotEtcd
	}
	return &wire.Membership{Cluster: idOf(header.get(headerCluster)), Self: idOf(header.get(headerMember))}, nil
}

// Members returns what the member knows of its cluster. It needs no quorum.
func (e *Etcd) Members(ctx context.Context) (*wire.Membership, error) {
	answer, err := e.call(ctx, "Cluster/MemberList", nil, nil)
	if Answered(err) {
		if status, _ := e.call(ctx, "Maintenance/Status", nil, nil); status.get(statusIsLearner).number != 0 {
			return membership(status)
		}
	}
	if err != nil {
		return nil, err
	}
	m, err := membership(answer)
	if err != nil {
		return nil, err
	}
	members, err := answer.list(listMembers)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		if member.get(memberIsLearner).number == 0 {
			m.Voters = append(m.Voters, wire.Voter{ID: idOf(member.get(memberID)), Name: string(member.get(memberName).bytes)})
		}
	}
	return m, nil
}

// HandOver has the member give its leadership to another voter, so that its restart causes no
// election. It returns the name of the new leader, or "" if this member does not lead or is
// the only voter. With access control on, etcd lets only its root role do this. A restart
// is safe after an error too.
func (e *Etcd) HandOver(ctx context.Context) (string, error) {
	status, err := e.call(ctx, "Maintenance/Status", nil, nil)
	if err != nil {
		return "", err
	}
	m, err := membership(status)
	if err != nil || idOf(status.get(statusLeader)) != m.Self {
		return "", err
	}
	if m, err = e.Members(ctx); err != nil {
		return "", err
	}
	heirs := slices.DeleteFunc(m.Voters, func(v wire.Voter) bool { return v.ID == m.Self || v.Name == "" })
	for _, heir := range heirs {
		target, _ := strconv.ParseUint(string(heir.ID), 16, 64) // idOf made it.
		attempt, cancel := context.WithTimeout(ctx, handOverTimeout)
		_, err = e.call(attempt, "Maintenance/MoveLeader", appendNumber(nil, moveTarget, target), nil)
		if cancel(); err == nil {
			return heir.Name, nil
		}
		if denied(err) || ctx.Err() != nil {
			break
		}
	}
	return "", err
}

// Scan reads the values from a key on, for about the given time or until it finds keys whose value
// starts with one of the prefixes. It also returns where to go on, which is nil at the end.
func (e *Etcd) Scan(ctx context.Context, prefixes []string, from []byte, limit time.Duration) (found []string, next []byte, err error) {
	if next = from; len(from) == 0 {
		next = []byte{0}
	}
	for end := clock.Now(ctx).Add(limit); ; {
		// A range that ends at a zero byte has no end.
		answer, err := e.call(ctx, "KV/Range", appendNumber(appendBytes(appendBytes(nil, rangeKey, next), rangeEnd, []byte{0}), rangeLimit, 100), nil)
		if err != nil {
			return nil, nil, err
		}
		pairs, err := answer.list(rangePairs)
		if err != nil {
			return nil, nil, err
		}
		for _, pair := range pairs {
			key := pair.get(pairKey).bytes
			if next = slices.Concat(key, []byte{0}); slices.ContainsFunc(prefixes, func(p string) bool { return bytes.HasPrefix(pair.get(pairValue).bytes, []byte(p)) }) {
				found = append(found, string(key))
			}
		}
		if answer.get(rangeMore).number == 0 {
			return found, nil, nil
		}
		if len(found) > 0 || clock.Now(ctx).After(end) {
			return found, next, nil
		}
	}
}
