// Command bench measures certwright beside its peers, in the same run on the same
// machine, and says whether each target is met. A missed target is a finding, not an
// error: the exit status is 1 only if something could not be measured.
//
//	go run ./bench [-size 0.1] [-runs 3] [SECTION...]
//
// A section is a file of this package that calls register from its init.
package main

import (
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/test/lab"
)

type section struct {
	name, summary string
	run           func(*bench)
}

var sections []section

func register(name, summary string, run func(*bench)) {
	sections = append(sections, section{name, summary, run})
}

// A bench is what a section works with. Its lab is torn down when the section ends.
type bench struct {
	*lab.Lab
	lab.TB
	size     float64
	runs     int
	missed   *[]string
	cleanups []func()
}

// Cleanup ends a section's servers before the next section starts.
func (b *bench) Cleanup(f func()) { b.cleanups = append(b.cleanups, f) }

func (b *bench) close() {
	cleanups := b.cleanups
	b.cleanups = nil
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

func (b *bench) check(err error) {
	if err != nil {
		b.Fatalf("bench: %v", err)
	}
}

// scaled returns how many to use of something that a full run has n of.
func (b *bench) scaled(n int) int { return max(1, int(math.Round(float64(n)*b.size))) }

func main() {
	if report := os.Getenv(meterVariable); report != "" {
		meter(report)
	}
	size := flag.Float64("size", 1, "fraction of the full numbers of hosts; the targets are for 1")
	runs := flag.Int("runs", 3, "how often to repeat a short measurement; the median counts")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: make bench BENCH='[flags] [SECTION...]'\n\nSections:")
		for _, s := range sections {
			fmt.Fprintf(os.Stderr, "  %-13s %s\n", s.name, s.summary)
		}
		fmt.Fprintln(os.Stderr, "\nFlags:")
		flag.PrintDefaults()
	}
	flag.Parse()
	chosen := slices.DeleteFunc(slices.Clone(sections), func(s section) bool { return flag.NArg() > 0 && !slices.Contains(flag.Args(), s.name) })
	if len(chosen) < flag.NArg() || *size <= 0 || *size > 1 || *runs < 1 {
		flag.Usage()
		os.Exit(2)
	}
	lab.Main(func(t lab.TB) {
		fmt.Printf("%s; size %g; medians of %d\n", machine(), *size, *runs)
		var missed []string
		for _, s := range chosen {
			b := &bench{TB: t, size: *size, runs: *runs, missed: &missed}
			t.Cleanup(b.close)
			b.Lab = lab.New(b)
			b.RunLimit = time.Hour // The peers are slow.
			b.Binary()
			fmt.Printf("\n%s: %s\n", s.name, s.summary)
			took := timed(func() { s.run(b) })
			b.close()
			fmt.Printf("  (the section took %s)\n", took.Round(time.Second))
		}
		if len(missed) == 0 {
			fmt.Println("\nEvery target was met.")
		} else {
			fmt.Printf("\nMissed:\n  %s\n", strings.Join(missed, "\n  "))
		}
	})
}

func machine() string {
	find := func(file, pattern string) string {
		text, _ := os.ReadFile(file)
		if m := regexp.MustCompile(pattern).FindSubmatch(text); m != nil {
			return string(m[1])
		}
		return "unknown"
	}
	return fmt.Sprintf("%d cores (%s), %s of memory, load %s, %s", runtime.NumCPU(), find("/proc/cpuinfo", `model name\s*: (.*)`),
		find("/proc/meminfo", `MemTotal:\s*(.*)`), find("/proc/loadavg", `^(\S+)`), runtime.Version())
}
