# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of openshift_survey. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: openshift_survey
short_description: "Report a host's OpenShift etcd certificates"
description:
  - "Runs on an etcd member or client, for the OpenShift roles. Returns its certificates, the identifiers of its keys, and the public key to which the CA host seals what it sends. It changes none of those files."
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
"survey":
  description:
    - "For M(certwright.kube.openshift_cert) and M(certwright.kube.openshift_ca)."
  type: dict
"missing":
  description:
    - "Whether the host lacks a file that OpenShift's role looked for."
  type: bool
"""
