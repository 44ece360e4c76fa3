---
- name: Restart etcd
  ansible.builtin.raw: "{{ etcd_restart_command }}"
  changed_when: true
  throttle: 1
