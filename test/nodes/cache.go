package nodes

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/certwright/certwright/test/lab"
)

// account owns the nodes when root starts the lab.
const account = "certwright-lab"

// recipe is part of the cache's keys. Raise it when buildSystem or buildPrograms changes.
const recipe = "1"

var packages = []string{
	"systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "containerd", "runc", "containernetworking-plugins",
	"iptables", "iproute2", "conntrack", "procps", "openssl", "curl", "ca-certificates", "mawk", "netbase",
}

// supplies are what nodes are made of. They take minutes to make, and so are kept between runs.
type supplies struct {
	// system is a Debian root file system. programs holds bin/ and images/.
	system, programs string
	// version is Kubernetes' release, such as v1.34.3.
	version string
	// uid is the ordinary user that is root on the nodes. A command that follows
	// isolate runs as that user, in new namespaces.
	uid     int
	isolate []string

	lab *lab.Lab
	t   lab.TB
	dir string
}

// Prepare installs and builds whatever nodes need and this machine lacks. [Boot] does so too.
func Prepare(t lab.TB) { prepare(t, lab.New(t)) }

func prepare(t lab.TB, l *lab.Lab) *supplies {
	t.Helper()
	s := &supplies{lab: l, t: t, dir: cacheFolder(t), uid: os.Geteuid()}
	check(t, os.MkdirAll(s.dir, 0o755))
	lock, err := os.Create(filepath.Join(s.dir, "lock"))
	check(t, err)
	defer lock.Close()
	check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	s.findOwner()
	s.version = strings.TrimSpace(l.Run(l.Tool("kubeadm", lab.KubeNewest), "version", "-o", "short").OK().Stdout)
	s.system = s.cached("system", s.buildSystem, recipe, strings.Join(packages, " ")) + "/root"
	s.programs = s.cached("programs", s.buildPrograms, s.system, s.version, l.ReadFile(l.Checkout("test/nodes/etcd/go.mod")))
	return s
}

func cacheFolder(t lab.TB) string {
	if os.Geteuid() == 0 {
		return "/var/cache/certwright-nodes" // The account cannot enter root's home.
	}
	dir, err := os.UserCacheDir()
	check(t, err)
	return filepath.Join(dir, "certwright-nodes")
}

func (s *supplies) findOwner() {
	s.lab.Tool("newuidmap")
	s.lab.Tool("ip")
	if s.uid == 0 {
		if _, err := user.Lookup(account); err != nil {
			s.lab.Run(s.lab.Tool("useradd"), "--no-create-home", "--shell", "/usr/sbin/nologin", account).OK()
		}
		owner, err := user.Lookup(account)
		check(s.t, err)
		s.uid, err = strconv.Atoi(owner.Uid)
		check(s.t, err)
		s.isolate = []string{s.lab.Tool("setpriv"), "--reuid", owner.Uid, "--regid", owner.Gid, "--clear-groups"}
	}
	s.isolate = append(s.isolate, "env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", s.lab.Tool("unshare"),
		"--user", "--map-root-user", "--map-auto", "--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid", "--mount-proc", "--kill-child")
	if out, err := s.isolated("true").CombinedOutput(); err != nil {
		s.t.Fatalf("nodes: user %d cannot make a user namespace: %s\n"+
			"That takes util-linux 2.38, a range in /etc/subuid and /etc/subgid, and a kernel that allows it.", s.uid, out)
	}
}

func (s *supplies) isolated(command ...string) *exec.Cmd {
	return s.lab.Command(s.isolate[0], slices.Concat(s.isolate[1:], command)...)
}

// cached returns a folder that build has filled, now or earlier from the same inputs.
func (s *supplies) cached(name string, build func(dir string), inputs ...string) string {
	dir := filepath.Join(s.dir, fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(strings.Join(inputs, "\n")))))
	if _, err := os.Stat(dir + "/complete"); err != nil {
		fmt.Fprintf(os.Stderr, "nodes: building %s, which takes a few minutes, once\n", dir)
		check(s.t, os.MkdirAll(dir, 0o755))
		build(dir)
		check(s.t, os.WriteFile(dir+"/complete", nil, 0o644))
	}
	return dir
}

// slow runs a step of the build, with no limit on its time.
func (s *supplies) slow(cmd *exec.Cmd) {
	s.t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("nodes: %s: %v\n%s", cmd, err, out)
	}
}

// buildSystem takes the packages from this machine's apt sources, and installs them with no network.
func (s *supplies) buildSystem(dir string) {
	mmdebstrap, scan := s.lab.Tool("mmdebstrap"), s.lab.Tool("dpkg-scanpackages")
	debs := dir + "/debs"
	check(s.t, os.MkdirAll(debs+"/partial", 0o755))
	if os.Geteuid() == 0 {
		_ = exec.Command("apt-get", "update", "-qq").Run() // One source out of reach is no matter.
	}
	s.slow(exec.Command("apt-get", slices.Concat([]string{
		"install", "-qq", "--download-only", "--no-install-recommends", "-o", "Debug::NoLocking=1", "-o", "Dir::State::status=/dev/null",
		"-o", "Dir::Cache::archives=" + debs, "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=", "?essential", "apt", "usr-is-merged",
	}, packages)...))
	index := s.lab.Command(scan, "--multiversion", ".")
	index.Dir = debs
	check(s.t, os.WriteFile(debs+"/Packages", []byte(s.lab.Exec(index).OK().Stdout), 0o644))
	check(s.t, os.Chown(dir, s.uid, -1))
	s.slow(s.isolated("rm", "-rf", dir+"/root"))
	s.slow(s.isolated(mmdebstrap, "--mode=unshare", "--variant=essential", "--include="+strings.Join(packages, ","),
		"--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr", "--aptopt=APT::Sandbox::User root", "--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
		`--customize-hook=chroot "$1" useradd --create-home --shell /bin/bash --password '*' admin`,
		`--customize-hook=mkdir "$1/usr/lib/modules"`, // kube-proxy mounts it.
		"", dir+"/root", "deb [trusted=yes] copy://"+debs+" ./"))
	check(s.t, os.RemoveAll(debs))
}

func (s *supplies) buildPrograms(dir string) {
	check(s.t, os.MkdirAll(dir+"/bin", 0o755))
	check(s.t, os.MkdirAll(dir+"/images", 0o755))
	s.lab.Run("install", s.lab.Tool("etcd", "3.6"), dir+"/bin").OK()
	for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
		s.lab.Run("install", s.lab.Tool(name, lab.KubeNewest), dir+"/bin").OK()
	}
	s.buildImages(dir)
}

func (s *supplies) compile(source, out string) {
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", out, ".")
	cmd.Dir, cmd.Env = s.lab.Checkout(source), append(os.Environ(), "CGO_ENABLED=0")
	s.slow(cmd)
}

func check(t lab.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("nodes: %v", err)
	}
}
