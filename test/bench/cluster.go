package main

import (
	"os"
	"os/exec"
	"time"

	"github.com/certwright/certwright/test/lab"
)

// A cluster is SSH hosts with three certificates each, and their CA on the controller.
type cluster struct {
	*bench
	hosts     []*lab.Host
	inventory string
}

func (b *bench) cluster(hosts []*lab.Host) *cluster {
	return &cluster{b, hosts, b.Inventory(lab.Groups{"etcd": hosts}, nil)}
}

// ansible gives every contender Ansible at its best: pipelining, and the lab's 30 forks
// and ControlPersist. Connections stay open between runs, however long a peer takes.
func (c *cluster) ansible(program string, args ...string) *exec.Cmd {
	cmd := c.AnsibleCommand(program, append([]string{"-i", c.inventory}, args...)...)
	cmd.Env = append(cmd.Env, "ANSIBLE_PIPELINING=true", "ANSIBLE_SSH_ARGS=-F /dev/null -o ControlMaster=auto -o ControlPersist=900s")
	return cmd
}

func (c *cluster) ping() { c.Exec(c.ansible("ansible", "etcd", "-m", "ping")).OK() }

func (c *cluster) site(args ...string) *lab.Play {
	return c.Exec(c.ansible("ansible-playbook", append(args, "certwright.kube.site")...)).Play()
}

func (c *cluster) apply(says string) usage {
	result, u := c.metered(c.Command(c.Binary(), "apply", "-i", c.inventory))
	result.OK(says)
	return u
}

// wipe removes the CA and all certificates, and leaves the hosts' cached binaries.
func (c *cluster) wipe() {
	c.check(os.RemoveAll(c.CADir))
	for _, h := range c.hosts {
		c.check(os.RemoveAll(h.Root))
		c.check(os.RemoveAll(h.State))
	}
}

// wipeCaches is wipe that removes the cached binaries too.
func (c *cluster) wipeCaches() {
	c.wipe()
	for _, h := range c.hosts {
		c.check(os.RemoveAll(h.Cache))
	}
}

func (c *cluster) firstSite() time.Duration {
	c.wipe()
	return timed(func() { c.site().Changed(c.hosts...) })
}

func (c *cluster) idleSite() time.Duration { return timed(func() { c.site().Unchanged() }) }
