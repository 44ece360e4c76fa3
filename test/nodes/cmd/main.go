// Cmd holds a cluster of whole nodes for work by hand, until Ctrl-C or its script "down":
//
//	go run ./nodes/cmd -at /tmp/cluster cp1 w1
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/nodes"
)

const usage = `The cluster is up. In %s:
  on NODE [COMMAND]   runs a command as the node's root
  kubectl ARGS        runs kubectl on cp1
  ctl COMMAND         runs a command as the controller, in that folder: ctl certwright audit -i hosts.yml
  watch COMMAND       does the same, and then says what the cluster's users saw
  down                ends the cluster
`

func main() {
	at := flag.String("at", "", "a new `folder` for the inventory and the scripts; without it, only fill the cache")
	bare := flag.Bool("bare", false, "boot the nodes, and do not run kubeadm")
	flag.Parse()
	lab.Main(func(t lab.TB) {
		if *at == "" {
			nodes.Prepare(t)
			return
		}
		dir, err := filepath.Abs(*at)
		if err == nil {
			err = os.Mkdir(dir, 0o700)
		}
		if err != nil {
			t.Fatalf("%v", err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		c := nodes.Boot(t, flag.Args()...)
		writeScripts(t, c, dir, !*bare)
		if !*bare {
			c.Form()
		}
		fmt.Printf(usage, dir)
		serveWatches(c, dir)
	})
}

func writeScripts(t lab.TB, c *nodes.Cluster, dir string, adopt bool) {
	c.WriteFile(dir+"/hosts.yml", c.ReadFile(c.Inventory(lab.Vars{"pki_adopt": adopt})))
	sshConfig := ""
	for _, n := range c.Nodes {
		sshConfig += fmt.Sprintf("Host %s\n  HostName %s\n", n.Name, n.Address)
	}
	c.WriteFile(dir+"/ssh_config", sshConfig+fmt.Sprintf("Host *\n  User root\n  IdentityFile %s\n  UserKnownHostsFile %s\n", c.ClientKey, c.KnownHosts))
	path := strings.Join([]string{c.Checkout("bin"), filepath.Dir(c.Tool("ansible-playbook", c.Ansible)), os.Getenv("PATH")}, ":")
	ctl := "exec"
	for _, word := range slices.Concat(c.Enter, []string{"env", "PATH=" + path, "LC_ALL=C.UTF-8", "ANSIBLE_CONFIG=" + c.Path("ansible.cfg")}) {
		ctl += " " + lab.Quote(word)
	}
	for name, script := range map[string]string{
		"ctl":     ctl + ` "$@"`,
		"on":      `exec ./ctl ssh -F ssh_config "$@"`,
		"kubectl": `exec ./on cp1 "` + nodes.Kubectl + `${*@Q}"`,
		"watch":   "rm -f report watching; touch wanted; until [ -e watching ]; do sleep 0.1; done\n" + `./ctl "$@"; status=$?` + "\nrm wanted; until [ -s report ]; do sleep 0.1; done; cat report; exit $status",
		"down":    fmt.Sprintf("kill %d; while [ -e %s ]; do sleep 0.2; done", os.Getpid(), lab.Quote(dir)),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, "#!/bin/bash\ncd %s || exit\n%s\n", lab.Quote(dir), script), 0o700); err != nil {
			t.Fatalf("%v", err)
		}
	}
}

// serveWatches watches the cluster for as long as the file "wanted" exists, time after time.
func serveWatches(c *nodes.Cluster, dir string) {
	await := func(wanted bool) {
		for range time.Tick(100 * time.Millisecond) {
			if _, err := os.Stat(dir + "/wanted"); wanted == (err == nil) {
				return
			}
		}
	}
	for {
		await(true)
		report := c.Watch()
		c.WriteFile(dir+"/watching", "")
		await(false)
		c.WriteFile(dir+"/report", report().String()+"\n")
	}
}
