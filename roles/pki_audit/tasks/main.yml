---
- name: Audit the cluster's certificates
  certwright.kube.cluster_pki:
    operation: audit
  vars:
    pki_audit_inventory: "{{ ansible_inventory_sources | default([]) }}"
  run_once: true  # noqa: run-once[task]
  register: pki_audit_run

- name: Report each host
  certwright.kube.host_result:
    of: pki_audit_run
  connection: local  # It reaches no host, so Ansible need not set up SSH for each.
