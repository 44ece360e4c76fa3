---
- name: Restart the control plane
  ansible.builtin.raw: "{{ control_plane_restart_command }}"
  changed_when: true
  throttle: 1
