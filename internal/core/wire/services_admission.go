package wire

import (
	"fmt"

	"github.com/certwright/certwright/internal/core/change"
)

// InspectAdmission asks a control-plane host which cluster it is part of, and what its admission files show.
type InspectAdmission struct {
	toServices[Inspected]
	// File is the admission file that the API server is known to read, if the user has named it.
	File string `json:"file,omitempty"`
}

// Inspected is the answer to InspectAdmission.
type Inspected struct {
	// ClusterID is the UID of kube-system. If it is empty, Unasked says why.
	ClusterID string `json:"cluster_id,omitempty"`
	Unasked   string `json:"unasked,omitempty"`
	// Unread says why the findings are incomplete, if they are.
	Findings Findings `json:"findings"`
	Unread   string   `json:"unread,omitempty"`
}

// AdmissionWish is a default for the API server of one host, which is part of Service.
type AdmissionWish struct {
	Service string           `json:"service"`
	File    string           `json:"file,omitempty"`
	Default AdmissionDefault `json:"default"`
}

// PlanAdmission asks what SetAdmission would change.
type PlanAdmission struct {
	toServices[AdmissionPlan]
	AdmissionWish
}

// AdmissionPlan is the answer to PlanAdmission.
type AdmissionPlan struct {
	Changes []change.Change `json:"changes,omitempty"`
	// Rancher is set if Rancher writes this server's configuration, which is then left alone.
	Rancher bool `json:"rancher,omitempty"`
}

// SetAdmission writes the files and restarts the API server. If that does not come back, the old files do.
type SetAdmission struct {
	toServices[Done]
	AdmissionWish
	// Blind is as in Restart.
	Blind bool `json:"blind,omitempty"`
}

// The states that the role and the module pod_security may be asked for.
const (
	SecurityPlanned  = "planned"
	SecurityLabelled = "labelled"
	SecurityMigrated = "migrated"
	SecurityReverted = "reverted"
	SecurityRepaired = "repaired"
	SecurityReady    = "ready"
)

// An AdmissionDefault is what Pod Security Admission does in a namespace without labels.
type AdmissionDefault struct {
	Level  string   `json:"level" required:"true" choices:"baseline,restricted" doc:"The level to enforce."`
	Minor  int      `json:"minor" required:"true" doc:"The minor version of Kubernetes: 24 for 1.24."`
	Exempt []string `json:"exempt" doc:"Namespaces that the configuration exempts."`
}

// Exemptions are what an admission file lets past every level.
type Exemptions struct {
	Users          []string `json:"exempt_users" doc:"The user names that the admission file exempts."`
	RuntimeClasses []string `json:"exempt_runtime_classes" doc:"The runtime classes that it exempts."`
	Namespaces     []string `json:"exempt_namespaces" doc:"The namespaces that it exempts."`
}

// Findings are what the files of control-plane hosts show, and the API does not.
type Findings struct {
	Exemptions
	ClientCAs     []string `json:"client_cas" doc:"The SHA-256 fingerprints of the servers' client CAs. Without C(cluster_id), the cluster must trust one of them."`
	Obstacles     []string `json:"obstacles" doc:"What undoes the cluster-wide default on 1.25 and later."`
	BeforeUpgrade []string `json:"before_upgrade" doc:"What must change before the upgrade to 1.25."`
	WithUpgrade   []string `json:"with_upgrade" doc:"What must change together with it."`
	RancherFile   string   `json:"rancher_file" doc:"The admission file that Rancher's spec for the cluster names."`
}

// Unidentified is the error for a cluster that may or may not be the inventory's.
func Unidentified(why error) error {
	return fmt.Errorf("cannot tell whether the kubeconfig reaches the inventory's cluster: %w\nNothing is changed until that is known. Mend that, or set pod_security_cluster_id "+
		"to what this prints on one of its servers: kubectl get namespace kube-system -o 'jsonpath={.metadata.uid}'", why)
}
