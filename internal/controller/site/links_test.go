package site_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
)

func TestNoLinkOnAHostLeadsOverTheCA(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	c.Site()
	path := fmt.Sprint(c.Vars["pki_ca_dir"], "/ca.key")
	key := moduletest.Must(os.ReadFile(path))
	link := c.Path("a", "peer.key")
	must(t, os.Remove(link))
	must(t, os.Symlink(path, link))
	_, err := sitetest.Try(site.Site, c.Job())
	if err == nil || !strings.Contains(err.Error(), "left as it is") || string(moduletest.Must(os.ReadFile(path))) != string(key) {
		t.Errorf("the run says %v", err)
	}
}
