---
# ansible-playbook -i INVENTORY certwright.kube.user_kubeconfig -e pki_user=jo -e pki_user_groups=developers
- name: Give a person a kubeconfig
  hosts: localhost
  gather_facts: false
  strategy: linear  # noqa: run-once[play]
  tasks:
    - name: Make a key here, have the CA host sign it, and write the kubeconfig
      certwright.kube.cluster_pki:
        operation: user_kubeconfig
      run_once: true  # noqa: run-once[task]
