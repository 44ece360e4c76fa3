package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

func TestASignalEndsACommandThatWaits(t *testing.T) {
	dir := t.TempDir()
	mt.WriteCA(t, dir+"/ca/ca", pki.Year, nil)
	lock := mt.Must(disk.Exclusive(dir + "/ca"))
	defer lock.Release()
	// Each command reads this pipe first, which shows that its signal handler is in place.
	if err := syscall.Mkfifo(dir+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	for line, input := range map[string]string{
		"revoke --ca-dir ca --host a --passphrase-file pipe":     "a passphrase",
		"backup --ca-dir ca --out backup --passphrase-file pipe": "a passphrase",
		"restore --ca-dir ca --in - --passphrase-file pipe":      "a passphrase",
		"module etcd_cert pipe":                                  `{"ca_path": "ca", "name": "a"}`,
		"plan -i pipe":                                           "",
	} {
		mt.Untouched(t, dir+"/ca", func() {
			cmd := exec.CommandContext(t.Context(), "certwright", strings.Fields(line)...)
			cmd.Dir = dir
			mt.Must(cmd.StdinPipe())
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			stuck := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
			defer stuck.Stop()
			pipe := mt.Must(os.OpenFile(dir+"/pipe", os.O_WRONLY, 0))
			defer pipe.Close()
			if input != "" {
				mt.Must(pipe.WriteString(input))
				_ = pipe.Close()
			}
			_ = cmd.Process.Signal(syscall.SIGTERM)
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
				t.Errorf("%s: %v", line, err)
			}
		})
	}
}
