---
- name: Verify
  hosts: localhost
  gather_facts: false
  vars:
    scratch: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
    release: "{{ lookup('env', 'LAB_ANSIBLE') }}"
  tasks:
    - name: Check that the scenario ran under the release that it names
      ansible.builtin.assert:
        that: ansible_version.full.startswith(release ~ '.')
      when: release != 'newest'

    - name: Run openssl verify -x509_strict and a real etcd on the hosts' files
      ansible.builtin.command:
        argv: ["{{ scratch }}/labctl", "{{ lookup('env', 'LAB_VERIFY') or 'verify' }}", "{{ scratch }}"]
      register: verdict
      changed_when: false

    - name: Show the verdict
      ansible.builtin.debug:
        var: verdict.stdout
