//go:build soak

package cluster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/nodes"
)

func TestThreeLifetimesOnTheTimer(t *testing.T) {
	const lifetime, logs = 30 * time.Minute, nodes.Kubectl + "logs --selector app=agent"
	c := manage(t, nodes.Boot(t, "cp1", "w1"), lab.Vars{"pki_valid_for": "30m", "pki_kubelet_serving": true})
	c.play("site", nil).OK()
	c.Form(verifyKubelets)
	controller := c.Node("w1")
	c.installTimer(controller, "OnCalendar=\nOnCalendar=*:0/2\nRandomizedDelaySec=0\nAccuracySec=1s")
	controller.Run("systemctl enable --now certwright-renew.timer")

	generations := map[string]map[string]bool{}
	report := c.watch(func() {
		seen := 0
		for began := time.Now(); time.Since(began) < 3*lifetime; time.Sleep(30 * time.Second) {
			at := time.Now().UTC().Format(time.TimeOnly)
			log := controller.Run("journalctl --quiet --output=cat --unit=certwright-renew.service")[seen:]
			if seen += len(log); strings.Contains(log, "Failed with result") {
				t.Errorf("%s: a run failed:\n%s", at, log)
			} else if log != "" {
				t.Logf("%s:\n%s", at, log)
			}
			for path, cert := range c.certificates() {
				if generations[path] == nil {
					generations[path] = map[string]bool{}
				}
				generations[path][cert.SerialNumber.String()] = true
				if left := time.Until(cert.NotAfter); left <= 0 || left > lifetime {
					t.Errorf("%s: %s has %v left", at, path, left)
				}
			}
			// This takes the API server's pair for kubelets, and their serving pairs. One call fails as either changes.
			if _, err := c.Node("cp1").Try(logs + " || { sleep 20; " + logs + "; }"); err != nil {
				t.Errorf("%s: %v", at, err)
			}
		}
	})
	for path, serials := range generations {
		t.Logf("%s had %d certificates", path, len(serials))
	}
	c.unnoticed(report)
	c.keptServers(report)
	controller.Run("systemctl stop certwright-renew.timer; systemctl start certwright-renew.service")
	c.works()
}
