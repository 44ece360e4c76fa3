# Generated from the Go sources by "make docs". Do not edit.
# Binary: certwright
"""The documentation of cluster_secrets. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cluster_secrets
short_description: "Make the secrets that a cluster's control-plane hosts share"
description:
  - "Runs on the CA host, after M(certwright.kube.cluster_ca). Keeps the service-account key and the encryption configuration in the CA directory and, for k3s and RKE2, the passwd file and the IPsec key."
  - "The secrets also go in a tarball, which M(certwright.kube.cert_deploy) installs on a control-plane host. Each has the last part of its name in the layout, so the layout C(kubeadm) gives C(sa.key) and C(sa.pub)."
  - "A key is made once and never replaced. A replaced password stays in the directory's folder C(retired). No secret is ever returned."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
  async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}
  action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}
options:
  "ca_path":
    description:
      - "The CA directory, as C(cluster_ca) made it. Its layout decides which secrets there are."
    type: path
    required: true
  "token":
    description:
      - "The password that k3s or RKE2 servers join with, bare or as a C(K10) token. It beats the stored one, which beats a random one."
      - "This value is never logged."
    type: str
  "agent_token":
    description:
      - "The password that agents join with. Without one, given or stored, it is random, or else the servers' if C(token) gives that."
      - "This value is never logged."
    type: str
  "encrypt_secrets":
    description:
      - "Also make an EncryptionConfiguration with an aescbc key. One that exists is never removed."
    type: bool
    default: false
  "reason":
    description:
      - "Why this is done, such as the number of a ticket. It goes into the ledger with all that the task records, and changes nothing by itself. By default the variable C(pki_reason)."
    type: str
"""

EXAMPLES = r"""
- name: Have the shared secrets of a k3s cluster
  certwright.kube.cluster_secrets:
    ca_path: /var/lib/certwright/ca/edge
    token: "{{ vault_k3s_token }}"
    encrypt_secrets: true
  delegate_to: ca.example.com
  run_once: true

- name: Have a service-account key
  certwright.kube.cluster_secrets:
    ca_path: /var/lib/cluster-ca
  delegate_to: ca-1
  run_once: true
  register: secrets

- name: Install sa.key and sa.pub
  certwright.kube.cert_deploy:
    src: "{{ secrets.tarball }}"
    ca_host: ca-1
    dest: /etc/kubernetes/pki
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
"tarball":
  description:
    - "The path of the tarball on the CA host, for M(certwright.kube.cert_deploy). It is absent if the layout has no secrets."
  type: str
"checksum":
  description:
    - "Its SHA-256. In check mode it is absent if the tarball would change."
  type: str
"""
