---
# The certificates of an etcd cluster, from a role that you can copy and change.
#
#   ansible-playbook -i inventory-examples/etcd.yml examples/own_etcd.yml
- name: Give each etcd member its certificates
  hosts: etcd
  gather_facts: false
  # A member that fails to restart then ends the run, before the next one is touched.
  serial: 1
  roles:
    - etcd_certs
