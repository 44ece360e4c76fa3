---
ansible:
  env:
    LAB_EXAMPLE: kubeadm.yml
    LAB_VERIFY: verify-api
  playbooks:
    converge: converge.yml
