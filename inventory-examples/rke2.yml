---
# Dual-stack RKE2 with three servers and an agent. Run this before RKE2 first starts:
#
#   ansible-playbook -i rke2.yml certwright.kube.site
#
# RKE2 always encrypts Secrets, so the key for that is always made. See docs/layouts/rke2.md.
all:
  vars:
    ansible_user: admin
    ansible_become: true
    pki_layout: rke2
    # The host that keeps the CAs and the shared secrets.
    pki_ca_host: server1
    pki_cluster_name: example
    # The load balancer in front of the servers: give RKE2 the same in tls-san.
    pki_api_endpoint: https://rke2.example.com:6443
    # As in RKE2's service-cidr.
    pki_service_cidr: 10.43.0.0/16,fd00:43::/112
    # With RKE2's "profile: cis", etcd's files belong to the user etcd, which must exist:
    # pki_hardened: true

# Servers get the CAs, every certificate, the kubeconfigs and the tokens.
control_plane:
  hosts:
    server1:
      ansible_host: 192.0.2.11
    server2:
      ansible_host: 192.0.2.12
    server3:
      ansible_host: 192.0.2.13

# Agents get only their join token.
workers:
  hosts:
    agent1:
      ansible_host: 192.0.2.21
