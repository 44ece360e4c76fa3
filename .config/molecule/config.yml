---
# What all scenarios in molecule/ share. A scenario names
# its inventory in LAB_EXAMPLE, and may name an ansible-core release in LAB_ANSIBLE and
# another step of labctl in LAB_VERIFY.
prerun: false
dependency:
  enabled: false
driver:
  name: default
ansible:
  env:
    # molecule/shared/create.yml fills these two folders.
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_EPHEMERAL_DIRECTORY}/collections
    PATH: ${MOLECULE_EPHEMERAL_DIRECTORY}/bin:${PATH}
    ANSIBLE_HOST_KEY_CHECKING: "true"
    ANSIBLE_SSH_ARGS: -F /dev/null -o ControlMaster=auto -o ControlPersist=120s
    ANSIBLE_TIMEOUT: "60"
    LAB_ANSIBLE: newest
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    verify: ../shared/verify.yml
    destroy: ../shared/destroy.yml
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
