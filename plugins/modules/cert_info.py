# Generated from the Go sources by "make docs". Do not edit.
# Binary: certwright
"""The documentation of cert_info. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cert_info
short_description: "Report on the certificates, keys and kubeconfigs in files and folders"
description:
  - "Runs on any host, and changes nothing. It lists every certificate, worst first, whichever tool made it. It finds what has expired or soon will, chains that end before their leaves, keys that do not match, weak keys, loose modes and damaged files. The command C(certwright inspect) gives the same report."
  - "The task succeeds whatever it finds, also for a path that does not exist. Use C(status) or C(findings) to fail it. No key is ever returned."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
  async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}
  action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}
options:
  "paths":
    description:
      - "Files, and folders to search with all that is below them."
    type: list
    elements: path
    required: true
  "warning":
    description:
      - "A certificate with less than this left is a warning, such as C(60d) or C(12h). Unset, 30 days."
    type: raw
  "critical":
    description:
      - "One with less than this left is critical. Unset, 7 days."
    type: raw
"""

EXAMPLES = r"""
- name: Fail if a certificate has less than two weeks left, or is damaged
  certwright.kube.cert_info:
    paths: [/etc/etcd/pki, /etc/kubernetes]
    critical: 14d
  register: info
  failed_when: info is failed or info.status in ['critical', 'unknown']

- name: Show when each certificate stops working
  ansible.builtin.debug:
    msg: "{{ info.certificates | items2dict(key_name='path', value_name='expires') }}"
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
"status":
  description:
    - "The worst severity of the findings: C(ok), C(warning), C(critical), or C(unknown) if a path could not be judged."
  type: str
"certificates":
  description:
    - "Each certificate's C(path), C(kind), C(status), C(subject), C(issuer), C(names), C(usage), C(key_type), C(serial), C(fingerprint), C(not_before) and C(not_after). C(expires) is when it stops working, which is sooner if its CA ends first. Times are as in RFC 3339."
  type: list
  elements: dict
"findings":
  description:
    - "What is wrong, each with C(path), C(severity), C(reason) and C(message). The reasons include C(expiring), C(expired), C(revoked), C(key_mismatch), C(issuer), C(mode), C(missing) and C(unreadable)."
  type: list
  elements: dict
"""
