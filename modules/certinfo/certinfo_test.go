package certinfo

import (
	"strings"
	"testing"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
)

func TestFindsWhatExpires(t *testing.T) {
	dir := t.TempDir()
	mt.WriteCA(t, dir+"/soon", 20*pki.Day, nil)
	mt.WriteCA(t, dir+"/sub/late", pki.Year, nil)
	mt.Untouched(t, dir, func() {
		for status, args := range map[string]mt.Args{
			"warning": {"paths": dir}, "ok": {"paths": dir, "warning": "10d"}, "critical": {"paths": dir, "critical": 25}, "unknown": {"paths": []string{dir + "/sub", dir + "/typo"}},
		} {
			r := mt.Call(t, Module, args).Did()
			if findings, _ := r.Values["findings"].([]any); r.Values["status"] != status || (len(findings) == 0) != (status == "ok") || !strings.Contains(r.Text, `"path":"`+dir+`/sub/late.crt"`) {
				t.Errorf("want %s, got %s", status, r.Text)
			}
		}
		mt.Call(t, Module, mt.Args{"paths": []string{}}).Fails("paths is empty")
	})
}
