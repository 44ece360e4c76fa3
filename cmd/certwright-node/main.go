// Command certwright-node is all that a cluster host is sent: it answers the roles' messages
// and runs the modules for members. Every byte of it goes to every host, so it links only that.
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/certwright/certwright/internal/ansible/dispatch"
	"github.com/certwright/certwright/internal/node"
	"github.com/certwright/certwright/modules/member"
)

const name = "certwright-node"

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "module":
		table := dispatch.Table{Modules: member.Modules, Messages: node.Handlers}
		if !table.Serve(dispatch.Interruptible(name), args[1], args[2], os.Stdin, os.Stdout) {
			os.Exit(1)
		}
	case len(args) == 1 && args[0] == "version":
		fmt.Println(name, dispatch.Version, runtime.GOOS+"/"+runtime.GOARCH)
	default:
		fmt.Fprintln(os.Stderr, "certwright-node is the part of certwright that runs on cluster hosts, where the roles start it. The command line is certwright.")
		os.Exit(2)
	}
}
