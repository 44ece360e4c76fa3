---
# A kubeadm cluster with stacked etcd. Run this before "kubeadm init", which then uses
# the files that it finds:
#
#   ansible-playbook -i kubeadm.yml certwright.kube.site
#
# docs/layouts/kubeadm.md has the flags that "kubeadm join" needs.
all:
  vars:
    ansible_user: admin
    ansible_become: true
    pki_layout: kubeadm
    # The host that keeps the CAs and the service-account key.
    pki_ca_host: cp1
    pki_cluster_name: example
    # Always give this for 1.28 and older, whose administrator is in another group.
    pki_kubernetes_version: "1.34"
    # These must match kubeadm's controlPlaneEndpoint, serviceSubnet and dnsDomain.
    pki_api_endpoint: https://api.example.com:6443
    pki_service_cidr: 10.96.0.0/12
    pki_cluster_domain: cluster.local
    # To keep the CAs' keys on the CA host alone (kubeadm's external-CA mode):
    # pki_ca_keys_on_nodes: false

# The inventory names are the node names. For etcd on hosts of its own, add a group etcd.
control_plane:
  hosts:
    cp1:
      ansible_host: 192.0.2.11
    cp2:
      ansible_host: 192.0.2.12
    cp3:
      ansible_host: 192.0.2.13

# Workers get ca.crt and their own kubelet.conf.
workers:
  hosts:
    worker1:
      ansible_host: 192.0.2.21
