package ansible_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func owner(l *lab.Lab, h *lab.Host) uint32 { return l.Snapshot(h.Root)["server.key"].UID }

func TestCommandLineOptionsReachBothTransports(t *testing.T) {
	eachAnsible(t, func(t *testing.T, l *lab.Lab) {
		hosts := l.Hosts("member", 2, lab.HostOptions{Sudo: true, SudoPassword: sudoPassword})
		for _, h := range hosts {
			for _, name := range []string{"user", "become", "become_password", "ssh_private_key_file", "ssh_common_args"} {
				delete(h.Vars, "ansible_"+name)
			}
			delete(h.Vars, "pki_cache_dir")
		}
		// Neither ssh nor the direct transport may find the key by itself.
		key := l.Path("key")
		must(t, os.Rename(l.ClientKey, key))
		inventory := l.Inventory(lab.Groups{"etcd": hosts}, lab.Vars{"pki_ca_host": hosts[1].Name})
		options := []string{
			"-u", lab.SudoUser, "-b", "--become-password-file", l.WriteFile("password", sudoPassword), "--private-key", key, "--forks", "1",
			"--ssh-common-args", "-F /dev/null -o UserKnownHostsFile=" + l.KnownHosts + " -o IdentitiesOnly=yes",
		}

		l.WriteFile("ansible.cfg", strings.Replace(l.ReadFile("ansible.cfg"), "ssh_args =", "# ssh_args =", 1))
		first := l.Site(inventory, append(options, "-vvv")...)
		onlyChanged(t, first, hosts...)
		lacks(t, "Ansible's default ssh_args", first.Says("ControlPersist=60s").Output, " -C ")
		loseCertificate(t, hosts[0])
		onlyChanged(t, l.Site(inventory, append(options, "-e", "pki_transport=direct")...), hosts[0])
		served(l, l.CADir, hosts...)
		// Both transports give the binary the same name in root's default cache.
		if cached := l.Snapshot(hosts[0].Outside("/var/lib/certwright/bin")).Files(); len(cached) != 1 || owner(l, hosts[0]) != 0 {
			t.Errorf("the cache holds %q, and the key belongs to %d", cached, owner(l, hosts[0]))
		}
	})
}

// fixedTask gives ansible-core 2.20 the executor of 2.21 (lib/ansible/executor/task_executor.py),
// whose task is always that of the TaskContext, whatever it was made with.
const fixedTask = `
from ansible._internal._task import TaskContext
from ansible.executor.task_executor import TaskExecutor
from ansible.plugins.callback import CallbackBase

TaskExecutor._task = property(lambda self: TaskContext.current().task, lambda self, task: None)

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "fixed_task"
`

func TestKeywordsAreTemplatedForEachHost(t *testing.T) {
	eachAnsible(t, func(t *testing.T, l *lab.Lab) {
		// The second host's account is unprivileged, and the third's ssh insists on a terminal.
		root, account := l.Host("root", lab.HostOptions{Sudo: true}), l.Host("account", lab.HostOptions{Sudo: true, Accounts: []string{"etcd"}})
		login := l.Host("login", lab.HostOptions{Sudo: true})
		login.Vars["ansible_ssh_extra_args"] = "-tt"
		account.Vars["ansible_user"] = "root"
		hosts := []*lab.Host{root, account, login}
		for h, id := range map[*lab.Host]int{account: lab.FirstAccountID, login: lab.SudoUserID} {
			must(t, os.Chown(h.Dir, id, id))
		}
		for _, h := range hosts {
			delete(h.Vars, "ansible_become")
			h.Vars["ansible_system_tmpdirs"] = []string{h.Temp}
			h.Vars["pki_cache_dir"] = "~/cache"
		}

		if l.Ansible == lab.AnsibleNewest {
			l.WriteFile("callback_plugins/fixed_task.py", fixedTask)
		}
		inventory := l.Inventory(lab.Groups{"etcd": hosts}, nil)
		play := playbook(l, inventory, `
- hosts: etcd
  gather_facts: false
  become: "{{ inventory_hostname not in ('login', 'localhost') }}"
  tasks:
    - environment: {HOME: "`+l.Dir+`/hosts/{{ inventory_hostname }}"}
      block:
        - import_role: {name: certwright.kube.pki}
          become_user: "{{ 'etcd' if inventory_hostname == 'account' else 'root' }}"
`, "-vvv")
		onlyChanged(t, play, hosts...)
		keptSecrets(t, l, play, hosts...)

		// The direct transport comes to the same users, and through the environment to the same cache.
		must(t, os.RemoveAll(root.Cache))
		l.Playbook(inventory, l.Path("play.yml"), "-e", "pki_transport=direct", "--limit", "root,account").Unchanged()
		for h, want := range map[*lab.Host]uint32{root: 0, account: lab.FirstAccountID, login: lab.SudoUserID} {
			if cached := l.Snapshot(h.Cache).Files(); owner(l, h) != want || len(cached) != 1 {
				t.Errorf("on %s the key belongs to %d, want %d, and the cache holds %q", h.Name, owner(l, h), want, cached)
			}
		}
	})
}

func TestCacheGuards(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	foreign, noexec := l.Host("foreign", lab.HostOptions{Sudo: true}), l.Host("noexec", lab.HostOptions{Private: true})
	shared := l.Hosts("shared", 3, lab.HostOptions{SharedHome: true})
	must(t, errors.Join(os.Mkdir(foreign.Cache, 0o700), os.Chown(foreign.Cache, lab.SudoUserID, lab.SudoUserID), os.Mkdir(noexec.Cache, 0o700)))
	l.SSH(noexec, "mount -t tmpfs -o noexec,mode=700 tmpfs "+noexec.Cache).OK()

	play := playbook(l, l.Inventory(lab.Groups{"etcd": append(shared, foreign, noexec)}, nil), `
- hosts: etcd
  gather_facts: false
  tasks:
    - certwright.kube.cluster_ca: {path: "{{ pki_root }}"}
`)
	play.Fails(foreign.Cache+" or its binary belongs to another user", noexec.Cache+" does not let programs run (is it mounted noexec?)", "set pki_cache_dir")
	keptSecrets(t, l, play, foreign, noexec)
	for _, h := range shared {
		if play.Recap[h.Name].Changed != 1 {
			t.Errorf("%s did not run\n%s", h.Name, play.Output)
		}
	}
	if got, left := l.Snapshot(shared[0].Cache).Files(), l.Snapshot(foreign.Cache).Files(); len(got) != 1 || len(left) != 0 {
		t.Errorf("the shared cache holds %q, and the refused one %q", got, left)
	}
}
