package molecule_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestScenarios(t *testing.T) {
	scenarios, _ := filepath.Glob("../../molecule/*/molecule.yml")
	if len(scenarios) == 0 {
		t.Fatal("molecule/ has no scenario")
	}
	for _, file := range scenarios {
		name := filepath.Base(filepath.Dir(file))
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			cmd := l.Command(l.Checkout("scripts/molecule.sh"), "test", "--scenario-name", name)
			// The scenario's hosts stop when this folder goes, whatever became of molecule.
			cmd.Env = append(cmd.Env, "MOLECULE_EPHEMERAL_DIRECTORY="+l.Path("molecule"), "NO_COLOR=1")
			if err := os.Mkdir(l.Path("molecule"), 0o755); err != nil {
				t.Fatal(err)
			}
			l.Exec(cmd).OK("idempotence", "openssl accepts")
		})
	}
}

// The scenarios run the examples in YAML.
func TestINIExamples(t *testing.T) {
	examples, _ := filepath.Glob("../../inventory-examples/*.ini")
	if len(examples) == 0 {
		t.Fatal("inventory-examples/ has no INI file")
	}
	for _, file := range examples {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			e := l.Example(filepath.Base(file))
			l.Site(e.Inventory).Changed(e.Groups["all"]...)
			etcd := l.Etcd(lab.Nodes(e.Layout, e.EtcdMembers()...)...)
			for _, client := range e.Groups["etcd_clients"] {
				l.Etcdctl(etcd, client.Node(e.Layout).Etcd().Client, "put", "from", client.Name).OK()
			}
		})
	}
}
