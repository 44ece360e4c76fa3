---
- name: Move from PodSecurityPolicy to Pod Security Admission
  # A pattern, because Ansible warns about each group that an inventory does not have.
  hosts: ~(control_plane|kube_control_plane|kube-master|server)$
  gather_facts: false
  strategy: linear  # noqa: run-once[play]
  tasks:
    - name: Run the pod_security role
      ansible.builtin.import_role:
        name: certwright.kube.pod_security
        # The role checks its variables itself, without a task for each host.
        rolespec_validate: false
