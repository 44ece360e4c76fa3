package recovery

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/test/lab"
)

func controlPlane(t *testing.T, dir string) *sitetest.Cluster {
	c := sitetest.New(t, dir, "kubeadm", "control_plane:a")
	c.Vars["pki_key_type"], c.Vars["pki_ca_key_type"] = "ecdsa-p256", "ecdsa-p256"
	return c
}

// writing returns the folders of the cluster that hold a journal.
func writing(c *sitetest.Cluster) (dirs []string) {
	states, _ := filepath.Glob(c.Dir + "/*.state/*") // The pattern is valid.
	for _, dir := range append(states, c.CADir) {
		if disk.NeedsRecovery(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// kill runs a module as a real process, and kills it the given time after it has begun to
// write. It reports whether the process was still there, and for how long it wrote.
func kill(t *testing.T, l *lab.Lab, c *sitetest.Cluster, module string, args []byte, after time.Duration) (killed bool, wrote time.Duration) {
	cmd := l.Command(l.Binary(), "module", module, "-")
	cmd.Stdin = bytes.NewReader(args)
	if err := cmd.Start(); err != nil {
		t.Error(err)
		return false, 0
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	var began time.Time
	for len(done) == 0 && (began.IsZero() || time.Since(began) < after) {
		if began.IsZero() && len(writing(c)) > 0 {
			began = time.Now()
		}
		time.Sleep(200 * time.Microsecond)
	}
	_ = cmd.Process.Kill() // It may have ended.
	if <-done; began.IsZero() {
		return false, 0
	}
	return !cmd.ProcessState.Exited(), time.Since(began)
}

func TestKills(t *testing.T) {
	t.Parallel()
	const kills = 200
	l := lab.New(t)
	fresh, running := sitetest.New(t, t.TempDir(), "etcd", "etcd:a"), controlPlane(t, t.TempDir())
	running.Site()
	// The next run makes a secret, gives the host new keys and replaces all of its files.
	running.Vars["pki_key_type"], running.Vars["pki_encrypt_secrets"] = "ecdsa-p384", true
	clusters := []*sitetest.Cluster{fresh, running}
	rewinds := []func(){fresh.Checkpoint(), running.Checkpoint()}
	modules := []string{"node.survey", "ca.batch", "node.install"}

	random := rand.New(rand.NewPCG(1, 2))
	// The first try of each kind runs to its end, to measure how long it writes on this disk.
	spans := map[int]time.Duration{}
	killed, unfinished, halfSwitched := 0, 0, 0
	for try := 0; killed < kills; try++ {
		if try == 10*kills {
			t.Fatalf("only %d of %d processes lived long enough to be killed", killed, try)
		}
		kind := try % 6
		c, victim, after := clusters[kind%2], modules[kind/2], time.Minute
		if spans[kind] > 0 {
			after = time.Duration(random.Float64() * float64(spans[kind]))
		}
		rewinds[kind%2]()
		before := c.Precious()
		c.Intercept = func(_, module string, args []byte) ([]byte, error) {
			if module != victim {
				return args, nil
			}
			hit, wrote := kill(t, l, c, module, args, after)
			if hit {
				killed++
			} else {
				spans[kind] = wrote
			}
			return nil, errors.New("the connection was lost")
		}
		if _, err := sitetest.Try(site.Site, c.Job()); err == nil {
			t.Fatalf("try %d: the run did not notice", try)
		}
		for _, dir := range writing(c) {
			if unfinished++; disk.Interrupted(dir) {
				halfSwitched++
			}
		}
		between := c.Precious()
		c.Intercept = nil
		c.Site()
		c.Keeps(before)
		c.Keeps(between)
		c.Sound()
		c.Settled()
	}
	t.Logf("%d kills left %d journals, %d of them while files were switching", killed, unfinished, halfSwitched)
	if halfSwitched == 0 || unfinished == halfSwitched {
		t.Error("the kills missed one of a transaction's two halves")
	}
}

// smallDisk mounts a file system of one megabyte where only this test sees it, and returns
// its path and a way to change its options.
func smallDisk(t *testing.T, l *lab.Lab) (dir string, remount func(options string)) {
	dir = t.TempDir()
	cmd := l.Command("/bin/sh", "-ec", `mount -t tmpfs -o size=1m none "$1"; echo; while read -r options; do mount -o "remount,$options" "$1"; echo; done`, "sh", dir)
	cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	cmd.Stderr = os.Stderr
	must(t, errors.Join(inErr, outErr, cmd.Start()))
	t.Cleanup(func() { must(t, errors.Join(in.Close(), cmd.Wait())) })
	lines := bufio.NewScanner(out)
	await := func() {
		if !lines.Scan() {
			t.Fatal("cannot mount a file system in a namespace")
		}
	}
	await()
	return fmt.Sprintf("/proc/%d/root%s", cmd.Process.Pid, dir), func(options string) {
		_, err := fmt.Fprintln(in, options)
		must(t, err)
		await()
	}
}

func TestAFullOrReadOnlyDisk(t *testing.T) {
	t.Parallel()
	dir, remount := smallDisk(t, lab.New(t))
	c := controlPlane(t, dir)
	c.Site()
	rewind := c.Checkpoint()
	change := func() {
		c.Vars["pki_key_type"], c.Vars["pki_encrypt_secrets"] = "ecdsa-p384", true
	}

	remount("ro")
	c.Settled()
	change()
	c.Refused(c.Job(), "read-only file system")
	remount("rw")

	// The disk has one page more each time, until that is enough.
	for free := 0; ; free++ {
		rewind()
		var stat syscall.Statfs_t
		must(t, syscall.Statfs(dir, &stat))
		must(t, os.WriteFile(dir+"/filler", make([]byte, (int64(stat.Bavail)-int64(free))*stat.Bsize), 0o600))
		before, key := c.Precious(), c.Read("a", "pki/apiserver.key")
		_, err := sitetest.Try(site.Site, c.Job())
		if err == nil {
			if t.Logf("the disk was full at %d places", free); free < 20 {
				t.Fatal("that is too few")
			}
			break
		}
		if !strings.Contains(err.Error(), "no space left") || !bytes.Equal(key, c.Read("a", "pki/apiserver.key")) {
			t.Fatalf("with %d free pages the host changed, or the error is wrong: %v", free, err)
		}
		c.Sound()
		between := c.Precious()
		must(t, os.Remove(dir+"/filler"))
		c.Site()
		c.Keeps(before)
		c.Keeps(between)
		c.Sound()
	}
}

func TestTwoPlaybooksAtOnce(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Hosts("etcd", 3)
	inventory := l.Inventory(lab.Groups{"etcd": hosts}, nil)
	// Both wait at this lock, so that they meet however long Ansible takes to start.
	lock, err := disk.Exclusive(l.CADir)
	must(t, errors.Join(err, lock.Keep()))
	var stat syscall.Stat_t
	must(t, syscall.Stat(filepath.Join(l.CADir, disk.LockName), &stat))
	var waits []func() *lab.Result
	for range 2 {
		_, wait := l.Background(l.AnsibleCommand("ansible-playbook", "-i", inventory, "certwright.kube.site"))
		waits = append(waits, wait)
	}
	l.Eventually("both playbooks to wait", func() error {
		if n := strings.Count(l.ReadFile("/proc/locks"), fmt.Sprintf(":%d ", stat.Ino)); n < 3 {
			return fmt.Errorf("%d do", n-1)
		}
		return nil
	})
	lock.Release()
	for _, wait := range waits {
		wait().OK()
	}
	l.Certwright("plan", "-i", inventory, "--exit-code").OK()
	for _, h := range hosts {
		l.Verify(l.CADir+"/ca.crt", h.File("peer.crt"))
		_, err := h.Node("etcd").Credentials("ca", "peer").TLS()
		if must(t, err); !strings.Contains(l.ReadFile(l.CADir+"/ledger.jsonl"), l.Certificates(h.File("peer.crt"))[0].SerialNumber.Text(16)) {
			t.Errorf("the ledger does not know %s's certificate", h.Name)
		}
	}
}
