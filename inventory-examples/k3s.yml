---
# k3s with three servers and an agent. Run this before k3s first starts:
#
#   ansible-playbook -i k3s.yml certwright.kube.site
#
# The groups are k3s-ansible's, so one inventory serves both. control_plane and workers
# mean the same. See docs/layouts/k3s.md.
all:
  vars:
    ansible_user: admin
    ansible_become: true
    pki_layout: k3s
    # The host that keeps the CAs and the shared secrets.
    pki_ca_host: server1
    pki_cluster_name: example
    # The address that agents and kubectl use: give k3s the same with --tls-san.
    pki_api_endpoint: https://k3s.example.com:6443
    # These must be what k3s is started with. The values are its defaults.
    pki_service_cidr: 10.43.0.0/16
    pki_cluster_domain: cluster.local
    # Makes the key, and turns on k3s's secrets-encryption.
    pki_encrypt_secrets: true
    # Without these, both are random. Set both or neither: the first alone is the agents' too.
    # pki_token: "{{ vault_k3s_token }}"
    # pki_agent_token: "{{ vault_k3s_agent_token }}"

# Servers get the CAs, every certificate, the kubeconfigs and the tokens.
server:
  hosts:
    server1:
      ansible_host: 192.0.2.11
    server2:
      ansible_host: 192.0.2.12
    server3:
      ansible_host: 192.0.2.13

# Agents get only their join token.
agent:
  hosts:
    agent1:
      ansible_host: 192.0.2.21
