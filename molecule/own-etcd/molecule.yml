---
ansible:
  env:
    LAB_EXAMPLE: etcd.yml
  playbooks:
    converge: converge.yml
