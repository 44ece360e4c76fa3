---
# The benchmark's peer: what the playbook site does for the etcd layout, written with
# community.crypto in as few tasks as it allows. Keys are made on the hosts and stay
# there, the CA signs on the controller, and a second run changes nothing.
- name: Make the CA
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make the CA's folder
      ansible.builtin.file:
        path: "{{ peer_ca_dir }}"
        state: directory
        mode: "0700"

    - name: Make the CA's key
      community.crypto.openssl_privatekey:
        path: "{{ peer_ca_dir }}/ca.key"
        type: ECC
        curve: secp256r1

    - name: Describe the CA
      community.crypto.openssl_csr:
        path: "{{ peer_ca_dir }}/ca.csr"
        privatekey_path: "{{ peer_ca_dir }}/ca.key"
        common_name: etcd-ca
        use_common_name_for_san: false
        basic_constraints: ["CA:TRUE"]
        basic_constraints_critical: true
        key_usage: [keyCertSign, cRLSign]
        key_usage_critical: true

    - name: Sign the CA
      community.crypto.x509_certificate:
        path: "{{ peer_ca_dir }}/ca.crt"
        csr_path: "{{ peer_ca_dir }}/ca.csr"
        privatekey_path: "{{ peer_ca_dir }}/ca.key"
        provider: selfsigned

- name: Issue each host's certificates
  hosts: etcd
  gather_facts: false
  vars:
    folder: "{{ pki_root }}-peer"
    usages:
      server: [serverAuth, clientAuth]
      peer: [serverAuth, clientAuth]
      client: [clientAuth]
  tasks:
    - name: Install the CA's certificate, and with it the folder
      ansible.builtin.copy:
        src: "{{ peer_ca_dir }}/ca.crt"
        dest: "{{ folder }}/"
        mode: "0644"

    - name: Make the keys
      community.crypto.openssl_privatekey:
        path: "{{ folder }}/{{ item }}.key"
        type: ECC
        curve: secp256r1
      loop: "{{ usages | list }}"

    - name: Make the requests
      community.crypto.openssl_csr_pipe:
        privatekey_path: "{{ folder }}/{{ item }}.key"
        common_name: "{{ inventory_hostname }}"
        subject_alt_name: ["DNS:{{ inventory_hostname }}", "IP:{{ ansible_host }}"]
        key_usage: [digitalSignature]
        extended_key_usage: "{{ usages[item] }}"
      loop: "{{ usages | list }}"
      register: requests
      changed_when: false

    - name: Read the certificates that are there
      ansible.builtin.slurp:
        src: "{{ folder }}/{{ item }}.crt"
      loop: "{{ usages | list }}"
      register: present
      failed_when: false

    - name: Sign those that are missing or wrong
      community.crypto.x509_certificate_pipe:
        content: "{{ item.1.content | b64decode if item.1.content is defined else omit }}"
        csr_content: "{{ item.0.csr }}"
        provider: ownca
        ownca_path: "{{ peer_ca_dir }}/ca.crt"
        ownca_privatekey_path: "{{ peer_ca_dir }}/ca.key"
        ownca_not_after: +365d
      delegate_to: localhost
      loop: "{{ requests.results | zip(present.results) | list }}"
      loop_control:
        label: "{{ item.0.item }}"
      register: signed

    - name: Install the new certificates
      ansible.builtin.copy:
        content: "{{ item.certificate }}"
        dest: "{{ folder }}/{{ item.item.0.item }}.crt"
        mode: "0644"
      loop: "{{ signed.results | select('changed') | list }}"
      loop_control:
        label: "{{ item.item.0.item }}"
