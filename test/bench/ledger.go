package main

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"
)

func init() {
	register("ledger", "listing, verifying, running, revoking and backing up with a million entries", benchLedger)
}

// grow appends entries like the ledger's last, chained as docs/tasks/record.md describes.
func (b *bench) grow(path string, n int) {
	last := regexp.MustCompile(`(?m)^(\{.*),"hash":"(\w+)"}\n\z`).FindStringSubmatch(b.ReadFile(path))
	form := regexp.MustCompile(`"serial":"\w+","key":"\w+"`).ReplaceAllLiteralString(last[1], `"serial":"7%039[1]x","key":"%064[1]x"`)
	form, head := regexp.MustCompile(`"host":"\w+"`).ReplaceAllLiteralString(form, `"host":"other"`), last[2]
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	b.check(err)
	lines := bufio.NewWriter(file)
	for i := range n {
		open := fmt.Sprintf(form, i)
		head = fmt.Sprintf("%x", sha256.Sum256([]byte(head+open+"}")))
		fmt.Fprintf(lines, "%s,\"hash\":%q}\n", open, head)
	}
	b.check(cmp.Or(lines.Flush(), file.Close()))
}

func benchLedger(b *bench) {
	n := b.scaled(1_000_000)
	inventory, dir := b.local(3)
	small, _ := b.local(4)
	for _, path := range []string{inventory, small} {
		b.usageOf("apply", "-i", path, "--reason", "CHG-20417: the yearly renewal")
	}
	b.grow(dir+"/ledger.jsonl", n)

	// sha256sum reads and hashes the same bytes.
	peer := timed(func() { b.Run("/usr/bin/env", "sha256sum", dir+"/ledger.jsonl").OK() })
	for _, command := range []string{"verify", "list", "list --valid", "list --format json", "list --format csv", "verify -i", "list -i"} {
		args := strings.Fields(command)
		if args[len(args)-1] != "-i" {
			args = append(args, "--ca-dir", dir)
		} else {
			args = append(args, inventory)
		}
		result, used := b.metered(b.Command("/bin/sh", append([]string{"-c", `"$0" ledger "$@" | wc -l`, b.Binary()}, args...)...))
		var lines int
		if _, _ = fmt.Sscan(result.OK().Stdout, &lines); (args[0] == "list" && lines < n) || (args[0] == "verify" && lines != 2) {
			b.Fatalf("bench: ledger %s printed %d lines: %s", command, lines, result.Output)
		}
		b.show("time of ledger "+command+", as a multiple of sha256sum's", fmt.Sprintf("%.1f", ratio(used.Wall, peer)))
		if command == "list -i" {
			b.show("time of ledger list -i, which carries every entry from the CA host", used.Wall)
		} else {
			b.judge("time of ledger "+command, used.Wall.Round(10*time.Millisecond).String(), "under 10s", used.Wall < 10*time.Second)
		}
		b.under("memory of ledger "+command, used.Peak, 100)
	}

	saved, passphrase := b.Path("ca.tar.age"), "--passphrase-file="+b.WriteFile("passphrase", "the benchmark's own")
	for _, step := range []struct {
		what string
		args []string
	}{
		{"revoke", []string{"revoke", "--ca-dir", dir, "--host", "h1"}},
		{"apply with a retired host", []string{"apply", "-i", inventory, "-e", "pki_retired_hosts=h2"}},
		{"backup", []string{"backup", "--ca-dir", dir, "--out", saved, passphrase}},
		{"restore into an empty folder", []string{"restore", "--ca-dir", dir + "2", "--in", saved, passphrase}},
		{"restore over the directory", []string{"restore", "--ca-dir", dir, "--in", saved, passphrase}},
	} {
		b.under("memory of "+step.what, b.usageOf(step.args...).Peak, 200)
	}

	// Each of the two clusters has two members and a retired host, and gets new certificates in every run.
	runs := 0
	apply := func(inventory, retired string) func() time.Duration {
		return timing(func() {
			runs++
			b.Certwright("apply", "-i", inventory, "-e", "pki_retired_hosts="+retired, "-e", fmt.Sprintf("pki_extra_sans=run%d.example", runs)).OK()
		})
	}
	apply(small, "h2,h3")()
	times := b.medians(apply(inventory, "h2"), apply(small, "h2,h3"))
	b.atMost("time of a run with the large ledger, as a multiple of that with a new one", ratio(times[0], times[1]), 1.5)
}
