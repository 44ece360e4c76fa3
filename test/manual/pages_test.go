package manual_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/test/lab"
)

// The commands in a block "sh" are run. A block "yaml" that starts with a file's name in a
// comment is merged into that file. Any other block is only shown.
var block = regexp.MustCompile("(?ms)^ *```(?:sh|yaml\n *# (\\S+\\.yml))\n(.*?)^ *```")

const firstPage = "start/first-cluster.md"

// A reader follows a page on hosts that have sshd and no cluster.
type reader struct {
	*lab.Lab
	t *testing.T
}

func newReader(t *testing.T) *reader {
	r := &reader{lab.New(t), t}
	endpoint := "https://" + r.Address() + ":6443"
	for _, h := range append(r.Hosts("cp", 4), r.Hosts("w", 3)...) {
		h.UseLayout("kubeadm")
		// The pages' addresses and accounts give way to the lab's, where there is no service to restart.
		maps.Copy(h.Vars, lab.Vars{"ansible_become": false, "pki_key_type": "ecdsa-p256", "pki_restart_command": "true", "pki_health_command": "true", "pki_endpoints": []string{}})
		h.Vars["pki_api_endpoint"] = endpoint
		r.WriteYAML("host_vars/"+h.Name+".yml", h.Variables())
	}
	r.WriteYAML("host_vars/localhost.yml", lab.Vars{"pki_api_endpoint": endpoint, "pki_state_dir": r.Path("localhost/state"), "pki_cache_dir": r.Path("localhost/cache")})
	return r
}

func merge(into, more map[string]any) {
	for key, value := range more {
		below, isMap := into[key].(map[string]any)
		if added, ok := value.(map[string]any); ok && isMap {
			merge(below, added)
		} else {
			into[key] = value
		}
	}
}

func (r *reader) sh(script string) string {
	r.t.Helper()
	cmd := r.Command("bash", "-exc", script)
	cmd.Env = append(cmd.Env, "PATH="+strings.Join([]string{filepath.Dir(r.Binary()), filepath.Dir(r.Tool("ansible-playbook", r.Ansible)), os.Getenv("PATH")}, ":"))
	return r.Exec(cmd).OK().Output
}

// follow does what a page says, or only writes its files. It returns what the commands printed.
func (r *reader) follow(page string, run bool) (output string) {
	r.t.Helper()
	for _, found := range block.FindAllStringSubmatch(read("docs/"+page), -1) {
		if file := found[1]; file != "" {
			have, more := map[string]any{}, map[string]any{}
			text, _ := os.ReadFile(r.Path(file)) // The page may be the first to write it.
			must(have, yaml.Unmarshal(text, &have))
			must(more, yaml.Unmarshal([]byte(found[2]), &more))
			merge(have, more)
			r.WriteYAML(file, have)
		} else if run {
			output += r.sh(found[2])
		}
	}
	return output
}

func TestTheCommandsOfThePagesWork(t *testing.T) {
	// Each page is listed with something that only its commands can have printed.
	for page, want := range map[string]string{
		firstPage:                "pki/apiserver.crt",
		"start/adopt.md":         "pki/sa.key",
		"tasks/add-a-node.md":    "changed: [cp4]",
		"tasks/add-a-name.md":    "+lb.example.com",
		"tasks/saved-plans.md":   "The plan is saved",
		"tasks/audit.md":         "OK: no findings",
		"tasks/remove-a-node.md": "revoked",
		"tasks/renew.md":         "cp1: restarted kube-scheduler",
		"tasks/rotate.md":        "drop",
		"tasks/recover.md":       "Verified",
		"tasks/record.md":        "CN=",
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			r := newReader(t)
			if page != firstPage {
				r.follow(firstPage, false)
				r.sh("certwright apply -i inventory.yml")
			}
			switch page {
			case "start/adopt.md":
				r.sh("rm -r ~/ca hosts/*/state")
			case "tasks/renew.md":
				r.sh("rm hosts/cp1/fs/etc/kubernetes/scheduler.conf")
			}
			output := r.follow(page, true)
			if t.Log(output); !strings.Contains(output, want) {
				t.Errorf("no command printed %q", want)
			}
		})
	}
}
