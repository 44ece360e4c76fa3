---
# The CA, as the steps ca and cert take it.
etcd_common_ca:
  dir: "{{ etcd_ca_dir }}"
  cert: "{{ etcd_ca_cert }}"
  key: "{{ etcd_ca_key }}"
  index: "{{ etcd_ca_db }}"
  serial: "{{ etcd_ca_serial }}"
  certs_dir: "{{ etcd_ca_new_certs_dir }}"
  generated_certs_dir: "{{ etcd_generated_certs_dir }}"
  valid_for: "{{ etcd_ca_default_days }}"
  passphrase: "{{ etcd_ca_passphrase }}"
  vault_addr: "{{ pki_vault_addr | default('') }}"
  vault_token: "{{ pki_vault_token | default('') }}"
  vault_role_id: "{{ pki_vault_role_id | default('') }}"
  vault_secret_id: "{{ pki_vault_secret_id | default('') }}"
  vault_approle_mount: "{{ pki_vault_approle_mount | default('') }}"
  vault_ca_cert: "{{ pki_vault_ca_cert | default('') }}"
  vault_namespace: "{{ pki_vault_namespace | default('') }}"
  ssh_agent_socket: "{{ pki_ssh_agent_socket | default('') }}"

etcd_common_config:
  path: "{{ etcd_openssl_conf }}"
  crl_dir: "{{ etcd_ca_crl_dir }}"
  crl_number: "{{ etcd_ca_crl_number }}"
  name: "{{ etcd_ca_name }}"
  request: "{{ etcd_req_ext }}"
  self: "{{ etcd_ca_exts_self }}"
  server: "{{ etcd_ca_exts_server }}"
  peer: "{{ etcd_ca_exts_peer }}"
  client: "{{ etcd_ca_exts_client }}"

# OpenShift's playbooks give members a prefix of null.
etcd_common_prefix: "{{ etcd_cert_prefix | default('', true) }}"
