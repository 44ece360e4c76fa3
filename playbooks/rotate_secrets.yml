---
- name: Replace the service-account key and the encryption key
  # A pattern, because Ansible warns about each group that an inventory does not have.
  hosts: ~(etcd|etcd_clients|pki_hosts|control_plane|workers|kube_control_plane|kube_node|kube-master|kube-node|calico_rr|calico-rr|k8s_cluster|server|agent)$
  gather_facts: false
  strategy: linear  # noqa: run-once[play]
  tasks:
    - name: Run the pki_rotate role
      ansible.builtin.import_role:
        name: certwright.kube.pki_rotate
        tasks_from: rotate_secrets
        # The role checks its variables itself, without a task for each host.
        rolespec_validate: false
