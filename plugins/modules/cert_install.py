# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of cert_install. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cert_install
short_description: "Verify a host's tarball and switch its files"
description:
  - "The last step of the roles on each host that changes. Every key, chain and date is verified first; then all files switch together, and the old ones are kept."
  - "Its options are messages between the parts of one release of certwright. Playbooks use the roles instead."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "delivery":
    description:
      - "The host's settings, and its tarball from C(cluster_cert)."
      - "This value is never logged."
    type: dict
  "rollback":
    description:
      - "In place of C(delivery), the settings of a host whose last install is to be undone."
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
"pending":
  description:
    - "The services that must restart before they use the files."
  type: list
  elements: str
"reloaded":
  description:
    - "The services that have taken the files without a restart."
  type: list
  elements: str
"undone":
  description:
    - "After C(rollback), each change with what it shows in diff mode."
  type: list
  elements: dict
"last":
  description:
    - "If C(rollback) asks for it, the run of the last install."
  type: dict
"stale":
  description:
    - "Whether the tarball was refused because the host has changed since its survey."
  type: bool
"""
