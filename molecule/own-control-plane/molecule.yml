---
ansible:
  env:
    LAB_EXAMPLE: kubeadm.yml
    LAB_VERIFY: verify-api
  executor:
    args:
      # One host is enough for an API server. The other two are only asked whether they have a CA.
      ansible_playbook: ["--limit=cp1,localhost"]
  playbooks:
    converge: converge.yml
