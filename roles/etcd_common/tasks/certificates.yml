---
# The two certificate roles differ only in etcd_common_profiles.
- name: Keep the host's etcd certificates right
  vars:
    etcd_common_target:
      host: "{{ inventory_hostname }}"
      dir: "{{ etcd_cert_config_dir }}"
      prefix: "{{ etcd_common_prefix }}"
      profiles: "{{ etcd_common_profiles }}"
      owner: "{{ etcd_cert_owner }}"
      for_etcd: "{{ 'server' in etcd_common_profiles and not etcd_is_containerized | bool }}"
      state_dir: "{{ pki_state_dir | default('') }}"
  block:
    - name: Look at the host's certificates
      certwright.kube.openshift_step:
        step: survey
        target: "{{ etcd_common_target }}"
      register: etcd_common_survey

    - name: Issue what the host needs
      certwright.kube.openshift_step:
        step: cert
        ca: "{{ etcd_common_ca }}"
        survey: "{{ etcd_common_survey.survey }}"
        subdir: "{{ etcd_cert_subdir }}"
        hostname: "{{ etcd_hostname }}"
        ip: "{{ etcd_ip }}"
        extra_sans: "{{ etcd_extra_sans }}"
        key_type: "{{ etcd_cert_key_type }}"
        renew_before: "{{ etcd_cert_renew_before }}"
        redeploy: "{{ etcd_certificates_redeploy }}"
        drop_names: "{{ pki_drop_names | default(false) }}"
      delegate_to: "{{ etcd_ca_host }}"
      register: etcd_common_issued

    - name: Install the host's certificates
      certwright.kube.openshift_step:
        step: install
        target: "{{ etcd_common_target }}"
        delivery: "{{ etcd_common_issued.delivery }}"
        own_dir: "{{ 'server' in etcd_common_profiles and etcd_cert_config_dir == etcd_conf_dir }}"
      register: etcd_common_installed
