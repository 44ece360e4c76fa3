---
# ansible-playbook -i INVENTORY certwright.kube.user_kubeconfig -e pki_user=jo -e pki_user_groups=developers
- name: Give a person a kubeconfig
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make a key here, have the CA host sign it, and write the kubeconfig
      certwright.kube.cluster_pki:
        operation: user_kubeconfig
