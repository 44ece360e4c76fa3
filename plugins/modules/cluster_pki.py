"""The documentation of cluster_pki, which is an action plugin."""

DOCUMENTATION = r"""
module: cluster_pki
short_description: Run an operation on the PKI of a whole cluster
description:
  - The first task of the collection's roles. It runs once for each batch, on the controller, and reaches
    the hosts and the CA host through their own connection and become settings.
  - It reads the C(pki_) variables of every inventory host, and changes only the hosts of the current batch.
  - It is changed only when the CA directory changed and no host did. Follow it with M(certwright.kube.host_result),
    which reports each host.
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  operation:
    description: What to do. Each operation is named after the playbook that runs it.
    type: str
    default: site
"""

EXAMPLES = r"""
- name: Make every host's certificates right
  certwright.kube.cluster_pki:
    operation: site
  run_once: true
  register: pki_run

- name: Report each host
  certwright.kube.host_result:
    of: pki_run
"""

RETURN = r"""
changes:
  description: What changed in the CA directory, as a list of C(path), C(action) and C(reason).
  type: list
  elements: dict
hosts:
  description: The result of each host, by its inventory name.
  returned: success
  type: dict
summary:
  description: How the run went and what to do next, a line per entry.
  type: list
  elements: str
report:
  description: What the operation has to tell the operator, a line per entry.
  type: list
  elements: str
"""
