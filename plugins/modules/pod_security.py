# Generated from the Go sources by "make docs". Do not edit.
# Binary: certwright-pod-security
"""The documentation of pod_security. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: pod_security
short_description: "Move a cluster from PodSecurityPolicy to Pod Security Admission"
description:
  - "Plans and makes the move from PodSecurityPolicy (PSP) to Pod Security Admission on Kubernetes 1.23 or 1.24, and never leaves the cluster unprotected. It runs on the controller and talks only to the API."
  - "It labels each namespace with the strictest level that its workloads pass. It loosens PSP only after dry runs show that Pod Security Admission refuses a privileged pod in every protected namespace and in a new one. That takes a cluster-wide default, which the role C(certwright.kube.pod_security) puts on the servers."
  - "It also finds the Helm releases that hold a PSP, upgrades them, and repairs those that are stuck on 1.25."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
  async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}
  action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}
options:
  "kubeconfig":
    description:
      - "A kubeconfig on the controller. Unset, C(KUBECONFIG) or C(~/.kube/config)."
    type: path
  "context":
    description:
      - "The kubeconfig's context, if not its current one."
    type: str
  "state":
    description:
      - "C(planned) changes nothing. C(labelled) labels the namespaces. C(migrated) also proves that Pod Security Admission guards them, and then makes an unrestricted PSP the default. C(reverted) takes that PSP away again. C(repaired) removes PSPs from the stored manifests of Helm releases on 1.25 or later. C(ready) fails while anything stands in the way of 1.25, and removes the unrestricted PSP once nothing needs it."
    type: str
    default: "planned"
    choices: ["planned", "labelled", "migrated", "reverted", "repaired", "ready"]
  "exempt_namespaces":
    description:
      - "Namespaces to make C(privileged), though PSP did not admit host-level pods there. An existing label is still never lowered."
    type: list
    elements: str
  "accept_blockers":
    description:
      - "Blockers to go on in spite of. Each entry is a blocker as it is returned, its ID (C(shop/Deployment/web/mutated)), a workload (C(shop/Deployment/web)), a namespace, a kind (C(mutated), C(no_equivalent), C(refused), C(opened)), a cause as the report prints it, or C(all)."
    type: list
    elements: str
  "default_level":
    description:
      - "The level for new namespaces in the admission configuration. Unset, what their PSP amounts to, and at least C(baseline)."
    type: str
    choices: ["baseline", "restricted"]
  "api_servers":
    description:
      - "The URL of each API server, to probe them one by one and not only through the kubeconfig's address. One that cannot be reached gives a warning."
    type: list
    elements: str
  "cluster_id":
    description:
      - "The UID of the namespace C(kube-system). The module stops if the kubeconfig reaches a cluster with another."
    type: str
  "servers":
    description:
      - "What only the control-plane hosts' files show. The role fills it in."
    type: dict
    suboptions:
      "exempt_users":
        description:
          - "The user names that the admission file exempts."
        type: list
        elements: str
      "exempt_runtime_classes":
        description:
          - "The runtime classes that it exempts."
        type: list
        elements: str
      "exempt_namespaces":
        description:
          - "The namespaces that it exempts."
        type: list
        elements: str
      "client_cas":
        description:
          - "The SHA-256 fingerprints of the servers' client CAs. Without C(cluster_id), the cluster must trust one of them."
        type: list
        elements: str
      "obstacles":
        description:
          - "What undoes the cluster-wide default on 1.25 and later."
        type: list
        elements: str
      "before_upgrade":
        description:
          - "What must change before the upgrade to 1.25."
        type: list
        elements: str
      "with_upgrade":
        description:
          - "What must change together with it."
        type: list
        elements: str
      "rancher_file":
        description:
          - "The admission file that Rancher's spec for the cluster names."
        type: str
  "helm_upgrade":
    description:
      - "With C(state=migrated), also run C(helm upgrade) for each release that holds a PSP."
    type: bool
    default: false
  "helm_charts":
    description:
      - "Chart references for C(helm upgrade), by C(namespace/release) or by the chart's name. Without one, the copy of the chart in the release is used, which works unless it has subcharts."
    type: dict
  "backup_dir":
    description:
      - "Where C(state=repaired) saves each record before it changes it. The files hold the releases' values."
    type: path
    default: "~/.local/state/certwright/helm"
"""

EXAMPLES = r"""
- name: See what would happen
  certwright.kube.pod_security:
    kubeconfig: ~/.kube/production
  register: plan

- name: Show the plan
  ansible.builtin.debug:
    var: plan.report

- name: Hand over to Pod Security Admission, and let monitoring reach the nodes
  certwright.kube.pod_security:
    kubeconfig: ~/.kube/production
    state: migrated
    exempt_namespaces: [cattle-monitoring-system]
    accept_blockers: [shop/Deployment/web/mutated]
    helm_upgrade: true

- name: Stop here unless the cluster is ready for 1.25
  certwright.kube.pod_security:
    kubeconfig: ~/.kube/production
    state: ready
"""

RETURN = r"""
"changes":
  description:
    - "What was changed or, in check mode, would be: a list of C(path), C(action) and C(reason)."
  type: list
  elements: dict
"changed":
  description:
    - "Whether anything was changed or, in check mode, would be."
  type: bool
"namespaces":
  description:
    - "The plan for each namespace, by name."
  type: dict
  contains:
    "level":
      description:
        - "The level to enforce."
      type: str
    "reason":
      description:
        - "Why that level."
      type: str
    "label":
      description:
        - "The level that its label enforces now, or empty."
      type: str
    "psps":
      description:
        - "The PSPs that apply through RBAC, or that admitted one of its pods."
      type: list
      elements: str
    "psp_level":
      description:
        - "The level that its service accounts' PSPs amount to."
      type: str
    "looser":
      description:
        - "Whether the level admits more than they did."
      type: bool
    "gaps":
      description:
        - "By workload, the template fields that would close that gap."
      type: dict
    "blockers":
      description:
        - "What Pod Security Admission cannot replace, each as an ID, a colon and a sentence. All stop the migration but a C(no_equivalent) whose ID names no workload."
      type: list
      elements: str
    "unasked":
      description:
        - "By workload, or C(probes), why the API server gave no verdict."
      type: dict
    "notes":
      description:
        - "What else to know."
      type: list
      elements: str
"helm_releases":
  description:
    - "The Helm releases that still hold a PSP."
  type: list
  elements: dict
  contains:
    "name":
      description:
        - "The release's name."
      type: str
    "namespace":
      description:
        - "Its namespace."
      type: str
    "psps":
      description:
        - "The PSPs in its stored manifest and hooks."
      type: list
      elements: str
    "command":
      description:
        - "The command that turns them off, or empty if the chart has no known value for that."
      type: str
"ready":
  description:
    - "Whether the cluster is ready for Kubernetes 1.25. Before 1.25 it is false unless the cluster-wide default is known to be in force, which C(state=ready) can always find out."
  type: bool
"remaining":
  description:
    - "What stands in the way of 1.25."
  type: list
  elements: str
"default":
  description:
    - "The cluster-wide default that the API servers should have."
  type: dict
  contains:
    "level":
      description:
        - "The level to enforce."
      type: str
    "minor":
      description:
        - "The minor version of Kubernetes: 24 for 1.24."
      type: int
    "exempt":
      description:
        - "Namespaces that the configuration exempts."
      type: list
      elements: str
"rancher":
  description:
    - "Whether Rancher provisions the cluster, and so owns its admission configuration."
  type: bool
"report":
  description:
    - "The plan as text, a line per entry."
  type: list
  elements: str
"""
