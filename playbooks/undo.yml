---
- name: Undo the last run
  # A pattern, because Ansible warns about each group that an inventory does not have.
  hosts: ~(etcd|etcd_clients|pki_hosts|control_plane|workers|kube_control_plane|kube_node|kube-master|kube-node|calico_rr|calico-rr|k8s_cluster|server|agent)$
  gather_facts: false
  strategy: linear  # noqa: run-once[play]
  tasks:
    - name: Put the replaced files back
      certwright.kube.cluster_pki:
        operation: undo
      run_once: true  # noqa: run-once[task]
      register: pki_run

    - name: Report the run
      ansible.builtin.import_tasks: ../roles/pki/tasks/report.yml
