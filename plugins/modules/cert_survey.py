# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of cert_survey. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cert_survey
short_description: "Report a host's certificates, and prepare the keys that it needs"
description:
  - "The first step of the roles on each host. It changes no file that a service reads; new keys wait in the host's private state folder."
  - "Its request and report are messages between the parts of one release of certwright. Playbooks use the roles instead."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "request":
    description:
      - "The host's settings, and the public side of the CA directory."
      - "This value is never logged."
    type: dict
  "examine":
    description:
      - "In place of a request, for an audit. It writes nothing, and also reads other programs' certificates and shakes hands with the host's listeners."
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
"report":
  description:
    - "What the host has, and a certificate request for each key that it has prepared. It holds no secret in the clear."
  type: dict
"examined":
  description:
    - "For an audit, what the host has and what it serves. It holds no secret."
  type: dict
"""
