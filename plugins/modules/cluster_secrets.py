# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of cluster_secrets. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cluster_secrets
short_description: "Make the secrets that a cluster's control-plane hosts share"
description:
  - "Keeps the service-account key and the encryption configuration in the CA directory and, for k3s and RKE2, the passwd file and the IPsec key."
  - "A key is made once and never replaced. A replaced password stays in the directory's folder C(retired). No secret is ever returned."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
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
"""
