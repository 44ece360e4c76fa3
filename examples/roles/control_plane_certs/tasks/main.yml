---
- name: Have the CAs, which are made only if no control-plane host has one
  certwright.kube.cluster_ca:
    path: "{{ pki_ca_dir }}"
    layout: kubeadm
    members: "{{ groups['control_plane'] }}"
    rotation: "{{ control_plane_rotation }}"
    restarted: "{{ control_plane_restarted }}"
  delegate_to: "{{ pki_ca_host }}"
  run_once: true  # noqa: run-once[task]

- name: Have the service-account key, which all of these hosts share
  certwright.kube.cluster_secrets:
    ca_path: "{{ pki_ca_dir }}"
  delegate_to: "{{ pki_ca_host }}"
  run_once: true  # noqa: run-once[task]
  register: control_plane_secrets

# Tasks with one name share a tarball.
- name: Issue this host's certificates on the CA host
  certwright.kube.certificate:
    ca_path: "{{ pki_ca_dir }}"
    name: "{{ inventory_hostname }}"
    file: "{{ item.file }}"
    ca: "{{ item.ca }}"
    ca_file: "{{ control_plane_ca_files[item.ca] }}"
    usage: "{{ item.usage }}"
    common_name: "{{ item.common_name | default(omit) }}"
    groups: "{{ item.groups | default(omit) }}"
    sans: "{{ item.sans | default(omit) }}"
    privileged: "{{ item.privileged | default(false) }}"
  loop: "{{ control_plane_certificates }}"
  loop_control:
    label: "{{ item.file }}"
  delegate_to: "{{ pki_ca_host }}"
  register: control_plane_certs

- name: Issue this host's kubeconfigs on the CA host
  certwright.kube.kubeconfig:
    ca_path: "{{ pki_ca_dir }}"
    dest: "{{ pki_ca_dir }}/kubeconfigs/{{ inventory_hostname }}/{{ item.file }}"
    server: "https://{{ control_plane_address }}:6443"
    user: "{{ item.user }}"
    groups: "{{ item.groups | default(omit) }}"
  loop: "{{ control_plane_kubeconfigs }}"
  loop_control:
    label: "{{ item.file }}"
  delegate_to: "{{ pki_ca_host }}"
  register: control_plane_configs

- name: Install the certificates and the service-account key
  certwright.kube.cert_deploy:
    src: "{{ item }}"
    ca_host: "{{ pki_ca_host }}"
    dest: "{{ pki_root }}/pki"
  loop:
    - "{{ control_plane_certs.results[0].tarball }}"
    - "{{ control_plane_secrets.tarball }}"
  notify: Restart the control plane

- name: Install the kubeconfigs
  certwright.kube.cert_deploy:
    src: "{{ item }}"
    ca_host: "{{ pki_ca_host }}"
    dest: "{{ pki_root }}"
  loop: "{{ control_plane_configs.results | map(attribute='tarball') | list }}"
  notify: Restart the control plane
