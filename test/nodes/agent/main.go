//go:build linux

// Agent is the part of the lab that runs outside the test's process:
//
//	keep DIR UID COMMAND...       holds the lab's cgroup, and starts COMMAND in it
//	network DIR SYSTEM PROGRAMS   is process 1 of the lab: the bridge, the load balancer and the nodes' parent
//	node ROOT NAME ADDRESS        becomes a node's systemd
//	witness ADDRESS CERT KEY      tells which certificate a client shows
//	pause                         holds a pod's namespaces
//	call                          is a pod that calls the API
package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
)

func main() {
	if len(os.Args) < 2 {
		must(fmt.Errorf("package nodes runs this program"))
	}
	args := os.Args[2:]
	switch os.Args[1] {
	case "keep":
		keep(args[0], args[1], args[2:])
	case "network":
		guard()
		network(args[0], args[1], args[2])
	case "node":
		guard()
		becomeNode(args[0], args[1], args[2])
	case "witness":
		witness(args[0], args[1], args[2])
	case "call":
		go call()
		fallthrough
	case "pause":
		stop := make(chan os.Signal, 1)
		signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
		<-stop
	}
}

// guard ends the program unless it is root in name only. A node's programs change
// sysctls, cgroups, mounts and firewall rules, and as the real root would change the machine's.
func guard() {
	ids, err := os.ReadFile("/proc/self/uid_map")
	must(err)
	if !unprivileged(string(ids)) {
		must(fmt.Errorf("nodes run only as an ordinary user in a user namespace, and this one maps:\n%s", ids))
	}
}

// unprivileged reports whether a uid_map has a root, and nobody who is root outside it.
func unprivileged(ids string) bool {
	hasRoot := false
	for line := range strings.Lines(ids) {
		var inside, outside uint32
		if _, err := fmt.Sscan(line, &inside, &outside); err != nil || outside == 0 {
			return false
		}
		hasRoot = hasRoot || inside == 0
	}
	return hasRoot
}

func run(name string, args ...string) {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		must(fmt.Errorf("%s %q: %w: %s", name, args, err, out))
	}
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}
