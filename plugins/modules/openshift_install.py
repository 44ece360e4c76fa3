# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of openshift_install. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: openshift_install
short_description: "Install a host's OpenShift etcd certificates"
description:
  - "Runs on an etcd member or client, for the OpenShift roles. Opens what the CA host sealed, verifies it, and switches all files together. It also repairs modes and owners. It restarts nothing."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "target":
    description:
      - "The host's files."
    type: dict
    required: true
    suboptions:
      "host":
        description:
          - "The host's name in the inventory."
        type: str
        required: true
      "dir":
        description:
          - "C(etcd_cert_config_dir)."
        type: path
        required: true
      "prefix":
        description:
          - "C(etcd_cert_prefix)."
        type: str
      "profiles":
        description:
          - "The certificates. Unset, it only looks for signs of a CA."
        type: list
        elements: str
        choices: ["server", "peer", "client"]
      "owner":
        description:
          - "C(etcd_cert_owner)."
        type: str
      "for_etcd":
        description:
          - "Without I(owner), give the files to the user C(etcd) if there is one."
        type: bool
      "state_dir":
        description:
          - "C(pki_state_dir)."
        type: path
  "delivery":
    description:
      - "From M(certwright.kube.openshift_cert)."
    type: dict
  "own_dir":
    description:
      - "The folder is etcd's alone, and gets the files' owner."
    type: bool
"""

EXAMPLES = r"""
- name: Use the role that calls this module
  ansible.builtin.import_role:
    name: certwright.kube.etcd_server_certificates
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
"replaced":
  description:
    - "Whether the content of a file changed, so that its user must restart."
  type: bool
"""
