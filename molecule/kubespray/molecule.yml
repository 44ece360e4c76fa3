---
ansible:
  env:
    LAB_EXAMPLE: kubespray.yml
