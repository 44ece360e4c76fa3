"""The documentation of host_result, which is an action plugin."""

DOCUMENTATION = r"""
module: host_result
short_description: Report one host's part of a cluster_pki run
description:
  - Makes the host changed, failed or unreachable as M(certwright.kube.cluster_pki) found it, shows its diff and
    warnings, and sets its facts. It opens no connection.
author: The certwright authors
options:
  of:
    description: The name of the variable that the C(cluster_pki) task registered, without braces.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Report each host
  certwright.kube.host_result:
    of: pki_run
"""

RETURN = r"""
changes:
  description: What changed on this host, as a list of C(path), C(action) and C(reason).
  type: list
  elements: dict
"""
