---
- name: Destroy
  hosts: localhost
  gather_facts: false
  vars:
    scratch: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
  tasks:
    - name: Close the SSH connections and stop the hosts
      ansible.builtin.command:
        argv: ["{{ scratch }}/labctl", destroy, "{{ scratch }}"]
        removes: "{{ scratch }}/lab.json"
