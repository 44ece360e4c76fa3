package wire

import (
	"fmt"
	"strings"
)

// FirstStableAdmission is the minor version that brought v1 of PodSecurityConfiguration, and RKE2's option for it.
const FirstStableAdmission = 25

// ConfigVersion is the apiVersion of the PodSecurityConfiguration that the cluster reads.
func (d AdmissionDefault) ConfigVersion() string {
	if d.Minor < FirstStableAdmission {
		return "pod-security.admission.config.k8s.io/v1beta1"
	}
	return "pod-security.admission.config.k8s.io/v1"
}

// settings are the default as YAML.
func (d AdmissionDefault) settings(indent string) string {
	text := fmt.Sprintf("defaults:\n  enforce: %s\n  enforce-version: v1.%d\n  warn: %[1]s\n  audit: %[1]s", d.Level, d.Minor)
	if len(d.Exempt) > 0 {
		text += "\nexemptions:\n  namespaces:"
	}
	for _, name := range d.Exempt {
		text += "\n    - " + name
	}
	return indent + strings.ReplaceAll(text, "\n", "\n"+indent)
}

// Example returns the admission file of a server that has none yet.
func (d AdmissionDefault) Example() string {
	return "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins:\n  - name: PodSecurity\n    configuration:\n" +
		"      apiVersion: " + d.ConfigVersion() + "\n      kind: PodSecurityConfiguration\n" + d.settings("      ")
}

// RancherChange returns what to do in Rancher instead of on the hosts. File is the
// admission file that the cluster's spec names already, if it is known to name one.
func (d AdmissionDefault) RancherChange(file string) string {
	if file != "" {
		return "# The cluster's spec names the admission file " + file + ", and an API server reads only one.\n" +
			"# So use no template of Rancher's. Add this plugin to that file, at its source, and let Rancher restart the servers.\n" + d.Example()
	}
	// Rancher adds the configuration's apiVersion and kind, for the cluster's version.
	return "# In Rancher's own cluster (2.7.2 or later), create:\n" +
		"apiVersion: management.cattle.io/v3\nkind: PodSecurityAdmissionConfigurationTemplate\nmetadata:\n  name: certwright-default\nconfiguration:\n" + d.settings("  ") +
		"\n# Then add to this cluster's provisioning.cattle.io/v1 Cluster. Rancher restarts the servers itself.\n" +
		"# If that spec has admission-control-config-file already, add the default to that file instead.\n" +
		"spec:\n  defaultPodSecurityAdmissionConfigurationTemplateName: certwright-default"
}
