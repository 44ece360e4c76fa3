---
- name: Create
  hosts: localhost
  gather_facts: false
  vars:
    scratch: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
  tasks:
    - name: Build labctl
      ansible.builtin.command:
        argv: [go, build, -o, "{{ scratch }}/labctl", ./molecule/labctl]
        chdir: "{{ playbook_dir }}/../../test"
      changed_when: true

    - name: Start an sshd for each host of the example
      ansible.builtin.command:
        argv: ["{{ scratch }}/labctl", create, "{{ scratch }}", "{{ lookup('env', 'LAB_EXAMPLE') }}", "{{ lookup('env', 'LAB_ANSIBLE') }}"]
      changed_when: true
