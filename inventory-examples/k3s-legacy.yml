---
# One server and one agent of k3s up to v1.21.1, whose files differ from today's in
# names and subjects. Run this before k3s first starts:
#
#   ansible-playbook -i k3s-legacy.yml certwright.kube.site
#
# k3s.yml shows further variables. See docs/layouts/k3s.md.
all:
  vars:
    ansible_user: admin
    ansible_become: true
    pki_layout: k3s-legacy
    # The host that keeps the CAs and the shared secrets.
    pki_ca_host: server1
    pki_cluster_name: example

control_plane:
  hosts:
    server1:
      ansible_host: 192.0.2.11

workers:
  hosts:
    agent1:
      ansible_host: 192.0.2.21
