---
ansible:
  env:
    LAB_EXAMPLE: kubeadm.yml
