---
- name: Make the cluster's certificates right
  certwright.kube.cluster_pki:
    operation: site
  run_once: true  # noqa: run-once[task]
  register: pki_run

- name: Report the run
  ansible.builtin.import_tasks: report.yml
