// Etcd is the release of etcd that kubeadm expects. No package source has it, so the lab builds it,
// in a module of its own that keeps its dependencies apart from the tests'.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
