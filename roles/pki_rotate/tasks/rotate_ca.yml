---
- name: Replace the cluster's CAs
  certwright.kube.cluster_pki:
    operation: rotate_ca
  run_once: true  # noqa: run-once[task]
  register: pki_run

- name: Report the run
  ansible.builtin.import_tasks: ../../pki/tasks/report.yml
