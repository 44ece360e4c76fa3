---
# A kubeadm cluster whose people get short access that can be taken back. Once the cluster runs:
#
#   certwright access grant jo -i access.yml --for 8h --out jo.conf --cluster-role view
#   certwright access list -i access.yml
#   certwright access revoke jo -i access.yml
#
# docs/tasks/access.md explains them, and the playbook that does the same.
all:
  vars:
    ansible_user: admin
    ansible_become: true
    pki_layout: kubeadm
    pki_ca_host: cp1
    pki_cluster_name: example
    # The kubeconfigs that people get point here.
    pki_api_endpoint: https://api.example.com:6443
    # No user's certificate lasts longer, whichever command, playbook or module issues it.
    pki_user_max_valid_for: 12h

# The bindings are made through the first of these hosts that reaches an API server.
control_plane:
  hosts:
    cp1:
      ansible_host: 192.0.2.11
    cp2:
      ansible_host: 192.0.2.12
    cp3:
      ansible_host: 192.0.2.13
