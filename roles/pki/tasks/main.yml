---
- name: Make the cluster's certificates right
  certwright.kube.cluster_pki:
    operation: site
  run_once: true  # noqa: run-once[task]
  register: pki_run

- name: Report each host
  certwright.kube.host_result:
    of: pki_run

- name: Say how it went, and what to do next
  ansible.builtin.debug:
    msg: "{{ pki_run.summary }}"
  run_once: true  # noqa: run-once[task]
