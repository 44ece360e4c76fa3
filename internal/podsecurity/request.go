// Package podsecurity is the vocabulary of the move from PodSecurityPolicy (PSP) to Pod
// Security Admission: what may be asked, and what is answered. Both binaries share it,
// so it imports nothing of Kubernetes. The work is in the packages below it:
//
//	kube, psp, assess, helm, migrate   the API's side, in certwright-pod-security
//	admission, server, rollout         the servers' side, in certwright
package podsecurity

import (
	"fmt"

	"github.com/certwright/certwright/internal/ansible"
)

// The states that may be asked for.
const (
	Planned  = "planned"
	Labelled = "labelled"
	Migrated = "migrated"
	Reverted = "reverted"
	Repaired = "repaired"
	Ready    = "ready"
)

// A Request holds the options of the module pod_security.
type Request struct {
	Kubeconfig string `json:"kubeconfig" path:"true" doc:"A kubeconfig on the controller. Unset, C(KUBECONFIG) or C(~/.kube/config)."`
	Context    string `json:"context" doc:"The kubeconfig's context, if not its current one."`
	State      string `json:"state" default:"planned" choices:"planned,labelled,migrated,reverted,repaired,ready" doc:"C(planned) changes nothing. C(labelled) labels the namespaces. C(migrated) also proves that Pod Security Admission guards them, and then makes an unrestricted PSP the default. C(reverted) takes that PSP away again. C(repaired) removes PSPs from the stored manifests of Helm releases on 1.25 or later. C(ready) fails while anything stands in the way of 1.25, and removes the unrestricted PSP once nothing needs it."`

	ExemptNamespaces []string `json:"exempt_namespaces" doc:"Namespaces to make C(privileged), though PSP did not admit host-level pods there. An existing label is still never lowered."`
	AcceptBlockers   []string `json:"accept_blockers" doc:"Blockers to go on in spite of. Each entry is a blocker as it is returned, its ID (C(shop/Deployment/web/mutated)), a workload (C(shop/Deployment/web)), a namespace, a kind (C(mutated), C(no_equivalent), C(refused), C(opened)), a cause as the report prints it, or C(all)."`
	DefaultLevel     string   `json:"default_level" choices:"baseline,restricted" doc:"The level for new namespaces in the admission configuration. Unset, what their PSP amounts to, and at least C(baseline)."`
	APIServers       []string `json:"api_servers" doc:"The URL of each API server, to probe them one by one and not only through the kubeconfig's address. One that cannot be reached gives a warning."`

	ClusterID string   `json:"cluster_id" doc:"The UID of the namespace C(kube-system). The module stops if the kubeconfig reaches a cluster with another."`
	Servers   Findings `json:"servers" doc:"What only the control-plane hosts' files show. The role fills it in."`

	HelmUpgrade bool              `json:"helm_upgrade" default:"false" doc:"With C(state=migrated), also run C(helm upgrade) for each release that holds a PSP."`
	HelmCharts  map[string]string `json:"helm_charts" doc:"Chart references for C(helm upgrade), by C(namespace/release) or by the chart's name. Without one, the copy of the chart in the release is used, which works unless it has subcharts."`
	BackupDir   string            `json:"backup_dir" path:"true" default:"~/.local/state/certwright/helm" doc:"Where C(state=repaired) saves each record before it changes it. The files hold the releases' values."`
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

// An Outcome is what the module returns, whether it finished or stopped.
type Outcome struct {
	ansible.Result
	Namespaces   map[string]Namespace `json:"namespaces" doc:"The plan for each namespace, by name."`
	HelmReleases []Release            `json:"helm_releases" doc:"The Helm releases that still hold a PSP."`
	Ready        bool                 `json:"ready" doc:"Whether the cluster is ready for Kubernetes 1.25. Before 1.25 it is false unless the cluster-wide default is known to be in force, which C(state=ready) can always find out."`
	Remaining    []string             `json:"remaining" doc:"What stands in the way of 1.25."`
	Default      Default              `json:"default" doc:"The cluster-wide default that the API servers should have."`
	Rancher      bool                 `json:"rancher" doc:"Whether Rancher provisions the cluster, and so owns its admission configuration."`
	Report       []string             `json:"report" doc:"The plan as text, a line per entry."`
}

// A Namespace is the plan for one namespace.
type Namespace struct {
	Level    string              `json:"level" doc:"The level to enforce."`
	Reason   string              `json:"reason" doc:"Why that level."`
	Label    string              `json:"label" doc:"The level that its label enforces now, or empty."`
	PSPs     []string            `json:"psps" doc:"The PSPs that apply through RBAC, or that admitted one of its pods."`
	PSPLevel string              `json:"psp_level" doc:"The level that its service accounts' PSPs amount to."`
	Looser   bool                `json:"looser" doc:"Whether the level admits more than they did."`
	Gaps     map[string][]string `json:"gaps" doc:"By workload, the template fields that would close that gap."`
	Blockers []string            `json:"blockers" doc:"What Pod Security Admission cannot replace, each as an ID, a colon and a sentence. All stop the migration but a C(no_equivalent) whose ID names no workload."`
	Unasked  map[string]string   `json:"unasked" doc:"By workload, or C(probes), why the API server gave no verdict."`
	Notes    []string            `json:"notes" doc:"What else to know."`
}

// A Release is a Helm release that holds a PSP.
type Release struct {
	Name      string   `json:"name" doc:"The release's name."`
	Namespace string   `json:"namespace" doc:"Its namespace."`
	PSPs      []string `json:"psps" doc:"The PSPs in its stored manifest and hooks."`
	Command   string   `json:"command" doc:"The command that turns them off, or empty if the chart has no known value for that."`
}

// A Default is what Pod Security Admission does in a namespace without labels.
type Default struct {
	Level  string   `json:"level" required:"true" choices:"baseline,restricted" doc:"The level to enforce."`
	Minor  int      `json:"minor" required:"true" doc:"The minor version of Kubernetes: 24 for 1.24."`
	Exempt []string `json:"exempt" doc:"Namespaces that the configuration exempts."`
}
