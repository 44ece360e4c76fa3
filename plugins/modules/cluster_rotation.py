# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of cluster_rotation. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cluster_rotation
short_description: "Keep a rotation's phase and lease in the CA directory"
description:
  - "Each call is one transaction on the CA host: it takes or renews the lease under which services restart, and may move a rotation to its next phase."
  - "Its step and result are messages between the parts of one release of certwright. Playbooks use the role C(pki_rotate) instead."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "step":
    description:
      - "What the inventory says about the CA directory, the run's lease, and the step to take."
      - "This value is never logged."
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Replace the CAs
  ansible.builtin.import_role:
    name: certwright.kube.pki_rotate
    tasks_from: rotate_ca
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
"stepped":
  description:
    - "The rotation's state after the step. Any key in it is sealed."
  type: dict
"""
