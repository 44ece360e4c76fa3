---
# Mutual TLS with no Kubernetes and no etcd: nginx, and a host that calls it.
#
#   ansible-playbook -i nginx.yml certwright.kube.site
#
# In nginx's configuration:
#
#   ssl_certificate         /etc/nginx/tls/server.crt;
#   ssl_certificate_key     /etc/nginx/tls/server.key;
#   ssl_client_certificate  /etc/nginx/tls/ca.crt;
#   ssl_crl                 /etc/nginx/tls/ca.crl;
#   ssl_verify_client       on;
#   ssl_verify_depth        2;
all:
  vars:
    ansible_user: admin
    ansible_become: true
    pki_layout: none
    pki_ca_host: localhost
    pki_cluster_name: shop
    pki_cas:
      - name: shop

pki_hosts:
  hosts:
    web:
      ansible_host: 192.0.2.41
      pki_certificates:
        - name: nginx
          ca: shop
          usage: server
          sans: [shop.example.com, "{{ ansible_host }}"]
          cert: /etc/nginx/tls/server.crt
          key: /etc/nginx/tls/server.key
          ca_file: /etc/nginx/tls/ca.crt
          reload: systemctl reload nginx
    billing:
      ansible_host: 192.0.2.42
      # Its program reads the files for each connection, so it needs no reload.
      pki_certificates:
        - name: billing
          ca: shop
          usage: client
          cert: /etc/billing/tls.crt
          key: /etc/billing/tls.key
          ca_file: /etc/billing/ca.crt
