---
- name: Have a CA, which is made only if no member has one
  certwright.kube.cluster_ca:
    path: "{{ pki_ca_dir }}"
    members: "{{ groups['etcd'] }}"
    rotation: "{{ etcd_rotation }}"
  delegate_to: "{{ pki_ca_host }}"
  run_once: true  # noqa: run-once[task]

- name: Issue this member's certificates on the CA host
  certwright.kube.etcd_cert:
    ca_path: "{{ pki_ca_dir }}"
    name: "{{ inventory_hostname }}"
    sans: ["{{ etcd_address }}", localhost, 127.0.0.1]
    profiles: [server, peer, client]
    crl: true
  delegate_to: "{{ pki_ca_host }}"
  register: etcd_certs

- name: Install them on the member
  certwright.kube.cert_deploy:
    src: "{{ etcd_certs.tarball }}"
    ca_host: "{{ pki_ca_host }}"
    dest: "{{ pki_root }}"
    owner: "{{ pki_owner }}"
    endpoints: ["{{ etcd_address }}:2379", "{{ etcd_address }}:2380"]
  notify: Restart etcd
