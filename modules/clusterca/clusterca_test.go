package clusterca

import (
	"testing"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
)

func TestWarnsInTheLastThird(t *testing.T) {
	dir := t.TempDir()
	mt.WriteCA(t, dir+"/ca", 200*pki.Day, nil)
	quiet := func(r *mt.Result) {
		t.Helper()
		if len(r.OK().Warnings) > 0 {
			t.Errorf("it warns: %q", r.Warnings)
		}
	}
	quiet(mt.Call(t, Module, mt.Args{"path": dir}))
	mt.WriteCA(t, dir+"/ca", 170*pki.Day, nil)
	mt.Call(t, Module, mt.Args{"path": dir}).Warns("last third")
	quiet(mt.Call(t, Module, mt.Args{"path": dir, "renew": true}))
}

func TestASubjectIsForNewCAs(t *testing.T) {
	subject := mt.Args{"common_name": "Acme", "organization": "Acme, Inc.", "country": "DE"}
	for layout, want := range map[string]string{"etcd": `CN=Acme,O=Acme\, Inc.,C=DE`, "kubeadm": `CN=Acme kubernetes,O=Acme\, Inc.,C=DE`} {
		args := mt.Args{"path": t.TempDir(), "layout": layout, "key_type": "ecdsa-p256", "subject": subject}
		mt.Call(t, Module, args.With("subject", subject.With("country", false))).Fails("two capital letters")
		if got := mt.Call(t, Module, args).OK().Values["cas"].(map[string]any)["ca"].(map[string]any)["subject"]; got != want {
			t.Errorf("the subject is %v, want %s", got, want)
		}
		mt.Call(t, Module, args.With("subject", mt.Args{"common_name": "Other"})).Did()
	}
}
