---
# etcd certificates from two modules and Ansible's own fetch and unarchive, for people who
# would rather own the playbook than use the role pki. Hosts need Python and GNU tar.
#
#   ansible-playbook -i inventory examples/etcd_cert.yml -e pki_ca_host=etcd-1
- name: Give each etcd member its certificates
  hosts: etcd
  gather_facts: false
  vars:
    ca_path: "{{ pki_ca_dir | default('/var/lib/etcd-ca') }}"
    cert_dir: "{{ pki_root | default('/etc/etcd/pki') }}"
    cert_owner: "{{ pki_owner | default(omit) }}"
  tasks:
    - name: Look for a CA that the member trusts
      ansible.builtin.stat:
        path: "{{ cert_dir }}/ca.crt"
      ignore_unreachable: true
      register: trusted

    # The module sees only the CA host, and on a rebuilt one would make a second CA. This
    # condition sees only the play's hosts; the role pki asks all, whatever --limit says.
    - name: Make the CA, if there has never been one
      certwright.kube.cluster_ca:
        path: "{{ ca_path }}"
      delegate_to: "{{ pki_ca_host }}"
      run_once: true  # noqa: run-once[task]
      when: ansible_play_batch | map('extract', hostvars, 'trusted') | selectattr('stat', 'defined') | selectattr('stat.exists') | list == []

    - name: Keep the member's certificates on the CA host
      certwright.kube.etcd_cert:
        ca_path: "{{ ca_path }}"
        name: "{{ inventory_hostname }}"
        sans: ["{{ ansible_host | default('') }}", localhost, 127.0.0.1]
      delegate_to: "{{ pki_ca_host }}"
      register: certs

    # Not "when: certs is changed", which describes the CA host: a rebuilt member needs
    # its tarball again. unarchive compares it with the member's files.
    - name: Bring the tarball to the member
      when: not ansible_check_mode
      # Ansible skips "always" for a host that it has lost, which would leave the keys behind.
      ignore_unreachable: true
      block:
        - name: Make a private folder on the controller
          ansible.builtin.tempfile:
            state: directory
            prefix: etcd-cert-
          delegate_to: localhost
          vars: {ansible_become: false}
          become: false
          changed_when: false
          register: transit

        - name: Fetch the tarball
          ansible.builtin.fetch:
            src: "{{ certs.tarball }}"
            dest: "{{ transit.path }}/certs.tgz"
            flat: true
          delegate_to: "{{ pki_ca_host }}"
          changed_when: false
          # With become, the tarball travels as a module's output, which -vvv prints.
          no_log: true

        - name: Make the member's folder
          ansible.builtin.file:
            path: "{{ cert_dir }}"
            state: directory
            mode: "0755"

        - name: Unpack the tarball
          ansible.builtin.unarchive:
            src: "{{ transit.path }}/certs.tgz"
            dest: "{{ cert_dir }}"
            owner: "{{ cert_owner }}"
          register: unpacked

      always:
        - name: Remove the keys from the controller
          ansible.builtin.file:
            path: "{{ transit.path }}"
            state: absent
          delegate_to: localhost
          vars: {ansible_become: false}
          become: false
          changed_when: false
          when: transit.path is defined

    - name: Report a member that was lost on the way
      ansible.builtin.fail:
        msg: "{{ unpacked.msg }}"
      when: unpacked is unreachable
