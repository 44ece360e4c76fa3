package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
)

// playbookSays returns what a playbook shows for so many hosts, each of which has one change.
func playbookSays(hosts int, changeOf func(host string) change.Change) string {
	job := &site.Job{Playbook: true, Inventory: &inventory.Inventory{Groups: map[string][]string{}}}
	result := &site.Result{Hosts: map[string]*site.HostResult{}}
	for i := range hosts {
		name, h := fmt.Sprint("cp", i+1), &site.HostResult{Facts: map[string]any{}}
		h.Record([]change.Change{changeOf(name)})
		h.SetPending([]string{"kube-apiserver"})
		job.Inventory.Groups["all"], result.Hosts[name] = append(job.Inventory.Groups["all"], name), h
	}
	run := NewRun(job, result, nil)
	return strings.Join(append(run.Brief(), run.Closing()...), "\n")
}

func TestAPlaybookSaysWhatChangedAndWhatToDo(t *testing.T) {
	got := playbookSays(1, func(string) change.Change {
		return change.Change{Path: "/pki/apiserver.crt", Action: change.Replace, Reason: change.Names, Detail: "+lb.example.com"}
	})
	const want = `cp1 changed in /pki:
  apiserver.crt: names, +lb.example.com
Done: 1 host changed, 0 unchanged, 0 failed, 0 unreachable.
cp1 needs kube-apiserver restarted: run certwright.kube.renew`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestAPlaybookIsBriefFor500Hosts(t *testing.T) {
	alike := playbookSays(500, func(host string) change.Change {
		return change.Change{Path: "/ssl/node-" + host + ".pem", Action: change.Replace, Reason: change.Forced}
	})
	if len(alike) > 400 || !strings.Contains(alike, "cp10 and 490 more changed in /ssl:\n  node-<host>.pem: forced\n") {
		t.Errorf("got:\n%s", alike)
	}
	unlike := playbookSays(500, func(host string) change.Change {
		return change.Change{Path: "/pki/a.crt", Action: change.Replace, Reason: change.Names, Detail: "+" + host}
	})
	if strings.Count(unlike, "\n") > briefLines+5 || !strings.Contains(unlike, "cp40 and 460 more changed too (names); pki_report") {
		t.Errorf("got:\n%s", unlike)
	}
}
