# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of openshift_cert. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: openshift_cert
short_description: "Issue a host's certificates from an OpenShift etcd CA"
description:
  - "Runs on the CA host, for the roles C(etcd_server_certificates) and C(etcd_client_certificates). Judges what a host has. If anything is wrong, it makes the host's folder and tarball in C(generated_certs) right, and returns the files sealed so that only that host can read them."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "ca":
    description:
      - "The CA directory."
    type: dict
    required: true
    suboptions:
      "dir":
        description:
          - "C(etcd_ca_dir)."
        type: path
        required: true
      "cert":
        description:
          - "C(etcd_ca_cert)."
        type: path
        required: true
      "key":
        description:
          - "C(etcd_ca_key)."
        type: path
        required: true
      "index":
        description:
          - "C(etcd_ca_db)."
        type: path
        required: true
      "serial":
        description:
          - "C(etcd_ca_serial)."
        type: path
        required: true
      "certs_dir":
        description:
          - "C(etcd_ca_new_certs_dir)."
        type: path
        required: true
      "generated_certs_dir":
        description:
          - "C(etcd_generated_certs_dir)."
        type: path
        required: true
      "valid_for":
        description:
          - "C(etcd_ca_default_days)."
        type: str
        required: true
      "passphrase":
        description:
          - "C(etcd_ca_passphrase)."
          - "This value is never logged."
        type: str
  "survey":
    description:
      - "From M(certwright.kube.openshift_survey)."
    type: dict
    required: true
  "subdir":
    description:
      - "C(etcd_cert_subdir)."
    type: str
    required: true
  "hostname":
    description:
      - "C(etcd_hostname)."
    type: str
    required: true
  "ip":
    description:
      - "C(etcd_ip)."
    type: raw
  "extra_sans":
    description:
      - "C(etcd_extra_sans)."
    type: raw
  "key_type":
    description:
      - "C(etcd_cert_key_type)."
    type: str
  "renew_before":
    description:
      - "C(etcd_cert_renew_before)."
    type: str
  "redeploy":
    description:
      - "C(etcd_certificates_redeploy)."
    type: bool
  "drop_names":
    description:
      - "C(pki_drop_names)."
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
"delivery":
  description:
    - "For M(certwright.kube.openshift_install)."
  type: dict
"""
