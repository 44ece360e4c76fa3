package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/certwright/certwright/test/lab"
)

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// medians runs the contenders in turn, so that a busy moment costs them alike.
func (b *bench) medians(contenders ...func() time.Duration) []time.Duration {
	times := make([][]time.Duration, len(contenders))
	for range b.runs {
		for i, run := range contenders {
			times[i] = append(times[i], run())
		}
	}
	medians := make([]time.Duration, len(contenders))
	for i := range times {
		slices.Sort(times[i])
		medians[i] = times[i][b.runs/2]
	}
	return medians
}

// timing makes a contender of a function.
func timing(f func()) func() time.Duration { return func() time.Duration { return timed(f) } }

// A usage is what a program took. Peak is that of its largest process.
type usage struct {
	Wall, CPU time.Duration
	Peak      megabytes
}

const meterVariable = "BENCH_METER"

// metered runs a command through a fresh copy of this program, because Linux counts
// a parent's memory in its child's peak.
func (b *bench) metered(cmd *exec.Cmd) (*lab.Result, usage) {
	self, err := os.Executable()
	b.check(err)
	report, err := os.CreateTemp(b.Dir, "usage")
	b.check(err)
	b.check(report.Close())
	cmd.Path, cmd.Args = self, append([]string{self, cmd.Path}, cmd.Args[1:]...)
	cmd.Env = append(cmd.Env, meterVariable+"="+report.Name())
	result := b.Exec(cmd)
	var u usage
	b.check(json.Unmarshal([]byte(b.ReadFile(report.Name())), &u))
	return result, u
}

func meter(report string) {
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	var err error
	u := usage{Wall: timed(func() { err = cmd.Run() })}
	if state := cmd.ProcessState; state != nil {
		u.CPU = state.UserTime() + state.SystemTime()
		u.Peak = kibibytes(state.SysUsage().(*syscall.Rusage).Maxrss)
		text, _ := json.Marshal(u)
		if err = os.WriteFile(report, text, 0o600); err == nil {
			os.Exit(state.ExitCode())
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func kibibytes(n int64) megabytes { return megabytes(n) * 1024 / 1e6 }

// treeMemory runs a command and samples the memory of all its processes together.
// Sampling takes time, so such a run is never also timed.
func (b *bench) treeMemory(cmd *exec.Cmd) (*lab.Result, megabytes) {
	_, wait := b.Background(cmd)
	done, peak := make(chan struct{}), make(chan megabytes)
	go func() {
		var most megabytes
		for {
			select {
			case <-done:
				peak <- most
				return
			case <-time.After(20 * time.Millisecond):
				most = max(most, sharedMemory(strconv.Itoa(cmd.Process.Pid)))
			}
		}
	}()
	result := wait()
	close(done)
	return result, <-peak
}

var pssLine = regexp.MustCompile(`(?m)^Pss: +(\d+)`)

// sharedMemory adds up proportional set sizes, which count a page that forks share once.
func sharedMemory(pid string) (total megabytes) {
	text, _ := os.ReadFile("/proc/" + pid + "/smaps_rollup")
	if m := pssLine.FindSubmatch(text); m != nil {
		n, _ := strconv.ParseInt(string(m[1]), 10, 64)
		total = kibibytes(n)
	}
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			total += sharedMemory(child)
		}
	}
	return total
}
