package lab_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestAnUnprivilegedProgramIsRootOnlyInItsNamespace(t *testing.T) {
	l := lab.New(t)
	l.WriteFile("private/given", "text")
	out := l.Unprivileged(l.Command("/bin/sh", "-c", "cp private/given private/made && cat /proc/self/uid_map")).OK().Stdout
	if ids := strings.Fields(out); len(ids) != 3 || ids[0] != "0" || ids[1] == "0" || ids[2] != "1" {
		t.Errorf("its users are %q", out)
	}
	for _, name := range []string{"private/given", "private/made"} {
		var stat syscall.Stat_t
		if err := syscall.Stat(l.Path(name), &stat); err != nil || int(stat.Uid) != os.Geteuid() {
			t.Errorf("%s belongs to %d: %v", name, stat.Uid, err)
		}
	}
}

func TestOnlyTheLabAndTheNodesFindKubeadm(t *testing.T) {
	files, _ := filepath.Glob("../*/*.go")
	finders := slices.DeleteFunc(files, func(file string) bool {
		text, _ := os.ReadFile(file)
		return !strings.Contains(string(text), `Tool(`+`"kubeadm"`)
	})
	if !slices.Equal(finders, []string{"../lab/kubeadm.go", "../nodes/cache.go"}) {
		t.Errorf("%q ask for kubeadm's path; use Lab.Kubeadm, which never runs it as this machine's root", finders)
	}
}
