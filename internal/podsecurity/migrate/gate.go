package migrate

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// remaining lists what stands in the way of 1.25.
func (m *migration) remaining() []string {
	left := []string{}
	var unlabelled, releases []string
	for _, n := range m.namespaces {
		if n.Relabel && n.Protected() {
			unlabelled = append(unlabelled, n.Meta.Name)
		}
	}
	for _, r := range m.releases {
		releases = append(releases, r.ID())
	}
	if m.hasPSP() && len(unlabelled) > 0 {
		left = append(left, "Step a: namespaces lack their label: "+some(unlabelled, ", ")+". Use state: migrated.")
	}
	if m.unproven != nil {
		left = append(left, "Step a: "+m.unproven.Error())
	}
	if !m.settled() {
		left = append(left, "Step b: PSP still guards the cluster. Use state: migrated.")
	}
	if m.interrupted() {
		left = append(left, "Step b: the pods were not compared after it. Use state: migrated.")
	}
	if len(releases) > 0 {
		remedy := "Run the report's commands, or set helm_upgrade."
		if !m.hasPSP() {
			remedy = "Use state: repaired."
		}
		left = append(left, "Step c: Helm releases hold a PSP: "+some(releases, ", ")+". "+remedy)
	}
	obstacles := m.request.Servers.Obstacles
	if m.hasPSP() {
		obstacles = slices.Concat(obstacles, m.request.Servers.BeforeUpgrade)
	}
	for _, obstacle := range obstacles {
		left = append(left, "Step d: on "+obstacle)
	}
	if m.hasPSP() && m.kubeadm != "" {
		for _, obstacle := range kubeadmObstacles(m.kubeadm) {
			left = append(left, "Step d: ConfigMap kube-system/kubeadm-config, from which kubeadm upgrade writes the API server's flags, "+obstacle)
		}
	}
	return left
}

// kubeadmObstacles reads a ClusterConfiguration for what the upgrade would undo.
func kubeadmObstacles(text string) (obstacles []string) {
	var config struct {
		CertificatesDir string
		APIServer       struct {
			ExtraArgs    map[string]string
			ExtraVolumes []struct{ MountPath string }
		}
	}
	_ = yaml.Unmarshal([]byte(text), &config) // What cannot be read has no flag.
	file := config.APIServer.ExtraArgs["admission-control-config-file"]
	mounts := []string{cmp.Or(config.CertificatesDir, "/etc/kubernetes/pki"), "/etc/ssl/certs", "/etc/pki"}
	for _, volume := range config.APIServer.ExtraVolumes {
		mounts = append(mounts, volume.MountPath)
	}
	if file == "" {
		obstacles = append(obstacles, "lacks admission-control-config-file, so the upgrade would drop the cluster-wide default. Add it to apiServer.extraArgs, and its folder to apiServer.extraVolumes.")
	} else if !slices.ContainsFunc(mounts, func(at string) bool { return strings.HasPrefix(path.Clean(file)+"/", path.Clean(at)+"/") }) {
		obstacles = append(obstacles, "mounts nothing at "+file+", so the API server would not start. Add its folder to apiServer.extraVolumes.")
	}
	if strings.Contains(text, "PodSecurityPolicy") {
		obstacles = append(obstacles, "names the plugin PodSecurityPolicy, with which 1.25 does not start. Take it out.")
	}
	return obstacles
}

// gate is step d. The unrestricted PSP goes only once the plugin has: until then, its
// removal would put the old policies back in force.
func (m *migration) gate() error {
	if left := m.remaining(); len(left) > 0 {
		return fmt.Errorf("the cluster is not ready for 1.25:\n%s", strings.Join(left, "\n"))
	}
	if m.Check {
		m.Warn("check mode cannot make a new namespace, so the cluster-wide default was not probed")
	} else if err := m.prove(); err != nil {
		return fmt.Errorf("the cluster is not ready for 1.25: %w", err)
	}
	if m.enforcing {
		return nil
	}
	return m.removeBypass()
}
