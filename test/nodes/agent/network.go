//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const gateway = "10.77.0.1"

type machineRoom struct {
	dir, system, programs string
	running               sync.Map // a node's name → its *exec.Cmd
}

// network serves the test's requests, one line on each connection, until standard input
// closes. When it ends, the kernel ends every process of the lab and frees the nodes' files.
func network(dir, system, programs string) {
	socket := os.NewFile(3, "socket")
	listener, err := net.FileListener(socket)
	must(err)
	must(socket.Close())
	mount("sysfs", "/sys", "")
	mount("cgroup2", "/sys/fs/cgroup", "")
	mount("tmpfs", dir+"/roots", "mode=755")
	run("ip", "link", "set", "lo", "up")
	run("ip", "link", "add", "br0", "address", "02:00:00:00:00:01", "up", "type", "bridge")
	run("ip", "address", "add", gateway+"/24", "dev", "br0")
	go balance(gateway+":6443", "10.77.0.11:6443", "10.77.0.12:6443", "10.77.0.13:6443")
	go serve(listener, (&machineRoom{dir: dir, system: system, programs: programs}).answer)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func serve(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		must(err)
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

// answer does what is asked, and sends an empty line if that worked.
func (m *machineRoom) answer(conn net.Conn) {
	var verb, name, address string
	line, _ := bufio.NewReader(conn).ReadString('\n')
	_, _ = fmt.Sscan(line, &verb, &name, &address)
	switch verb {
	case "boot":
		m.boot(name, address)
		fmt.Fprintln(conn)
	case "halt":
		if node, ok := m.running.LoadAndDelete(name); ok {
			halt(node.(*exec.Cmd))
		}
		fmt.Fprintln(conn)
	case "dial":
		server, err := net.DialTimeout("tcp", name, 5*time.Second)
		if err != nil {
			fmt.Fprintln(conn, err)
			return
		}
		fmt.Fprintln(conn)
		splice(conn, server)
	}
}

func (m *machineRoom) boot(name, address string) {
	root := m.dir + "/roots/" + name
	if _, err := os.Stat(root); err != nil {
		m.install(root, name, address)
	}
	cgroup, err := os.MkdirTemp("/sys/fs/cgroup", name+"-")
	must(err)
	must(os.Chmod(cgroup, 0o755))
	cmd := exec.Command("/proc/self/exe", "node", root, name, address)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWCGROUP,
	}
	plugged, err := cmd.StdinPipe()
	must(err)
	must(startIn(cgroup, cmd))
	m.running.Store(name, cmd)
	// The same hardware address after each boot keeps the neighbours' tables right.
	pid, mac := strconv.Itoa(cmd.Process.Pid), append(net.HardwareAddr{2, 0}, net.ParseIP(address).To4()...)
	run("ip", "link", "add", "v"+pid, "master", "br0", "up", "type", "veth", "peer", "name", "eth0", "address", mac.String(), "netns", pid)
	must(plugged.Close())
}

// halt ends a node and unplugs it. Half-closed sockets can keep its network alive for minutes,
// and that would refuse the connections that are meant for its next boot.
func halt(node *exec.Cmd) {
	card := "v" + strconv.Itoa(node.Process.Pid)
	_ = node.Process.Kill()
	_ = node.Wait()
	_ = exec.Command("ip", "link", "delete", card).Run() // It may have gone with the namespace.
}

func splice(client, server net.Conn) {
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}
