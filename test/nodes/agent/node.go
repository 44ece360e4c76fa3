//go:build linux

package main

import (
	"embed"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// etc is what a node has in /etc beyond Debian's defaults.
//
//go:embed etc
var etc embed.FS

// masked units need hardware or real privileges, or would only use up the processor.
var masked = strings.Fields(`getty.target console-getty.service systemd-logind.service systemd-journald-audit.socket
	systemd-sysctl.service systemd-modules-load.service systemd-binfmt.service systemd-pstore.service systemd-remount-fs.service
	dev-hugepages.mount sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount
	proc-sys-fs-binfmt_misc.automount apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer
	e2scrub_all.timer e2scrub_reap.service`)

// install makes a node's file system. All nodes share most of /usr, and cannot write it.
func (m *machineRoom) install(root, name, address string) {
	must(os.Mkdir(root, 0o755))
	entries, err := os.ReadDir(m.system)
	must(err)
	for _, entry := range entries {
		if entry.Name() != "usr" && entry.Name() != "dev" {
			run("cp", "-a", filepath.Join(m.system, entry.Name()), root)
		}
	}
	share(m.system+"/usr", root+"/usr")
	for _, own := range []string{"/usr/local", "/usr/libexec"} {
		mount("tmpfs", root+own, "mode=755")
		run("cp", "-a", m.system+own, root+"/usr")
	}
	share(m.programs+"/images", root+"/opt/images/kubernetes")
	share(m.dir+"/images", root+"/opt/images/lab")
	for _, program := range []string{"kubeadm", "kubelet", "kubectl", "etcd"} {
		bindFile(m.programs+"/bin/"+program, root+"/usr/local/bin/"+program)
	}
	bindFile(m.dir+"/agent", root+"/usr/local/bin/agent")

	fill := strings.NewReplacer("@NAME@", name, "@ADDRESS@", address, "@NUMBER@", fmt.Sprint(net.ParseIP(address).To4()[3]))
	must(fs.WalkDir(etc, ".", func(path string, _ fs.DirEntry, _ error) error {
		if text, err := etc.ReadFile(path); err == nil {
			write(filepath.Join(root, path), fill.Replace(string(text)))
		}
		return nil
	}))
	key, err := os.ReadFile(m.dir + "/authorized_keys")
	must(err)
	write(root+"/root/.ssh/authorized_keys", string(key))
	write(root+"/home/admin/.ssh/authorized_keys", string(key))
	write(root+"/etc/machine-id", "")
	must(os.Symlink("../kubelet.service", root+"/etc/systemd/system/multi-user.target.wants/kubelet.service"))
	for _, unit := range masked {
		must(os.Symlink("/dev/null", root+"/etc/systemd/system/"+unit))
	}
}

// becomeNode waits for its network card, moves into the node's file system, and turns into systemd.
func becomeNode(root, name, address string) {
	_, _ = io.Copy(io.Discard, os.Stdin)
	must(syscall.Sethostname([]byte(name)))
	run("ip", "link", "set", "lo", "up")
	run("ip", "link", "set", "eth0", "up")
	run("ip", "address", "add", address+"/24", "dev", "eth0")
	run("ip", "route", "add", "default", "via", gateway)

	bind(root, root)
	must(os.Chdir(root))
	mount("proc", "proc", "")
	mount("sysfs", "sys", "") // Writable, or runc cannot start a privileged pod.
	mount("cgroup2", "sys/fs/cgroup", "")
	mount("tmpfs", "run", "mode=755")
	mount("tmpfs", "dev", "mode=755")
	mount("devpts", "dev/pts", "newinstance,ptmxmode=666,mode=620,gid=5")
	must(os.Symlink("pts/ptmx", "dev/ptmx"))
	write("dev/console", "")
	for _, device := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		bindFile("/dev/"+device, "dev/"+device)
	}
	must(os.WriteFile("proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	must(syscall.PivotRoot(".", "mnt"))
	must(syscall.Unmount("/mnt", syscall.MNT_DETACH))
	must(syscall.Mount("", "/", "", syscall.MS_SHARED|syscall.MS_REC, ""))
	must(syscall.Exec("/lib/systemd/systemd", []string{"/lib/systemd/systemd"}, []string{"container=lab"}))
}

func mount(kind, target, options string) {
	must(os.MkdirAll(target, 0o755))
	must(os.NewSyscallError("mounting "+target, syscall.Mount(kind, target, kind, 0, options)))
}

func bind(source, target string) {
	must(os.NewSyscallError("binding "+target, syscall.Mount(source, target, "", syscall.MS_BIND|syscall.MS_REC, "")))
}

func bindFile(source, target string) {
	write(target, "")
	bind(source, target)
}

// share shows a folder of the machine, read-only.
func share(source, target string) {
	must(os.MkdirAll(target, 0o755))
	run("mount", "--bind", "-o", "ro", source, target)
}

func write(path, content string) {
	must(os.MkdirAll(filepath.Dir(path), 0o755))
	_ = os.Remove(path) // It may be a link.
	must(os.WriteFile(path, []byte(content), 0o644))
}
