package audit_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

// This covers the kinds that no other test provokes. Only a note may go without.
func TestEveryKindOfFindingHasAFix(t *testing.T) {
	kinds, positions := 0, token.NewFileSet()
	for _, name := range slices.Concat(must(filepath.Glob("*.go")), must(filepath.Glob("../../core/judge/*.go")), must(filepath.Glob("../../sys/inspect/*.go"))) {
		ast.Inspect(must(parser.ParseFile(positions, name, nil, 0)), func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.AssignStmt:
				if types.ExprString(n.Lhs[0]) == "fix" && types.ExprString(n.Rhs[0]) == `""` {
					t.Errorf("%s: the fix may stay empty", positions.Position(n.Pos()))
				}
			case *ast.CallExpr:
				_, method, _ := strings.Cut(types.ExprString(n.Fun), ".")
				if severity := map[string]int{"Find": 1, "say": 2}[method]; severity > 0 && types.ExprString(n.Args[severity]) != "finding.OK" {
					if kinds++; types.ExprString(n.Args[severity+2]) == `""` {
						t.Errorf("%s: the finding has no fix", positions.Position(n.Pos()))
					}
				}
			}
			return true
		})
	}
	if kinds < 40 {
		t.Errorf("only %d kinds were seen; follow the change of Find or say here", kinds)
	}
}

// fixes returns the commands of an audit's findings, in which a host's commands run here.
func (c cluster) fixes(caller audit.Caller) []string {
	c.t.Helper()
	if !caller.Playbook {
		caller.ByHand = func(_, command string) []string { return []string{"sh", "-c", command} }
	}
	r := must(audit.Examine(c.t.Context(), c.Job(), caller))
	audit.CheckFixes(c.t, r)
	var all []string
	for _, f := range r.Findings {
		all = append(all, f.Fix)
	}
	return all
}

func TestFixesThatAreNotSite(t *testing.T) {
	otherKey := func(c cluster, host, file string) {
		c.Write(host, file, must(pki.EncodeKey(must(pki.GenerateKey(pki.ECDSAP256)))))
	}
	for name, test := range map[string]struct {
		layout string
		spoil  func(c cluster)
		// Each of these is part of a command.
		commandLine, playbook []string
	}{
		"secrets that no playbook replaces": {
			"k3s", func(c cluster) { c.revoke(wire.Selection{Hosts: []string{"b"}}) },
			[]string{"sh -c 'grep -rilsE token ", "flannel-backend"}, []string{"ansible a -i hosts -m raw -a 'grep -rilsE token "},
		},
		"a folder in a file's place": {"etcd", func(c cluster) {
			c.check(os.Remove(c.Path("a", "peer.crt")))
			c.check(os.Mkdir(c.Path("a", "peer.crt"), 0o700))
		}, []string{"ls -ld /"}, nil},
		"an owner that does not exist": {"etcd", func(c cluster) { c.HostVars["a"]["pki_owner"] = "no-such-user" }, []string{"id -- no-such-user"}, nil},
		"a closed port of no known service": {"etcd", func(c cluster) {
			listener := must(net.Listen("tcp", "127.0.0.1:0"))
			c.untouched().HostVars["a"]["pki_endpoints"] = listener.Addr().String()
			c.check(listener.Close())
		}, []string{"ss -ltnp sport = :"}, nil},
		"no files where the audit looks": {"etcd", func(c cluster) {
			for _, host := range c.untouched().Groups["all"] {
				c.check(os.RemoveAll(c.Path(host, "")))
			}
		}, []string{"sh -c 'find /etc "}, nil},
		"a layout that -e may have given": {"kubeadm", func(c cluster) {
			c.untouched().Vars["pki_layout"] = "kubeadm"
			c.Write("a", "admin.conf", nil)
		}, []string{"apply -i hosts -e pki_layout=kubeadm"}, []string{"site -i hosts -e pki_layout=kubeadm"}},
		"a host that is outvoted": {
			"etcd", func(c cluster) { c.untouched().Write("w", "ca.crt", pki.EncodeCerts(newCA("other").Cert)) },
			[]string{`printf %s '{"all": {"hosts": {"w": {"pki_overwrite": true}}}}' | certwright apply`}, []string{`-e 'pki_overwrite={{ inventory_hostname in ["w"] }}'`},
		},
		"no host with the public key": {"kubeadm", func(c cluster) {
			otherKey(c.untouched(), "a", "pki/sa.key")
			c.Write("b", "pki/sa.key", c.Read("a", "pki/sa.key"))
		}, []string{"certwright apply"}, nil},
		"a wrong CA key":    {"kubeadm", func(c cluster) { otherKey(c.untouched(), "a", "pki/ca.key") }, []string{`{"a": {"pki_overwrite": true}}`}, nil},
		"a tie":             {"kubeadm", func(c cluster) { otherKey(c.untouched(), "a", "pki/sa.key") }, []string{"certwright plan"}, []string{"pki_adopt=true --check"}},
		"a weak CA of many": {"kubeadm", func(c cluster) { c.untouched().Write("a", "pki/front-proxy-ca.crt", audit.WeakCA()) }, []string{"-e pki_rotate_cas=front-proxy-ca"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := served(t, test.layout)
			test.spoil(c)
			for playbook, want := range map[bool][]string{false: test.commandLine, true: test.playbook} {
				got := strings.Join(c.fixes(audit.Caller{Inventories: []string{"hosts"}, Playbook: playbook}), "\n")
				for _, part := range want {
					if !strings.Contains(got, part) || strings.Contains(got, "pki_overwrite") && !strings.Contains(part, "pki_overwrite") {
						t.Errorf("want %s and no other overwrite, got\n%s", part, got)
					}
				}
			}
		})
	}
}

func TestADamagedStateFileIsSetAside(t *testing.T) {
	t.Parallel()
	c := served(t, "etcd")
	state := must(filepath.Glob(c.HostVars["a"]["pki_state_dir"].(string) + "/*/state.json"))[0]
	c.check(os.WriteFile(state, []byte("junk"), 0o600))
	c.audit("warning unreadable a")
	onHost, site, _ := strings.Cut(c.fixes(audit.Caller{})[0], " && ")
	c.check(exec.Command("sh", "-c", onHost).Run())
	c.follow(site)
	c.audit()
}

func TestOnlyHarmlessVariablesAreRepeated(t *testing.T) {
	got := audit.Repeatable([]string{"pki_token=s pki_root=/x", "@vars.yml", `pki_token="s pki_layout=s"`, `{"pki_token": "s"}`})
	if want := []string{"-e", "pki_root=/x", "-e", "@vars.yml"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
