package main

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/certwright/certwright/modules/member"
)

// The size itself is tested in test/direct, where both binaries are built.
func TestItLinksOnlyWhatAHostNeeds(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	unwanted := regexp.MustCompile(`(?m)^.*(certwright/internal/(ca|controller)\b|crypto/ssh|sftp|zstd|/template$|cobra|pflag|logrus|vault|grpc|protobuf|k8s\.io|filippo\.io/age).*$`)
	if found := unwanted.FindAll(deps, -1); found != nil {
		t.Errorf("every host would be sent %q", found)
	}
}

func TestAnsibleSendsItForItsModules(t *testing.T) {
	for _, m := range member.Modules {
		if !m.Doc.Member && !m.Private() {
			t.Errorf("%s lacks Doc.Member", m.Name)
		}
	}
}
