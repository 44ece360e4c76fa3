---
all:
  vars:
    ansible_become: true
    pki_cluster_name: prod
    # A host that outlasts the job. localhost is the job's own container.
    pki_ca_host: ca1
  hosts:
    ca1:
      ansible_host: 192.0.2.5
etcd:
  hosts:
    etcd1:
      ansible_host: 192.0.2.11
    etcd2:
      ansible_host: 192.0.2.12
    etcd3:
      ansible_host: 192.0.2.13
