# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of cert_service. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cert_service
short_description: "Check and restart a host's services during a renewal or rotation"
description:
  - "It shakes hands with the host's listeners, restarts its services and waits until they use their files. On a control-plane host it also asks the API server what depends on an old key, and rewrites Secrets."
  - "Its request and answer are messages between the parts of one release of certwright. Playbooks use the role C(pki_rotate) instead."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "request":
    description:
      - "The host's settings, the public side of the CA directory, and what to do."
      - "This value is never logged."
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Renew what is due, one member at a time
  ansible.builtin.import_role:
    name: certwright.kube.pki_rotate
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
"reply":
  description:
    - "How the host's services are, or what was done to them. It holds no secret."
  type: dict
"""
