---
# ansible-playbook -i INVENTORY certwright.kube.access -e pki_access=grant -e pki_user=jo -e pki_user_cluster_role=view
- name: Grant, list or revoke people's access
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the pki_access role
      ansible.builtin.import_role:
        name: certwright.kube.pki_access
        # The role checks its variables itself.
        rolespec_validate: false
