package plan

import (
	"testing"

	"github.com/certwright/certwright/internal/core/account"
	"github.com/certwright/certwright/internal/core/layout"
)

func TestTheOwnerOfALostFile(t *testing.T) {
	root, etcd, stranger := account.Owner{}, account.Owner{UID: 998, GID: 997}, account.Owner{UID: 1000, GID: 1000}
	want := layout.Access{Mode: 0o600, Owner: "etcd:etcd", OtherOwners: []string{":"}}
	for name, c := range map[string]struct {
		hasEtcd bool
		fellow  *File
		owner   *account.Owner // nil for a refusal
	}{
		"the user exists":           {true, &File{Owner: root}, &etcd},
		"etcd runs in a container":  {false, &File{Owner: root}, &root},
		"etcd is not yet installed": {false, nil, nil},
		"a stranger owns the rest":  {false, &File{Owner: stranger}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			have := &Have{Owners: map[string]account.Owner{":": root}, Files: map[string]*File{"/server.crt": c.fellow}}
			if c.hasEtcd {
				have.Owners[want.Owner] = etcd
			}
			item := layout.Item{Path: "/server.crt", KeyPath: "/server.key", Access: want, KeyAccess: want}
			p := &planner{Input: Input{Have: have, Want: &layout.Want{Items: []layout.Item{item}}}}
			got := p.access(&Step{Item: &item}, item.KeyPath, want, true)
			if refused := len(p.Obstacles) > 0; refused != (c.owner == nil) || !refused && got.Owner != *c.owner {
				t.Errorf("the owner is %v, want %v; obstacles: %v", got.Owner, c.owner, p.Obstacles)
			}
		})
	}
}
