---
- name: Keep the server certificates right
  ansible.builtin.import_role:
    name: certwright.kube.etcd_common
    tasks_from: certificates
  vars:
    etcd_common_profiles: [server, peer]

- name: Say what was found and done
  ansible.builtin.set_fact:
    etcd_server_certs_missing: "{{ etcd_common_survey.missing or etcd_certificates_redeploy | bool }}"
    etcd_server_certs_changed: "{{ etcd_common_installed.replaced }}"
