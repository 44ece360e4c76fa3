// Labctl gives molecule's playbooks the lab. DIR is the scenario's ephemeral folder.
//
//	labctl create DIR EXAMPLE ANSIBLE   start the hosts of a file in inventory-examples/, and return
//	labctl verify DIR                   judge their files with openssl and a real etcd
//	labctl verify-api DIR               the same for the first host alone, and with a real API server
//	labctl load DIR                     start etcd on them, and a client that keeps writing
//	labctl unload DIR                   judge what that client saw of a renewal and a rotation
//	labctl destroy DIR                  stop them
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/certwright/certwright/test/lab"
)

// A scenario is what the serving process tells the later steps. Its file also keeps that process alive.
type scenario struct {
	// Trees holds all that was installed on each host.
	Trees []string
	Etcd  []lab.Node
}

const (
	scenarioFile = "lab.json"
	lockFile     = "lab.lock"
	// lifetime ends a lab that nobody destroyed.
	lifetime = 4 * time.Hour
)

func main() {
	lab.Main(func(t lab.TB) {
		switch args := os.Args[1:]; {
		case len(args) == 4 && args[0] == "create":
			check(t, errors.Join(destroy(args[1]), create(args[1:])))
		case len(args) == 4 && args[0] == "serve":
			serve(t, args[1], args[2], args[3])
		case len(args) == 2 && (args[0] == "verify" || args[0] == "verify-api"):
			verify(t, args[1], args[0] == "verify-api")
		case len(args) == 2 && (args[0] == "load" || args[0] == "unload"):
			ask(t, args[1], args[0])
		case len(args) == 2 && args[0] == "destroy":
			check(t, destroy(args[1]))
		default:
			t.Fatalf("usage: labctl create DIR EXAMPLE ANSIBLE | verify DIR | verify-api DIR | load DIR | unload DIR | destroy DIR")
		}
	})
}

func check(t lab.TB, err error) {
	if err != nil {
		t.Fatalf("labctl: %v", err)
	}
}

// create starts the serving process, which closes its standard output when the hosts are up.
func create(args []string) error {
	log, err := os.Create(filepath.Join(args[0], "lab.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(os.Args[0], append([]string{"serve"}, args...)...)
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if said, _ := io.ReadAll(out); len(said) == 0 {
		why, _ := os.ReadFile(log.Name())
		return fmt.Errorf("the hosts did not start: %s", why)
	}
	return nil
}

func serve(t lab.TB, dir, example, ansible string) {
	held, err := lock(dir)
	check(t, err)
	t.Cleanup(func() { _ = held.Close() })
	l := lab.New(t)
	l.Ansible = ansible
	e := l.Example(example)

	// .config/molecule/config.yml points Ansible at these.
	links := map[string]string{
		"collections":          l.Path("collections"),
		"bin/ansible-playbook": l.Tool("ansible-playbook", ansible),
		"inventory/lab":        e.Inventory,
	}
	for name, target := range links {
		link := filepath.Join(dir, name)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.RemoveAll(link), os.Symlink(target, link)))
		t.Cleanup(func() { _ = os.Remove(link) })
	}
	s := scenario{Etcd: lab.Nodes(e.Layout, e.EtcdMembers()...)}
	for _, h := range e.Hosts {
		s.Trees = append(s.Trees, h.FS("/"))
	}
	state, err := json.Marshal(s)
	check(t, err)
	alive := l.WriteFile(filepath.Join(dir, scenarioFile), string(state))
	fmt.Println("ready")
	check(t, os.Stdout.Close())
	steps := &loader{t: t, l: l, example: e}
	for end := time.Now().Add(lifetime); err == nil && time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		steps.poll(dir)
		_, err = os.Stat(alive)
	}
}

// destroy asks the serving process to leave, and waits until it has stopped its hosts. A stored
// process id could be another process's by now.
func destroy(dir string) error {
	if err := os.Remove(filepath.Join(dir, scenarioFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	held, err := lock(dir)
	if err != nil {
		return err
	}
	return held.Close()
}

func lock(dir string) (*os.File, error) {
	file, err := os.Create(filepath.Join(dir, lockFile))
	if err != nil {
		return nil, err
	}
	return file, syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
}
