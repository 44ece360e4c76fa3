---
- name: Look for certificates on the hosts
  certwright.kube.openshift_step:
    step: survey
    target:
      host: "{{ inventory_hostname }}"
      dir: "{{ etcd_cert_config_dir | default(etcd_conf_dir) }}"
      prefix: "{{ etcd_common_prefix }}"
  register: etcd_ca_survey

- name: Look on the members that a limit or a batch leaves out
  certwright.kube.openshift_step:
    step: survey
    target:
      host: "{{ item }}"
      dir: "{{ hostvars[item].etcd_cert_config_dir | default(hostvars[item].etcd_conf_dir | default(etcd_conf_dir)) }}"
  loop: "{{ (ansible_play_hosts_all + groups.etcd | default([]) + groups.oo_etcd_to_config | default([])) | difference(ansible_play_batch) }}"
  delegate_to: "{{ item }}"
  run_once: true  # noqa: run-once[task]
  # The next task refuses, and says why.
  ignore_unreachable: true
  register: etcd_ca_others

- name: Make the etcd CA
  certwright.kube.openshift_step:
    step: ca
    ca: "{{ etcd_common_ca }}"
    config: "{{ etcd_common_config }}"
    surveys: "{{ ansible_play_batch | map('extract', hostvars, 'etcd_ca_survey') | list + etcd_ca_others.results | default([]) }}"
    key_type: "{{ etcd_ca_key_type }}"
    start_over: "{{ etcd_ca_start_over }}"
    persistent: "{{ pki_ca_dir_persistent | default(false) }}"
  delegate_to: "{{ etcd_ca_host }}"
  run_once: true  # noqa: run-once[task]
