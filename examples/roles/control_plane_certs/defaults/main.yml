---
# The inventory sets pki_ca_host: the host that keeps the CAs, or localhost.
pki_ca_dir: /var/lib/cluster-ca

# The files have kubeadm's names below this folder. cluster_ca looks for an earlier CA in each host's pki_root.
pki_root: /etc/kubernetes

# The IPv4 address or the name at which this host's API server and etcd listen.
control_plane_address: "{{ ansible_host | default(inventory_hostname) }}"

# Add your load balancer. 10.96.0.1 is the first address of the service network.
control_plane_api_names:
  - "{{ control_plane_address }}"
  - 10.96.0.1
  - kubernetes
  - kubernetes.default
  - kubernetes.default.svc
  - kubernetes.default.svc.cluster.local

control_plane_etcd_names: ["{{ control_plane_address }}", localhost, 127.0.0.1]

control_plane_ca_files: {kubernetes: ca.crt, front-proxy: front-proxy-ca.crt, etcd: etcd/ca.crt}

control_plane_certificates:
  - {file: apiserver, ca: kubernetes, usage: server, common_name: kube-apiserver, sans: "{{ control_plane_api_names }}", privileged: true}
  - {file: apiserver-kubelet-client, ca: kubernetes, usage: client, common_name: kube-apiserver-kubelet-client, groups: ["system:masters"], privileged: true}
  - {file: front-proxy-client, ca: front-proxy, usage: client, common_name: front-proxy-client, privileged: true}
  - {file: apiserver-etcd-client, ca: etcd, usage: client, common_name: kube-apiserver-etcd-client, privileged: true}
  - {file: etcd/server, ca: etcd, usage: both, sans: "{{ control_plane_etcd_names }}"}
  - {file: etcd/peer, ca: etcd, usage: both, sans: "{{ control_plane_etcd_names }}"}
  - {file: etcd/healthcheck-client, ca: etcd, usage: client, common_name: kube-etcd-healthcheck-client}

control_plane_kubeconfigs:
  - {file: admin.conf, user: kubernetes-admin, groups: ["system:masters"]}
  - {file: controller-manager.conf, user: "system:kube-controller-manager"}
  - {file: scheduler.conf, user: "system:kube-scheduler"}

# To replace the CAs, run with trust, then with switch, then with drop. No handshake shows that a
# controller manager has restarted, so from the second run on, list the hosts that have.
control_plane_rotation: ""
control_plane_restarted: []

# This must return only when the host serves again. It leaves alone what has not been started yet.
control_plane_restart_command: systemctl try-restart etcd kube-apiserver kube-controller-manager kube-scheduler
