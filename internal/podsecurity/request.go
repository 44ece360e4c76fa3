// Package podsecurity is the vocabulary of the move from PodSecurityPolicy (PSP) to Pod
// Security Admission: what the module may be asked, and what it answers. The packages below
// it do the work, through the API alone. The servers' files are node/admission's to edit, and
// their restarts controller/rollout's to order.
package podsecurity

import (
	"github.com/certwright/certwright/internal/core/wire"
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

	ClusterID string        `json:"cluster_id" doc:"The UID of the namespace C(kube-system). The module stops if the kubeconfig reaches a cluster with another."`
	Servers   wire.Findings `json:"servers" doc:"What only the control-plane hosts' files show. The role fills it in."`

	HelmUpgrade bool              `json:"helm_upgrade" default:"false" doc:"With C(state=migrated), also run C(helm upgrade) for each release that holds a PSP."`
	HelmCharts  map[string]string `json:"helm_charts" doc:"Chart references for C(helm upgrade), by C(namespace/release) or by the chart's name. Without one, the copy of the chart in the release is used, which works unless it has subcharts."`
	BackupDir   string            `json:"backup_dir" path:"true" default:"~/.local/state/certwright/helm" doc:"Where C(state=repaired) saves each record before it changes it. The files hold the releases' values."`
}

// An Outcome is what the module returns, whether it finished or stopped.
type Outcome struct {
	Namespaces   map[string]Namespace  `json:"namespaces" doc:"The plan for each namespace, by name."`
	HelmReleases []Release             `json:"helm_releases" doc:"The Helm releases that still hold a PSP."`
	Ready        bool                  `json:"ready" doc:"Whether the cluster is ready for Kubernetes 1.25. Before 1.25 it is false unless the cluster-wide default is known to be in force, which C(state=ready) can always find out."`
	Remaining    []string              `json:"remaining" doc:"What stands in the way of 1.25."`
	Default      wire.AdmissionDefault `json:"default" doc:"The cluster-wide default that the API servers should have."`
	Rancher      bool                  `json:"rancher" doc:"Whether Rancher provisions the cluster, and so owns its admission configuration."`
	Report       []string              `json:"report" doc:"The plan as text, a line per entry."`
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
