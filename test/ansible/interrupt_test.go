package ansible_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// bridges returns the ids of the processes "certwright bridge" that run in a folder.
func bridges(dir string) (found []int) {
	for _, id := range ids("/proc") {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", id))
		if cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", id)); cwd == dir && strings.HasSuffix(string(command), "certwright\x00bridge\x00") {
			found = append(found, id)
		}
	}
	return found
}

// ids returns the processes or threads that a folder of /proc lists.
func ids(dir string) (found []int) {
	paths, _ := filepath.Glob(dir + "/[0-9]*")
	for _, path := range paths {
		id, _ := strconv.Atoi(filepath.Base(path))
		found = append(found, id)
	}
	return found
}

func TestEndingThePlaybookStopsTheBinary(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(playbook, worker int) error{
		// A terminal signals the whole foreground group.
		"Ctrl-C": func(playbook, _ int) error { return syscall.Kill(-playbook, syscall.SIGINT) },
		"killed": func(playbook, _ int) error { return syscall.Kill(playbook, syscall.SIGKILL) },
		// The kernel may give a process's signal to any of its threads.
		"signal to a call": func(_, worker int) error {
			for _, thread := range ids(fmt.Sprintf("/proc/%d/task", worker)) {
				if thread != worker {
					return syscall.Tgkill(worker, thread, syscall.SIGTERM)
				}
			}
			return fmt.Errorf("process %d has only one thread", worker)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachAnsible(t, func(t *testing.T, l *lab.Lab) {
				stalled := l.Host("stalled", lab.HostOptions{Shell: "touch called; " + lab.Stall})
				cmd := l.AnsibleCommand("ansible-playbook", "-i", l.Inventory(lab.Groups{"etcd": {stalled}}, nil), "certwright.kube.site")
				kill, wait := l.Background(cmd)
				l.Eventually("the first call", func() error {
					_, err := os.Stat(stalled.Home + "/called")
					return err
				})
				running := bridges(l.Dir)
				if len(running) != 1 {
					t.Fatalf("found %v", running)
				}
				var worker int
				_, parent, _ := strings.Cut(l.ReadFile(fmt.Sprintf("/proc/%d/status", running[0])), "PPid:")
				_, err := fmt.Sscan(parent, &worker)
				must(t, err)

				must(t, end(cmd.Process.Pid, worker))
				l.Eventually("the binary to stop", func() error {
					if running := bridges(l.Dir); len(running) > 0 {
						return fmt.Errorf("%v is still running", running)
					}
					return nil
				})
				// Ansible has races of its own on its way out, which are not the subject here.
				kill()
				wait().Fails()
			})
		})
	}
}
