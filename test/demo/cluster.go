package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/certwright/certwright/test/nodes"
)

func (d *demo) cluster() {
	d.step("Boot three control planes and a worker, each with systemd, containerd and a kubelet")
	d.Run(d.Checkout("scripts/build.sh"), "certwright").OK()
	c := nodes.Boot(d.t, "cp1", "cp2", "cp3", "w1")
	c.Ansible = d.Ansible
	inventory := c.Inventory(nil)
	play := func(playbook string, args ...string) {
		args = append([]string{"certwright.kube." + playbook}, args...)
		fmt.Println("$ ansible-playbook -i INVENTORY", strings.Join(args, " "))
		cmd := c.AnsibleCommand("ansible-playbook", append(args, "-i", inventory)...)
		cmd.Stdout = os.Stdout
		c.Exec(cmd).OK()
	}
	underLoad := func(playbook string, args ...string) {
		showCertificate(c)
		stop := c.Watch()
		play(playbook, args...)
		report := stop()
		showCertificate(c)
		fmt.Println("What the cluster's users saw, in", report)
		if len(report.FailedTwice)+report.LostWrites+len(report.NotReady) > 0 {
			d.t.Fatalf("The cluster's users noticed.")
		}
	}

	d.step("Issue and install the PKI")
	play("site")

	d.step("Run kubeadm init and join, and start pods that call the API each second (about two minutes)")
	c.Form()
	fmt.Println(c.Kubectl("get pods --all-namespaces --output wide"))

	d.step("Renew every certificate")
	underLoad("renew", "-e", "pki_force=true")

	d.step("Replace all three CAs (about two minutes)")
	underLoad("rotate_ca", "-e", "pki_restart_pods=true")
	fmt.Println("\nIt works. For your own hosts, start from inventory-examples/kubeadm.yml.")
}

func showCertificate(c *nodes.Cluster) {
	fmt.Println("The API's certificate:", c.Node("cp1").Run("openssl s_client -connect "+nodes.Endpoint+" </dev/null 2>/dev/null | openssl x509 -noout -serial -issuer | xargs"))
}
