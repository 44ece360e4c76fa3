# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of openshift_ca. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: openshift_ca
short_description: "Check or make an OpenShift etcd CA directory"
description:
  - "Runs on the CA host, for the role C(etcd_ca). Checks the CA that is there, and adds whichever of OpenSSL's files it lacks."
  - "It makes a CA only when it is given I(surveys), and neither they nor the CA host show that one has existed."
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
  "config":
    description:
      - "What a new C(openssl.cnf) says."
    type: dict
    required: true
    suboptions:
      "path":
        description:
          - "C(etcd_openssl_conf)."
        type: path
        required: true
      "crl_dir":
        description:
          - "C(etcd_ca_crl_dir)."
        type: path
        required: true
      "crl_number":
        description:
          - "C(etcd_ca_crl_number)."
        type: path
        required: true
      "name":
        description:
          - "C(etcd_ca_name)."
        type: str
        required: true
      "request":
        description:
          - "C(etcd_req_ext)."
        type: str
        required: true
      "self":
        description:
          - "C(etcd_ca_exts_self)."
        type: str
        required: true
      "server":
        description:
          - "C(etcd_ca_exts_server)."
        type: str
        required: true
      "peer":
        description:
          - "C(etcd_ca_exts_peer)."
        type: str
        required: true
      "client":
        description:
          - "C(etcd_ca_exts_client)."
        type: str
        required: true
  "surveys":
    description:
      - "The registered results of M(certwright.kube.openshift_survey) on every host that could know of a CA."
    type: list
    elements: dict
  "key_type":
    description:
      - "C(etcd_ca_key_type)."
    type: str
    choices: ["ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096", "ed25519"]
  "start_over":
    description:
      - "C(etcd_ca_start_over)."
    type: bool
  "renew":
    description:
      - "C(pki_renew_ca)."
    type: bool
  "persistent":
    description:
      - "C(pki_ca_dir_persistent)."
    type: bool
"""

EXAMPLES = r"""
- name: Use the role that calls this module
  ansible.builtin.import_role:
    name: certwright.kube.etcd_ca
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
"exists":
  description:
    - "Whether there is a CA now or, in check mode, would be."
  type: bool
"""
