---
# Neither task reaches a host. Naming the local connection spares Ansible setting up SSH for each.
- name: Report each host
  certwright.kube.host_result:
    of: pki_run
  connection: local

- name: Say how it went, and what to do next
  ansible.builtin.debug:
    msg: "{{ pki_run.summary }}"
  connection: local
  run_once: true  # noqa: run-once[task]
