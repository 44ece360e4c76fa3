---
# The inventory sets pki_ca_host: the host that keeps the CA, or localhost.
pki_ca_dir: /var/lib/etcd-ca

# The members' folder and its owner. cluster_ca looks for an earlier CA in each member's pki_root.
pki_root: /etc/etcd/pki
pki_owner: etcd

# The IPv4 address or the name at which the member listens.
etcd_address: "{{ ansible_host | default(inventory_hostname) }}"

# To replace the CA, run with trust, then with switch, then with drop.
etcd_rotation: ""

# This must return only when etcd is healthy again, as it does with a unit of Type=notify.
# It leaves alone an etcd that has not been started yet.
etcd_restart_command: systemctl try-restart etcd
