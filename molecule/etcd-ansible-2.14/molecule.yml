---
ansible:
  env:
    LAB_EXAMPLE: etcd.yml
    LAB_ANSIBLE: "2.14"
