---
# A kubespray inventory, with its own groups and variables, plus the three pki_ lines:
#
#   ansible-playbook -i kubespray.yml certwright.kube.site
#
# It writes etcd's files in /etc/ssl/etcd/ssl and the control plane's in /etc/kubernetes.
# docs/layouts/kubespray.md says what kubespray's next run does to them.
all:
  vars:
    ansible_user: admin
    ansible_become: true
    pki_layout: kubespray
    pki_ca_host: node1
    pki_cluster_name: example
    # Otherwise kubespray issues etcd's certificates too, and the members get the CA's key.
    cert_management: none
    kube_version: 1.34.3
    kube_service_addresses: 10.233.0.0/18
    supplementary_addresses_in_ssl_keys: [api.example.com]
  hosts:
    # Ansible connects to ansible_host, and the cluster uses ip.
    node1:
      ansible_host: 192.0.2.11
      ip: 192.0.2.11
    node2:
      ansible_host: 192.0.2.12
      ip: 192.0.2.12
    node3:
      ansible_host: 192.0.2.13
      ip: 192.0.2.13

kube_control_plane:
  hosts:
    node1:
    node2:

etcd:
  hosts:
    node1:
    node2:
    node3:

kube_node:
  hosts:
    node2:
    node3:
