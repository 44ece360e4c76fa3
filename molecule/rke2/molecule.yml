---
ansible:
  env:
    LAB_EXAMPLE: rke2.yml
