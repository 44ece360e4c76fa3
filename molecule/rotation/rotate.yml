---
- name: Put the cluster under load
  hosts: localhost
  gather_facts: false
  vars:
    scratch: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
  tasks:
    - name: Start etcd, and a client that keeps writing
      ansible.builtin.command:
        argv: ["{{ scratch }}/labctl", load, "{{ scratch }}"]
      changed_when: true

- name: Give every leaf a new key
  ansible.builtin.import_playbook: certwright.kube.renew
  vars:
    pki_force: true

- name: Replace the CA
  ansible.builtin.import_playbook: certwright.kube.rotate_ca

- name: Judge what the client saw
  hosts: localhost
  gather_facts: false
  vars:
    scratch: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
  tasks:
    - name: Check that no write failed or is lost, and that the old CA's client is refused
      ansible.builtin.command:
        argv: ["{{ scratch }}/labctl", unload, "{{ scratch }}"]
      register: verdict
      changed_when: true

    - name: Show the verdict
      ansible.builtin.debug:
        var: verdict.stdout
