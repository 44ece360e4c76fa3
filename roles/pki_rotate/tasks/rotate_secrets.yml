---
- name: Replace the service-account key and the encryption key
  certwright.kube.cluster_pki:
    operation: rotate_secrets
  run_once: true  # noqa: run-once[task]
  register: pki_run

- name: Report the run
  ansible.builtin.import_tasks: ../../pki/tasks/report.yml
