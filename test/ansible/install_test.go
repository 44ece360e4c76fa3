package ansible_test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// install replaces the lab's link to the checkout with an installed collection, and returns its folder.
func install(t *testing.T, l *lab.Lab, source string) string {
	t.Helper()
	installed := l.Path("collections/ansible_collections/certwright/kube")
	must(t, os.RemoveAll(installed))
	l.Exec(l.AnsibleCommand("ansible-galaxy", "collection", "install", "--no-deps", "--no-cache", source)).OK()
	return installed
}

// siteWithoutGo runs site on a controller whose PATH lacks the Go toolchain.
func siteWithoutGo(t *testing.T, l *lab.Lab, inventory string) *lab.Play {
	t.Helper()
	path := t.TempDir()
	for _, folder := range []string{filepath.Dir(l.Tool("ssh")), "/usr/bin", "/bin"} {
		programs, _ := filepath.Glob(folder + "/*")
		for _, program := range programs {
			if name := filepath.Base(program); name != "go" {
				_ = os.Symlink(program, filepath.Join(path, name)) // Several folders may have it.
			}
		}
	}
	cmd := l.AnsibleCommand("ansible-playbook", "-i", inventory, "certwright.kube.site")
	cmd.Env = append(cmd.Env, "PATH="+path)
	return l.Exec(cmd).Play()
}

// repositoryOfCheckout makes a repository of the work tree as it is now, committed or not.
func repositoryOfCheckout(l *lab.Lab) string {
	repository := l.Path("repository.git")
	l.Run(l.Tool("git"), "init", "--bare", repository).OK()
	for _, command := range []string{"add --all", "-c user.name=test -c user.email=test@example.org commit --message=test"} {
		l.Run(l.Tool("git"), append([]string{"--git-dir", repository, "--work-tree", l.Checkout()}, strings.Fields(command)...)...).OK()
	}
	return repository
}

// dist runs scripts/dist.sh in a clone for Linux on both architectures, into the lab's folder dist.
func dist(l *lab.Lab, clone string, args ...string) {
	cmd := l.Command(clone+"/scripts/dist.sh", args...)
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(l.Tool("ansible-playbook", l.Ansible))+":"+os.Getenv("PATH"),
		"DIST_DIR="+l.Path("dist"), "PLATFORMS=linux-amd64 linux-arm64", "POD_SECURITY_PLATFORMS=linux-"+runtime.GOARCH)
	l.Exec(cmd).OK()
}

func TestInstallFromTarballs(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	clone := l.Path("clone")
	l.Run(l.Tool("git"), "clone", repositoryOfCheckout(l), clone).OK()
	// The native binaries are current, and slow to link again.
	l.Run("cp", "-a", filepath.Dir(l.Binary()), clone).OK()
	l.WriteFile(clone+"/playbooks/forgotten/ca.pem", "untracked")
	t.Run("one", func(t *testing.T) { installOneTarball(t, clone) })
	t.Run("galaxy", func(t *testing.T) { installGalaxyTarballs(t, clone) })
}

func installOneTarball(t *testing.T, clone string) {
	l := lab.New(t)
	dist(l, clone)
	tarballs, _ := filepath.Glob(l.Path("dist/certwright-kube-*.tar.gz"))
	if len(tarballs) != 1 {
		t.Fatalf("dist holds %q", tarballs)
	}

	allowed := regexp.MustCompile(`^((MANIFEST|FILES)\.json|(README|CHANGELOG)\.md|LICENSE|bin/sources|internal/sys/launch/launch\.sh|bin/\w+-\w+/certwright(-node|-pod-security)?|` +
		`(docs|examples|inventory-examples|meta|playbooks|plugins|roles)/.*\.(md|yml|ini|py|j2|png|svg|service|timer)|.*/)$`)
	files := strings.Fields(l.Run("tar", "-tzf", tarballs[0]).OK().Stdout)
	if odd := slices.DeleteFunc(files, allowed.MatchString); len(odd) > 0 {
		t.Errorf("the tarball holds %q", odd)
	}

	l.Ansible = lab.AnsibleOldest
	installed := install(t, l, tarballs[0])
	for name, machine := range map[string]elf.Machine{
		"linux-amd64/certwright": elf.EM_X86_64, "linux-amd64/certwright-node": elf.EM_X86_64,
		"linux-arm64/certwright": elf.EM_AARCH64, "linux-arm64/certwright-node": elf.EM_AARCH64,
	} {
		binary, err := elf.Open(filepath.Join(installed, "bin", name))
		must(t, err)
		if binary.Machine != machine || binary.Section(".interp") != nil {
			t.Errorf("%s is for %v, or is not static", name, binary.Machine)
		}
		must(t, binary.Close())
	}
	hosts := l.Hosts("etcd", 2, lab.HostOptions{NoPython: true})
	inventory := l.Inventory(lab.Groups{"etcd": hosts}, nil)
	siteWithoutGo(t, l, inventory).Changed(hosts...)
	served(l, l.CADir, hosts...)
	if cached := l.Snapshot(hosts[0].Cache).Files(); len(cached) != 1 || !strings.Contains(cached[0], "certwright-node-") {
		t.Errorf("a member was sent %q", cached)
	}
	playbook(l, inventory, `
- hosts: localhost
  gather_facts: false
  tasks:
    - certwright.kube.pod_security: {kubeconfig: /none, stat: planned}
`).Fails(`did you mean \"state\"`)
}

func TestInstallFromGitBuildsAndNeverRunsAStaleBinary(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	installed := install(t, l, "git+file://"+repositoryOfCheckout(l))
	hosts := l.Hosts("etcd", 3, lab.HostOptions{NoPython: true})
	inventory := l.Inventory(lab.Groups{"etcd": hosts}, nil)

	siteWithoutGo(t, l, inventory).Fails("Go is not on PATH", "release tarball")
	first := playbook(l, inventory, `
- hosts: etcd
  gather_facts: false
  tasks:
    - certwright.kube.cluster_ca: {path: "{{ pki_root }}"}
      check_mode: true
`).Changed(hosts...)
	if n := strings.Count(first.Output, "Building certwright"); n != 1 {
		t.Errorf("three workers built %d times\n%s", n, first.Output)
	}
	l.Site(inventory).Changed(hosts...)
	served(l, l.CADir, hosts...)
	siteWithoutGo(t, l, inventory).Unchanged()

	source := filepath.Join(installed, "cmd/certwright/main.go")
	l.WriteFile(source, l.ReadFile(source)+"\nfunc init() { println(\"edited\") }\n")
	siteWithoutGo(t, l, inventory).Fails("no up-to-date certwright")
	l.Site(inventory).Unchanged()
	if cached := l.Snapshot(hosts[0].Cache).Files(); len(cached) != 2 {
		t.Errorf("after an edit the host's cache holds %q", cached)
	}
}
