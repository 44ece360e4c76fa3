---
- name: Converge
  ansible.builtin.import_playbook: certwright.kube.site
