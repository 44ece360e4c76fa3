---
# Revokes the certificates of a member that has left etcd and the inventory, and gives the
# others the new revocation list.
#
#   ansible-playbook -i inventory-examples/etcd.yml examples/own_etcd_remove.yml -e etcd_removed=etcd3
- name: Revoke a former member's certificates
  hosts: etcd
  gather_facts: false
  tasks:
    - name: Revoke them, and remove its files from the CA host
      certwright.kube.etcd_cert:
        ca_path: "{{ pki_ca_dir | default('/var/lib/etcd-ca') }}"
        name: "{{ etcd_removed }}"
        state: absent
      delegate_to: "{{ pki_ca_host }}"
      run_once: true  # noqa: run-once[task]

- name: Give the members the list
  ansible.builtin.import_playbook: own_etcd.yml
