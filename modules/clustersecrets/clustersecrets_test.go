package clustersecrets

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/modules/clusterca"
)

func TestTheTarballHoldsTheSecrets(t *testing.T) {
	dir := t.TempDir()
	// From this change cert_deploy learns that the tarball will be there.
	mt.Call(t, Module, mt.Args{"ca_path": dir}.Check()).Did("secrets.tgz:missing")
	mt.Call(t, clusterca.Module, mt.Args{"path": dir, "layout": "kubeadm", "key_type": "ecdsa-p256"}).OK()
	args, made := mt.Args{"ca_path": dir}, []string{"sa.key:missing", "sa.pub:missing", "secrets.tgz:missing"}
	mt.Untouched(t, dir, func() { mt.Call(t, Module, args.Check()).Did(made...) })
	tarball := mt.Must(os.ReadFile(fmt.Sprint(mt.Call(t, Module, args).Did(made...).Values["tarball"])))
	members := mt.Must(bundle.UnpackPlain(tarball))
	for _, m := range members {
		if len(members) != 2 || !bytes.Equal(m.Data, mt.Must(os.ReadFile(dir+"/pki/"+m.Name))) || (m.Mode == 0o600) != (m.Name == "sa.key") {
			t.Errorf("of %d members, %s has other content or the mode %o", len(members), m.Name, m.Mode)
		}
	}
	if sum := mt.Call(t, Module, args.Check()).Did().Values["checksum"]; len(members) == 0 || sum != pki.Sum(tarball) {
		t.Errorf("the checksum is %v", sum)
	}
}
