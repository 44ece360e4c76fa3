# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of pod_security_config. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: pod_security_config
short_description: "Give one API server a cluster-wide Pod Security default"
description:
  - "Writes the admission configuration of a k3s, RKE2 or kubeadm server and restarts its API server. All else in the files is kept, and a level is never lowered. If the API server does not come back, the old files are put back."
  - "This is a step of the role C(certwright.kube.pod_security), which labels the namespaces first and restarts one server at a time. A default without the labels would stop workloads."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "program":
    description:
      - "The distribution, unless the API server is a static pod as kubeadm makes it."
    type: str
    choices: ["k3s", "rke2"]
  "dir":
    description:
      - "The folder with C(config.yaml), or with C(manifests)."
    type: path
    required: true
  "file":
    description:
      - "The admission file that the API server is known to read. Then nothing else is changed."
    type: path
  "default":
    description:
      - "The default to put in force, as C(pod_security) returns it."
    type: dict
    required: true
    suboptions:
      "level":
        description:
          - "The level to enforce."
        type: str
        required: true
        choices: ["baseline", "restricted"]
      "minor":
        description:
          - "The minor version of Kubernetes: 24 for 1.24."
        type: int
        required: true
      "exempt":
        description:
          - "Namespaces that the configuration exempts."
        type: list
        elements: str
  "state_dir":
    description:
      - "Where the replaced files are kept, in a folder C(pod-security). Unset, C(/var/lib/certwright) for root."
    type: path
  "restart_command":
    description:
      - "A shell command. Unset, systemd restarts k3s or RKE2, and the kubelet a static pod."
    type: str
  "health_command":
    description:
      - "A shell command that succeeds if the API server is healthy. Unset, its C(/readyz) is asked."
    type: str
  "timeout":
    description:
      - "How long the API server may take to come back."
    type: str
    default: "5m"
  "api":
    description:
      - "How to reach this host's API server."
    type: dict
    suboptions:
      "address":
        description:
          - "Its host and port."
        type: str
      "ca":
        description:
          - "The CA that signed its certificate."
        type: path
      "cert":
        description:
          - "A client certificate."
        type: path
      "key":
        description:
          - "That certificate's key."
        type: path
  "inspect":
    description:
      - "Change nothing, and return C(cluster_id) and C(findings)."
    type: bool
    default: false
  "client_ca":
    description:
      - "The file of the API server's client CA, for C(inspect)."
    type: path
"""

EXAMPLES = r"""
- name: Enforce restricted in namespaces that have no label
  certwright.kube.pod_security_config:
    program: rke2
    dir: /etc/rancher/rke2
    default: {level: restricted, minor: 24, exempt: [kube-system]}
    health_command: /var/lib/rancher/rke2/bin/kubectl --kubeconfig /etc/rancher/rke2/rke2.yaml get --raw /readyz
  throttle: 1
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
"rancher":
  description:
    - "Whether Rancher writes this server's configuration, which is then left alone."
  type: bool
"unhealthy":
  description:
    - "Why the API server was not healthy at the start, or empty."
  type: str
"cluster_id":
  description:
    - "The UID of C(kube-system), if this host's API server told it."
  type: str
"findings":
  description:
    - "What this host's files show."
  type: dict
  contains:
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
"unread":
  description:
    - "Why the findings are incomplete, or empty."
  type: str
"""
