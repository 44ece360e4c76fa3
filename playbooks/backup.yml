---
# ansible-playbook -i INVENTORY certwright.kube.backup, with pki_backup_dir and pki_backup_passphrase or pki_backup_recipients
- name: Back up the CA directory
  hosts: localhost
  gather_facts: false
  strategy: linear  # noqa: run-once[play]
  tasks:
    - name: Have the CA host encrypt a copy, and keep that here
      certwright.kube.cluster_pki:
        operation: backup
      run_once: true  # noqa: run-once[task]
