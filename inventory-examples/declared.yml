---
# A kubeadm cluster with three certificates of its user's own: Prometheus reads etcd's
# metrics, a backup job talks to the API, and the API server calls a webhook.
#
#   ansible-playbook -i declared.yml certwright.kube.site
#
# docs/tasks/declare-certificates.md explains each key.
all:
  vars:
    ansible_user: admin
    ansible_become: true
    pki_layout: kubeadm
    pki_ca_host: cp1
    pki_cluster_name: example
    # A CA that neither etcd nor the API server takes clients from.
    pki_cas:
      - name: apps
        valid_for: 5y

control_plane:
  hosts:
    cp1:
      ansible_host: 192.0.2.11
      # Any host may declare certificates, beside those that its groups give it.
      pki_certificates:
        - name: backup
          ca: kubernetes
          usage: client
          groups: [backup]
          kubeconfig: /etc/backup/kubeconfig

# These hosts get only what they declare.
pki_hosts:
  hosts:
    monitor:
      ansible_host: 192.0.2.31
      pki_certificates:
        - name: prometheus
          ca: etcd
          usage: client
          cert: /etc/prometheus/etcd.crt
          key: /etc/prometheus/etcd.key
          ca_file: /etc/prometheus/etcd-ca.crt
          owner: prometheus
          reload: systemctl reload prometheus
    hooks:
      ansible_host: 192.0.2.32
      pki_certificates:
        - name: webhook
          ca: apps
          usage: server
          sans: [hooks.example.com, "{{ ansible_host }}"]
          cert: /etc/webhook/tls.crt
          key: /etc/webhook/tls.key
          # This is what goes in the webhook's caBundle.
          ca_file: /etc/webhook/ca.crt
          valid_for: 90d
          reload: systemctl reload webhook
