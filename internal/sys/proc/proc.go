// Package proc reads from Linux's /proc which processes run and since when.
// What it may not see, or where there is no /proc, it reports as absent.
package proc

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of times in /proc, whatever the kernel's own clock rate.
const tick = 10 * time.Millisecond

// A Process is one that was running when it was looked up.
type Process struct {
	PID int
	// Age is its start, counted from the boot.
	Age  time.Duration
	Args []string
}

// Same reports whether both are one process, and not merely one number.
func (p Process) Same(other Process) bool { return p.PID == other.PID && p.Age == other.Age }

// Alive reports whether the process still runs. One that has ended has no arguments, even before it is reaped.
func (p Process) Alive() bool {
	now, ok := lookUp(p.PID)
	return ok && p.Same(now) && now.Args[0] != ""
}

// Signal signals this very process, and never a later one with its number. One that has ended needs none.
func (p Process) Signal(signal os.Signal) error {
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if !p.Alive() {
		return nil
	}
	if err := handle.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Started is a time at or just before the process's start.
func (p Process) Started() time.Time { return Boot().Add(p.Age) }

// Boot is a time at or just before the machine's start, or zero if that is unknown.
func Boot() time.Time {
	now := time.Now()
	uptime, _, _ := strings.Cut(read("uptime"), " ")
	up, err := time.ParseDuration(uptime + "s")
	if err != nil {
		return time.Time{}
	}
	return now.Add(-up - tick)
}

func read(path ...string) string {
	data, _ := os.ReadFile(filepath.Join("/proc", filepath.Join(path...))) // A process may end at any moment.
	return string(data)
}

func find(match func(pid string) bool) (found []Process) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil || !match(e.Name()) {
			continue
		}
		if p, ok := lookUp(pid); ok {
			found = append(found, p)
		}
	}
	return found
}

func lookUp(pid int) (Process, bool) {
	// The name comes before these fields, and may hold anything.
	stat := read(strconv.Itoa(pid), "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 20 {
		return Process{}, false
	}
	ticks, _ := strconv.ParseInt(fields[19], 10, 64)
	return Process{PID: pid, Age: time.Duration(ticks * int64(tick)), Args: strings.Split(read(strconv.Itoa(pid), "cmdline"), "\x00")}, true
}

// Running returns the processes of a program that have one of the paths in their arguments.
func Running(program string, paths []string) []Process {
	return find(func(pid string) bool {
		name, args, _ := strings.Cut(read(pid, "cmdline"), "\x00")
		return filepath.Base(name) == program && names(pid, args, paths)
	})
}

// Using returns the processes of any program that have one of the paths in their arguments.
// For etcd, which takes each flag as a variable too, the environment counts as well.
func Using(paths []string) []Process {
	return find(func(pid string) bool {
		name, args, _ := strings.Cut(read(pid, "cmdline"), "\x00")
		if filepath.Base(name) == "etcd" {
			args += read(pid, "environ")
		}
		return names(pid, args, paths)
	})
}

func names(pid, args string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		return (strings.Contains(args, "="+path+"\x00") || strings.Contains("\x00"+args, "\x00"+path+"\x00")) && !foreign(pid, path)
	})
}

// foreign reports whether a process belongs to another host on this kernel, as in a container
// that is a node of its own. A static pod has this host's network and files, but a file that
// is mounted by itself stays the old one when it is replaced.
func foreign(pid, path string) bool {
	differ := func(theirs, ours string) bool {
		a, errA := os.Stat(theirs)
		b, errB := os.Stat(ours)
		return errA == nil && errB == nil && !os.SameFile(a, b)
	}
	return differ("/proc/"+pid+"/ns/net", "/proc/self/ns/net") ||
		(path != "" && differ("/proc/"+pid+"/root"+path, path) && !mounts(pid, path))
}

func mounts(pid, path string) bool { return strings.Contains(read(pid, "mountinfo"), " "+path+" ") }

// Mounts reports whether a file is mounted by itself for the process, which then never sees its replacement.
func (p Process) Mounts(path string) bool {
	pid := strconv.Itoa(p.PID)
	// The kernel marks the source of a mount that has been replaced since.
	return mounts(pid, path) || strings.Contains(read(pid, "mountinfo"), path+"//deleted ")
}

// Named returns the processes of a program on this host's network, whatever their arguments.
func Named(program string) []Process {
	return find(func(pid string) bool {
		name, _, _ := strings.Cut(read(pid, "cmdline"), "\x00")
		return filepath.Base(name) == program && !foreign(pid, "")
	})
}

// Socket names the socket that listens at an address, or is "". The name changes when a
// program starts again, and needs no privilege to read.
func Socket(address string) string {
	want, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return ""
	}
	var wildcard string
	for fields := range listening {
		host, port, _ := strings.Cut(fields[1], ":")
		ip, _ := hex.DecodeString(host)
		if n, _ := strconv.ParseUint(port, 16, 16); int(n) != want.Port {
			continue
		}
		for word := range slices.Chunk(ip, 4) {
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		if want.IP.Equal(ip) {
			return fields[9]
		}
		if net.IP(ip).IsUnspecified() {
			wildcard = fields[9]
		}
	}
	return wildcard
}

// listening yields the fields of each listening socket's line. The kernel lists those first, and
// walks its whole table of connections for a reader that asks for more, so this reads a line at a time.
func listening(yield func([]string) bool) {
	const state, lineSize = "0A", 192
	for _, name := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		file, err := os.Open(name)
		if err != nil {
			continue
		}
		defer file.Close()
		lines := bufio.NewScanner(file)
		lines.Buffer(make([]byte, lineSize), bufio.MaxScanTokenSize)
		for lines.Scan(); lines.Scan(); { // The first is the heading.
			fields := strings.Fields(lines.Text())
			if len(fields) < 10 || fields[3] != state {
				break
			}
			if !yield(fields) {
				return
			}
		}
	}
}

// Holding returns the processes that have a socket open.
func Holding(socket string) []Process {
	if socket == "" {
		return nil
	}
	return find(func(pid string) bool {
		dir := filepath.Join("/proc", pid, "fd")
		fds, _ := os.ReadDir(dir)
		return slices.ContainsFunc(fds, func(fd os.DirEntry) bool {
			target, _ := os.Readlink(filepath.Join(dir, fd.Name()))
			return target == "socket:["+socket+"]"
		})
	})
}

// Is reports whether the process runs a program. k3s renames itself "k3s server".
func (p Process) Is(program string) bool {
	name, _, _ := strings.Cut(filepath.Base(p.Args[0]), " ")
	return name == program
}

// Flag returns the value that counts for one of the process's flags, or "".
func (p Process) Flag(name string) string { return Flag(p.Args, name) }

// Getenv returns a variable of the environment that the process was started with, or "".
func (p Process) Getenv(name string) string {
	for entry := range strings.SplitSeq(read(strconv.Itoa(p.PID), "environ"), "\x00") {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
