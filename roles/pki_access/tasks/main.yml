---
- name: Grant, list or revoke access
  certwright.kube.cluster_pki:
    operation: access
  run_once: true  # noqa: run-once[task]
