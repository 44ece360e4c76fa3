package layout_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

var update = flag.Bool("update", false, "rewrite the files in testdata/wants")

// The files in testdata/wants say what each group's hosts get under the defaults. After a change to a
// table, run "go test ./internal/core/layout -run TestWants -update" and read the difference.
func TestWants(t *testing.T) {
	for _, l := range layout.All() {
		if l.Name == "queue" || len(l.CAs) == 0 { // The one exists only in newcomer_test.go, and the other has no files.
			continue
		}
		t.Run(l.Name, func(t *testing.T) {
			var out sheet
			out.layout(l)
			// The first host is an etcd member too. Without an etcd group, the layout decides who is.
			out.hosts(l, map[string][]string{"control_plane": {"cp1", "cp2"}, "etcd": {"cp1", "etcd1"}, "etcd_clients": {"client1"}, "workers": {"worker1"}},
				"cp1", "cp2", "etcd1", "client1", "worker1")
			out.hosts(l, map[string][]string{"control_plane": {"alone"}}, "alone")

			file, got := "testdata/wants/"+l.Name+".txt", []byte(out.String())
			if *update {
				mt.Write(t, file, got)
			}
			want, _ := os.ReadFile(file) // A new layout differs from nothing.
			if d := diff.Diff(file, want, "now", got); d != nil {
				t.Errorf("%s\nIf this is meant, run the test with -update.", d)
			}
		})
	}
}

// sent returns the host as another machine gets it.
func sent(h layout.Host) (got layout.Host) {
	if err := json.Unmarshal(mt.Must(json.Marshal(h)), &got); err != nil {
		panic(err)
	}
	return got
}

type sheet struct{ strings.Builder }

// line writes a head and then those pairs of name and value whose value is set, if there is one.
func (s *sheet) line(head string, pairs ...any) {
	var set []string
	for i := 0; i < len(pairs); i += 2 {
		switch v := reflect.ValueOf(pairs[i+1]); {
		case v.IsZero(), v.Kind() == reflect.Slice && v.Len() == 0:
		case v.Kind() == reflect.Bool:
			set = append(set, fmt.Sprint(pairs[i]))
		default:
			set = append(set, fmt.Sprint(pairs[i], " ", pairs[i+1]))
		}
	}
	if len(set) > 0 {
		fmt.Fprintf(s, "%s %s\n", head, strings.Join(set, ", "))
	}
}

func (s *sheet) layout(l *layout.Layout) {
	s.line("layout "+l.Name+":", "root", l.Root, "config", l.Config, "services", l.ServiceCIDR, "started if", l.StartMarks)
	for _, ca := range l.CAs {
		s.line("CA "+ca.Name+":", "cert", ca.Cert, "key", ca.Key, "former", ca.Former, "CN", ca.CommonName, "stamped", ca.Stamped, "type", ca.KeyType, "for", pki.FormatDuration(ca.ValidFor))
	}
	for _, row := range l.Secrets {
		s.line("secret "+row.Name+":", "format", row.Format, "at", row.Path, "from", row.From, "pins", row.Pins, "on request", row.OnRequest)
	}
}

func (s *sheet) hosts(l *layout.Layout, groups map[string][]string, names ...string) {
	inv := &inventory.Inventory{Hosts: map[string]*inventory.Host{}, Groups: maps.Clone(groups)}
	inv.Groups["all"] = names
	for i, name := range names {
		inv.Hosts[name] = &inventory.Host{Name: name, Vars: map[string]any{"pki_layout": l.Name, "pki_ca_host": "localhost", "ansible_host": fmt.Sprint("192.0.2.", i+1)}}
	}
	cluster := mt.Must(config.NewCluster(inv))
	for _, name := range names {
		fmt.Fprintf(s, "\n== %s ==\n", name)
		h, err := cluster.Host(name)
		if err != nil {
			fmt.Fprintln(s, "refused:", err)
			continue
		}
		w := layout.For(sent(h))
		for _, f := range w.Folders {
			s.line("folder "+f.Path, "as", access(f.Access))
		}
		for i := range w.Items {
			s.item(&w.Items[i])
		}
		for _, l := range w.Listeners() {
			s.line("listener "+l.Address+":", "service", l.Service, "serves", l.Leaf, "takes", l.Client, "self-managed", l.SelfManaged, "CA", l.CA, "optional", l.Optional, "peers", l.Peers)
		}
	}
}

var presences = map[layout.Presence]string{layout.Optional: "optional", layout.Seed: "seed", layout.IfPresent: "if present", layout.Observed: "observed"}

func (s *sheet) item(it *layout.Item) {
	// The ID is stored, in the CA directory and in a host's state.
	s.line(fmt.Sprint(it.Kind, " ", it.Path+":"), "id", it.ID, "CA", it.CA, "secret", it.Secret, "as", access(it.Access))
	s.line("   ", cmp.Or(presences[it.Presence], "-"), it.Presence != layout.Required, "bootstrap", it.Bootstrap, "signer only", it.SignerOnly, "former", it.Former,
		"content", strings.ReplaceAll(it.Content, "\n", `\n`), "with", it.With, "demanded", it.Demanded != "", "restarts", it.Restart, "reloads within", it.Reloads)
	if it.KeyPath != "" {
		s.line("    key "+it.KeyPath, "as", access(it.KeyAccess))
	}
	if c := it.Cert; c != nil {
		s.line("   ", "CN", c.CommonName, "exact", c.ExactName, "O", c.Groups, "or", c.OtherGroups, "usage", c.Usage, "type", c.DefaultKeyType, "for", pki.FormatDuration(c.ValidFor))
		if g := c.Grouping; g != nil {
			s.line("    by release:", "O", g.Groups, "or", g.Others, "guessed", g.Guessed)
		}
		s.line("   ", "names", c.Names, "optional names", c.OptionalNames)
	}
	if c := it.Client; c != nil {
		s.line("   ", "server", c.Server, "or", c.OtherServers, "at the endpoint", c.AtEndpoint, "trusts", c.Trusts, "self-rotating", c.SelfRotating)
		s.line("   ", "cluster", c.Cluster, "user", c.User, "context", c.Context, "namespace", c.Namespace)
		s.line("   ", "CA file", c.CAPath, "cert file", c.CertPath, "key file", c.KeyPath)
	}
}

func access(a layout.Access) string {
	owner := func(spec string) string {
		user, group, _ := strings.Cut(spec, ":")
		return strings.TrimSuffix(cmp.Or(user, "root")+":"+group, ":")
	}
	text := fmt.Sprintf("%04o", a.Mode)
	for _, mode := range a.OtherModes {
		text += fmt.Sprintf("|%04o", mode)
	}
	text += " " + owner(a.Owner)
	for _, other := range a.OtherOwners {
		text += "|" + owner(other)
	}
	return text
}
