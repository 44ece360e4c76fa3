# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of cluster_cert. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cluster_cert
short_description: "Sign for all hosts of a cluster in one call"
description:
  - "The roles' step on the CA host. Under the directory's lock it makes or adopts what is missing, then signs and packs one tarball for each host that changes."
  - "Its options and results are messages between the parts of one release of certwright. Playbooks use the roles instead."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "state":
    description:
      - "C(read) describes the CA directory. C(signed) brings it up to date and signs for a batch of hosts."
    type: str
    default: "read"
    choices: ["read", "signed"]
  "settings":
    description:
      - "For C(read), what the inventory says about the CA directory."
      - "This value is never logged."
    type: dict
  "batch":
    description:
      - "For C(signed), the same settings and each host's survey."
      - "This value is never logged."
    type: dict
"""

EXAMPLES = r"""
- name: Survey, sign and install
  ansible.builtin.import_role:
    name: certwright.kube.pki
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
"overview":
  description:
    - "The public side of the CA directory."
  type: dict
"signed":
  description:
    - "Each host's changes and its tarball, in which every secret is sealed."
  type: dict
"""
