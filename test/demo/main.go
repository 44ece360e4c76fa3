// Demo runs the real playbook against hosts on loopback addresses, starts a cluster on the
// files that it installed, and shows that the cluster works. It needs no root and leaves nothing.
// The demo "cluster" does the same on whole nodes, and goes on to renew and rotate.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/certwright/certwright/test/lab"
)

func main() {
	demos := map[string]func(*demo){"etcd": (*demo).etcd, "kubernetes": (*demo).kubernetes, "cluster": (*demo).cluster}
	if len(os.Args) != 2 || demos[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: demo etcd|kubernetes|cluster")
		os.Exit(2)
	}
	lab.Main(func(t lab.TB) {
		d := &demo{Lab: lab.New(t), t: t}
		d.Ansible = lab.AnyVersion
		demos[os.Args[1]](d)
	})
}

type demo struct {
	*lab.Lab
	t     lab.TB
	steps int
}

func (d *demo) etcd() {
	example := d.prepare("etcd.yml")
	members := example.EtcdMembers()
	d.step("Issue and install the PKI")
	d.site(example).Changed(members...)
	d.list(members[0])

	d.step("Start a three-member etcd with mutual TLS on those files")
	etcd := d.Etcd(lab.Nodes(example.Layout, members...)...)
	client := etcd.Members[0].Client
	etcdctl := func(args ...string) *lab.Result { return show("etcdctl", args, d.Etcdctl(etcd, client, args...)) }
	etcdctl("endpoint", "health").OK()

	d.step("Write a key and read it back")
	etcdctl("put", "greeting", "hello").OK()
	etcdctl("get", "greeting").OK("hello")

	d.step("A client without a certificate is refused")
	client.Cert, client.Key = "", ""
	etcdctl("--command-timeout=2s", "get", "greeting").Fails()
	// etcdctl reports only that it gave up, and the reason is in the member's log.
	d.Eventually("etcd to log the refusal", func() error {
		for line := range strings.Lines(etcd.Members[0].Log()) {
			if strings.Contains(line, "provide a certificate") {
				fmt.Print("etcd's log: ", line)
				return nil
			}
		}
		return fmt.Errorf("its log is:\n%s", etcd.Members[0].Log())
	})

	d.step("A second run changes nothing")
	d.site(example).Unchanged()
	fmt.Println("It works. For your own hosts, start from inventory-examples/etcd.yml.")
}

func (d *demo) kubernetes() {
	example := d.prepare("kubeadm.yml")
	members := example.EtcdMembers()
	d.step("Issue and install the PKI of a kubeadm cluster")
	d.site(example).Changed(members...)
	d.list(members[0])

	d.step("A second run changes nothing")
	d.site(example).Unchanged()

	d.step("Start etcd, kube-apiserver, kube-controller-manager and kube-scheduler on those files")
	nodes := lab.Nodes(example.Layout, members...)
	api := d.APIServer(nodes[0], d.Etcd(nodes...), lab.KubeOptions{})
	d.ControllerManager(api, lab.KubeOptions{})
	d.Scheduler(api, lab.KubeOptions{})

	d.step("Talk to it with the installed kubeconfigs")
	kubectl := func(h *lab.Host, kubeconfig string, args ...string) *lab.Result {
		return show(h.Name+": kubectl --kubeconfig "+kubeconfig, args, d.Kubectl(api, h.File(kubeconfig), args...))
	}
	worker := example.Groups["workers"][0]
	kubectl(worker, "kubelet.conf", "auth", "whoami").OK("system:node:" + worker.Name)
	kubectl(members[0], "super-admin.conf", "auth", "whoami").OK("kubernetes-super-admin")
	kubectl(members[0], "super-admin.conf", "get", "leases", "-n", "kube-system").OK("kube-controller-manager", "kube-scheduler")
	kubectl(members[0], "super-admin.conf", "get", "namespaces").OK("kube-system")
	fmt.Println("\nIt works. For your own hosts, start from inventory-examples/kubeadm.yml.")
}

func (d *demo) prepare(inventory string) *lab.Example {
	d.step("Start an sshd on loopback for each host of inventory-examples/" + inventory)
	d.Run(d.Checkout("scripts/build.sh"), "certwright").OK()
	example := d.Example(inventory)
	for _, h := range example.Groups["all"] {
		fmt.Printf("%-8s %s (no Python, no openssl)\n", h.Name, h.Endpoint())
	}
	return example
}

func (d *demo) site(example *lab.Example) *lab.Play {
	fmt.Println("$ ansible-playbook -i INVENTORY certwright.kube.site")
	cmd := d.AnsibleCommand("ansible-playbook", "-i", example.Inventory, "certwright.kube.site")
	cmd.Stdout = os.Stdout
	return d.Exec(cmd).Play()
}

func (d *demo) list(h *lab.Host) {
	fmt.Printf("%s now has:\n", h.Name)
	tree := d.Snapshot(h.Root)
	for _, name := range tree.Files() {
		fmt.Printf("  %v %s\n", tree[name].Mode, name)
	}
}

func (d *demo) step(title string) {
	d.steps++
	fmt.Printf("\n== %d. %s\n", d.steps, title)
}

func show(program string, args []string, result *lab.Result) *lab.Result {
	fmt.Println("$", program, strings.Join(args, " "))
	for line := range strings.Lines(result.Output) {
		if !strings.HasPrefix(line, `{"level":`) { // etcdctl's log of its retries
			fmt.Print(line)
		}
	}
	return result
}
