---
ansible:
  env:
    LAB_EXAMPLE: k3s.yml
