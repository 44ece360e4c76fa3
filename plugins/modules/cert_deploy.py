# Generated from the Go sources by "make docs". Do not edit.
# Binary: certwright
"""The documentation of cert_deploy. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cert_deploy
short_description: "Bring a tarball of keys and certificates from the CA host to a member"
description:
  - "Installs, on the task's host, the tarball that M(certwright.kube.etcd_cert), M(certwright.kube.certificate), M(certwright.kube.kubeconfig) or M(certwright.kube.cluster_secrets) has returned. Run it for the member, with no C(delegate_to) and on every run: C(changed), check mode and the diff describe the member's files, so a wiped member gets them again, and handlers run when they should."
  - "A run may end after this task and before its handlers. The next run then reports a change again if I(endpoints) show the old files or, without those, if the task has C(notify) and the programs that were started with the paths of the replaced files all still run. For etcd and the parts of Kubernetes it does so until they restart. For any other program, which a handler may have reloaded, it does so once."
  - "The member first verifies that each certificate matches its key and its CA, and is valid by its own clock. Then all files switch together. Other files in I(dest) are left alone, and nothing is restarted."
  - "Keys are encrypted on the CA host so that only the member can read them. None is in any output or on the controller's disk, so the task needs no C(no_log). The member needs neither Python nor tar. Each of the two hosts is reached over its own connection and with its own C(become)."
  - "It refuses to replace a CA with an unrelated one, as a rebuilt CA host would send, and to replace a shared secret that the CA directory has never had."
  - "It records in the CA directory what the member has. The option I(rotation) of M(certwright.kube.cluster_ca) goes by that record."
  - "Check mode works before the CA or the tarball exists. If the task that makes the tarball is registered, check mode also shows what that task would change."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
  async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}
  action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}
options:
  "src":
    description:
      - "The tarball's path on I(ca_host): the C(tarball) that the module which made it has returned."
    type: str
    required: true
  "ca_host":
    description:
      - "The inventory host that has I(src), or C(localhost). Unset, the member itself."
    type: str
  "dest":
    description:
      - "The folder on the member, as an absolute path. It is made if it is absent."
    type: str
    required: true
  "owner":
    description:
      - "The user, by name or number, who owns the files that this task writes, and a folder that is made for them. Only root can give files away. Unset, a file keeps its owner."
    type: str
  "group":
    description:
      - "Their group, by name or number. Unset, the primary group of I(owner) if that is given. Otherwise a file keeps its group."
    type: str
  "mode":
    description:
      - "The mode of the files that hold a key, in quotes, such as C('0640'). Unset, C('0600'). New certificates get C('0644'). A folder lets in whoever may read the keys."
    type: raw
  "endpoints":
    description:
      - "The member's own listeners that use these files, each as C(host:port). A handshake then shows whether the service has restarted. If it still runs on earlier files, as after a run that ended before its handlers, the task reports a change again. A rotation takes the handshake as proof of a restart. A port on which nothing listens is no error."
    type: list
    elements: str
  "ca_path":
    description:
      - "The CA directory on I(ca_host). It is needed only if I(src) lies outside it. Without it, such a deployment is not recorded, and the member's old CA cannot be dropped."
    type: str
  "overwrite":
    description:
      - "Also replace a CA or a secret that is unrelated to the tarball's. A copy stays beside each such file. A member that is in a running cluster is locked out by this."
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Issue this member's certificates on the CA host
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    name: "{{ inventory_hostname }}"
    sans: ["{{ ansible_host }}", localhost, 127.0.0.1]
  delegate_to: ca-1
  register: certs

- name: Install ca.crt, server.crt, server.key, peer.crt and peer.key
  certwright.kube.cert_deploy:
    src: "{{ certs.tarball }}"
    ca_host: ca-1
    dest: /etc/etcd/pki
    owner: etcd
    endpoints: ["{{ ansible_host }}:2379", "{{ ansible_host }}:2380"]
  # Give this handler "throttle: 1", and have it wait until the member is healthy.
  notify: Restart etcd

- name: Install the service-account key that cluster_secrets has made, readable by a group
  certwright.kube.cert_deploy:
    src: "{{ secrets.tarball }}"
    ca_host: ca-1
    dest: /etc/kubernetes/pki
    group: kube
    mode: "0640"
"""

RETURN = r"""
"changes":
  description:
    - "What was changed or, in check mode, would be: a list of C(path), C(action) and C(reason)."
  type: list
  elements: dict
"changed":
  description:
    - "Whether anything was changed or, in check mode, would be."
  type: bool
"""
