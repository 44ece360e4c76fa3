---
- name: Converge
  ansible.builtin.import_playbook: ../../examples/own_control_plane.yml
  vars:
    # The lab starts the servers only to verify.
    control_plane_restart_command: "true"
