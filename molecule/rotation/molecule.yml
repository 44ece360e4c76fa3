---
ansible:
  env:
    LAB_EXAMPLE: etcd.yml
  playbooks:
    side_effect: rotate.yml
scenario:
  test_sequence: [create, converge, side_effect, idempotence, verify, destroy]
