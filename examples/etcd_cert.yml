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
    - name: See whether the CA host has the CA
      certwright.kube.cluster_ca:
        path: "{{ ca_path }}"
      delegate_to: "{{ pki_ca_host }}"
      run_once: true  # noqa: run-once[task]
      check_mode: true
      changed_when: false
      register: preview

    # The module sees only the CA host, and on a rebuilt one would make a second CA. So the
    # whole group is asked first, whatever --limit or serial say.
    - name: Make the CA, if there has never been one
      when: preview.changes | selectattr('reason', 'eq', 'missing') | list != []
      block:
        - name: Look for a CA that any member trusts
          ansible.builtin.stat:
            path: "{{ hostvars[item].pki_root | default('/etc/etcd/pki') }}/ca.crt"
          delegate_to: "{{ item }}"
          loop: "{{ groups['etcd'] }}"
          # Not run_once, which ends the play at an unreachable host.
          when: inventory_hostname == ansible_play_batch[0]
          ignore_unreachable: true
          register: trusted

        - name: Refuse to make a second CA
          ansible.builtin.fail:
            msg: >-
              There is no CA in {{ ca_path }} on {{ pki_ca_host }}, and none is made, because these members trust one
              or cannot be asked: {{ doubtful | join(', ') }}. Restore the CA, correct pki_ca_host and pki_ca_dir,
              or reach the members.
          vars:
            empty: "{{ trusted.results | selectattr('stat', 'defined') | rejectattr('stat.exists') | map(attribute='item') | list }}"
            doubtful: "{{ groups['etcd'] | reject('in', empty) | list }}"
          when: doubtful != []
          run_once: true  # noqa: run-once[task]

        - name: Make the CA
          certwright.kube.cluster_ca:
            path: "{{ ca_path }}"
          delegate_to: "{{ pki_ca_host }}"
          run_once: true  # noqa: run-once[task]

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
