---
# The playbook of a job template. AWX lists only playbooks that are in the project.
- name: Issue and distribute the cluster's PKI
  ansible.builtin.import_playbook: certwright.kube.site
