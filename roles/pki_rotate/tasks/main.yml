---
- name: Renew what is due, and restart one member at a time
  certwright.kube.cluster_pki:
    operation: renew
  run_once: true  # noqa: run-once[task]
  register: pki_run

- name: Report the run
  ansible.builtin.import_tasks: ../../pki/tasks/report.yml
