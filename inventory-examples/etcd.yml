---
# A three-member etcd cluster. Copy this file, put in your own hosts, and run:
#
#   ansible-playbook -i etcd.yml certwright.kube.site
#
# Each member gets ca.crt and its server, peer and client pairs in /etc/etcd/pki.
all:
  vars:
    ansible_user: admin
    ansible_become: true
    # The host that keeps the CA: a member, another host of this inventory, or localhost.
    pki_ca_host: etcd1
    pki_cluster_name: example

etcd:
  hosts:
    # A member's certificates name it as the inventory does, and by its address.
    etcd1:
      ansible_host: 192.0.2.11
    etcd2:
      ansible_host: 192.0.2.12
    etcd3:
      ansible_host: 192.0.2.13
  vars:
    # Further names under which clients reach the members.
    pki_extra_sans: [etcd.example.com]
    # If etcd does not run as root, name its user, which must exist:
    # pki_owner: etcd

# Hosts that need only ca.crt and a client pair go in a group etcd_clients; see etcd.ini.
