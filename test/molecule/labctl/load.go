package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/load"
)

// ask has the serving process, whose children the servers must be, do a step, and prints its answer.
func ask(t lab.TB, dir, step string) {
	check(t, os.WriteFile(filepath.Join(dir, step), nil, 0o600))
	for {
		if answer, err := os.ReadFile(filepath.Join(dir, step+".done")); err == nil && len(answer) > 0 {
			fmt.Println(string(answer))
			return
		}
		if log, _ := os.ReadFile(filepath.Join(dir, "lab.log")); len(log) > 0 {
			t.Fatalf("%s", log)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// A loader is the serving process's side of the steps load and unload.
type loader struct {
	t       lab.TB
	l       *lab.Lab
	example *lab.Example
	unload  func() string
}

// poll does a step if one is asked for.
func (ld *loader) poll(dir string) {
	for step, do := range map[string]func() string{"load": ld.load, "unload": ld.unload} {
		if do != nil && os.Remove(filepath.Join(dir, step)) == nil {
			ld.l.WriteFile(filepath.Join(dir, step+".done"), do())
		}
	}
}

func (ld *loader) load() string {
	l, hosts := ld.l, ld.example.EtcdMembers()
	etcd := l.Etcd(lab.Nodes(ld.example.Layout, hosts...)...)
	for i, m := range etcd.Members {
		hosts[i].Install("systemctl", m.RestartCommand())
	}
	client := etcd.Members[0].Client
	old := lab.Credentials{CA: client.CA, Cert: l.WriteFile("old.crt", l.ReadFile(client.Cert)), Key: l.WriteFile("old.key", l.ReadFile(client.Key))}
	stop := load.Writes(etcd, client)
	ld.unload = func() string {
		result := stop()
		check(ld.t, result.Err)
		for _, m := range etcd.Members {
			// One start, and one restart for each phase. A renewal needs none.
			if _, err := old.Request(http.MethodGet, m.URL+"/version", ""); err == nil || m.Starts() != 4 {
				ld.t.Fatalf("%s started %d times, and its answer to the old CA's client was: %v", m.Name, m.Starts(), err)
			}
		}
		for _, m := range etcd.Members {
			m.Stop()
		}
		return fmt.Sprintf("%d writes, none failed or lost; the longest pause was %s", result.Done, result.Pause.Round(time.Millisecond))
	}
	return "etcd takes writes"
}
