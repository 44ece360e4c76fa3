---
ansible:
  env:
    LAB_EXAMPLE: etcd.yml
