---
- name: Check the etcd CA
  certwright.kube.openshift_step:
    step: ca
    ca: "{{ etcd_common_ca }}"
    config: "{{ etcd_common_config }}"
    renew: "{{ pki_renew_ca | default(false) }}"
  delegate_to: "{{ etcd_ca_host }}"
  run_once: true  # noqa: run-once[task]
  register: etcd_ca_found

- name: Make a CA if the cluster has never had one
  ansible.builtin.include_tasks: create.yml
  when: not etcd_ca_found.exists
