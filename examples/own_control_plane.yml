---
# The certificates, keys and kubeconfigs of a control plane with stacked etcd, from a role
# that you can copy and change.
#
#   ansible-playbook -i inventory-examples/kubeadm.yml examples/own_control_plane.yml
- name: Give each control-plane host its files
  hosts: control_plane
  gather_facts: false
  # A host that fails to restart then ends the run, before the next one is touched.
  serial: 1
  roles:
    - control_plane_certs
