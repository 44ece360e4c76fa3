package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/podsecurity/helm"
)

// upgradeReleases is step c.
func (m *migration) upgradeReleases() error {
	if !m.request.HelmUpgrade {
		return nil
	}
	return m.changeReleases(func(r *helm.Release) (string, error) {
		return fmt.Sprintf("Upgraded release %s with %s off.", r.ID(), strings.Join(r.Switches, ", ")), m.helm.Upgrade(m, r)
	})
}

// repairReleases is step c for a cluster that went to 1.25 without it.
func (m *migration) repairReleases() error {
	return m.changeReleases(func(r *helm.Release) (string, error) {
		backups, err := r.Repair(m, m.client.Client, m.request.BackupDir)
		line := fmt.Sprintf("Repaired release %s; its backup is %s.", r.ID(), strings.Join(backups, ", "))
		if command := m.helm.Command(r); command != "" {
			line += " Its next upgrade must turn the PSP off: " + command
		}
		return line, err
	})
}

// changeReleases stops at the first failure, and believes only what it reads back.
func (m *migration) changeReleases(do func(*helm.Release) (done string, err error)) error {
	for _, r := range slices.Clone(m.releases) {
		if !m.Check {
			line, err := do(r)
			if err != nil {
				return err
			}
			m.done, m.releases = append(m.done, line), m.releases[1:]
		}
		m.record("releases/"+r.ID(), change.Replace, "PSPs: "+strings.Join(r.Policies, ", "), "PSPs: none")
	}
	if m.Check {
		return nil
	}
	if err := m.readReleases(); err != nil || len(m.releases) == 0 {
		return err
	}
	r := m.releases[0]
	return fmt.Errorf("release %s still holds PSP %s; upgrade it by hand to values or a version without one", r.ID(), strings.Join(r.Policies, ", "))
}
