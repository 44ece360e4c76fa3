package site_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
)

func TestAHostsClock(t *testing.T) {
	c := sitetest.New(t, t.TempDir(), "etcd", "etcd:a")
	var call wire.Request[*wire.Install]
	c.Intercept = func(_, module string, args []byte) ([]byte, error) {
		if module != "node.install" {
			return args, nil
		}
		return nil, errors.Join(json.Unmarshal(args, &call), errors.New("held back"))
	}
	if _, err := sitetest.Try(site.Site, c.Job()); err == nil || call.Message == nil {
		t.Fatal("no tarball was held back")
	}

	for offset, want := range map[time.Duration]string{-time.Hour: "behind the CA host's (clock skew)", 20000 * time.Hour: "ahead of the CA host's"} {
		if _, err := files.Install(call.Message, false, time.Now().Add(offset)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v off: %v", offset, err)
		}
	}
	if _, err := os.Stat(c.Path("a", "")); err == nil {
		t.Fatal("files were installed")
	}
	_, err := files.Install(call.Message, false, time.Now().Add(-5*time.Minute))
	must(t, err)
	c.Intercept = nil
	c.Settled()
}
