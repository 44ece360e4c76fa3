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
