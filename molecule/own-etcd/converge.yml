---
- name: Converge
  ansible.builtin.import_playbook: ../../examples/own_etcd.yml
  vars:
    # The lab starts etcd only to verify.
    etcd_restart_command: "true"
