# Generated from the Go sources by "make docs". Do not edit.
# Binary: certwright
"""The documentation of kubeconfig. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: kubeconfig
short_description: "Write a kubeconfig, or merge one into another"
description:
  - "The credentials come from one of three places. With I(ca_path) and I(user), the module runs on the CA host and issues the user's certificate. It does so again when that is expiring, revoked, from another CA, or for another user or other groups. With I(ca_cert), I(client_cert) and I(client_key), it runs on any host and uses those files. With I(src), it runs on any host and merges that kubeconfig into I(dest)."
  - "If the task has C(register), an issued kubeconfig also goes in a tarball, which M(certwright.kube.cert_deploy) installs on another host. That holds one file, named as I(dest) is."
  - "A new server or namespace changes the file and keeps the certificate. Credentials that are not this task's own are never lost: a merge goes around them, and otherwise a copy of the file is kept beside it."
  - "Kubernetes checks no revocation list, so it accepts a certificate until that expires. Give people short lifetimes."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
  async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}
  action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}
options:
  "dest":
    description:
      - "The kubeconfig."
    type: path
    required: true
  "server":
    description:
      - "The API server's URL, such as C(https://api.example:6443). It is required, except with I(src) and to revoke."
    type: str
  "state":
    description:
      - "C(revoked) revokes every certificate that I(ca_path) has issued to I(user) for this I(dest). C(absent) also takes their contexts out of I(dest) and, without I(merge), removes that file once it is empty."
    type: str
    default: "present"
    choices: ["present", "revoked", "absent"]
  "src":
    description:
      - "A kubeconfig on the same host, to be merged into I(dest) whatever I(merge) says. All of its contexts are taken, with tokens and exec plugins. With I(server), I(cluster_name), I(context) or I(user), only its current context is, and gets that address and those names."
    type: path
  "tarball":
    description:
      - "Keep a tarball of an issued kubeconfig, which is a second copy of its key, in the CA directory. Unset, one is made only for a task with C(register), and one that exists is kept current. Backups leave it out. There is none with I(merge), or without I(embed)."
    type: bool
  "ca_path":
    description:
      - "The CA directory that issues the certificate of I(user), or any folder with C(ca.crt) and C(ca.key)."
    type: path
  "user":
    description:
      - "The user's name in Kubernetes: the certificate's common name."
    type: str
  "groups":
    description:
      - "The user's groups in Kubernetes: the certificate's organizations."
    type: list
    elements: str
  "ca_cert":
    description:
      - "In place of I(ca_path), the file with the CA of the API server's certificate."
    type: path
  "client_cert":
    description:
      - "With I(ca_cert), the file with the user's certificate."
    type: path
  "client_key":
    description:
      - "With I(ca_cert), the file with the user's key."
    type: path
  "embed":
    description:
      - "Put the certificates and the key into the kubeconfig. Otherwise it names their files, and issued ones are written beside it."
    type: bool
    default: true
  "cluster_name":
    description:
      - "The name of the cluster's entry. Unset, the name that the CA directory records, or C(kubernetes)."
    type: str
  "context":
    description:
      - "The name of the context. Unset, C(<user>@<cluster_name>)."
    type: str
  "namespace":
    description:
      - "The context's namespace."
    type: str
  "merge":
    description:
      - "Add to I(dest), and keep its other entries, its comments and its current context. Otherwise I(dest) is replaced, and a copy is kept if it held anything else."
    type: bool
    default: false
  "key_type":
    description:
      - "The type of the keys. Unset, a new key follows the CA directory's layout and an existing one is kept."
    type: str
    choices: ["ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096", "ed25519"]
  "valid_for":
    description:
      - "How long a new certificate lasts, such as C(1y), C(90d) or C(12h). A bare number is days. Unset, the layout's, which is mostly a year. It never outlasts its CA. When this is set, a certificate with more than twice as long left is reissued."
    type: str
  "renew_before":
    description:
      - "Reissue a certificate that has this long left. Unset, a third of the lifetime."
    type: str
  "force":
    description:
      - "Reissue with a new key even if nothing is wrong."
    type: bool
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
  "passphrase":
    description:
      - "Opens an encrypted CA key, or an encrypted I(client_key) that is to be embedded."
      - "This value is never logged."
    type: str
  "vault_addr":
    description:
      - "For a CA whose key is in Vault or OpenBao, the server's URL. Unset, C(VAULT_ADDR) on the CA host."
    type: str
  "vault_token":
    description:
      - "A token for Vault. With neither this nor C(vault_role_id), C(VAULT_TOKEN) on the CA host."
      - "This value is never logged."
    type: str
  "vault_role_id":
    description:
      - "Logs in to Vault with AppRole, in place of a token."
      - "This value is never logged."
    type: str
  "vault_secret_id":
    description:
      - "The secret ID for C(vault_role_id)."
      - "This value is never logged."
    type: str
  "vault_approle_mount":
    description:
      - "Where AppRole is mounted, below C(auth/). Unset, C(approle)."
    type: str
  "vault_ca_cert":
    description:
      - "The CA that verifies Vault's certificate, as PEM text or a path on the CA host. Unset, C(VAULT_CACERT) or the system's CAs."
    type: str
  "vault_namespace":
    description:
      - "The namespace in Vault. Unset, C(VAULT_NAMESPACE) on the CA host."
    type: str
  "ssh_agent_socket":
    description:
      - "For a CA whose key is in an ssh-agent, the agent's socket on the CA host. Unset, C(SSH_AUTH_SOCK) there."
    type: str
  "reason":
    description:
      - "Why this is done, such as the number of a ticket. It goes into the ledger with all that the task records, and changes nothing by itself. By default the variable C(pki_reason)."
    type: str
"""

EXAMPLES = r"""
- name: Issue the scheduler's kubeconfig on the CA host
  certwright.kube.kubeconfig:
    dest: /var/lib/kubeconfigs/{{ inventory_hostname }}/scheduler.conf
    server: https://{{ ansible_host }}:6443
    ca_path: /var/lib/cluster-ca
    user: system:kube-scheduler
  delegate_to: ca-1
  register: scheduler

- name: Install it as /etc/kubernetes/scheduler.conf
  certwright.kube.cert_deploy:
    src: "{{ scheduler.tarball }}"
    ca_host: ca-1
    dest: /etc/kubernetes

- name: Give the deployment job on the CA host a kubeconfig
  certwright.kube.kubeconfig:
    dest: /home/ci/.kube/config
    owner: ci
    server: https://api.example:6443
    ca_path: /var/lib/cluster-ca
    user: deployer
    groups: [deployers]
    valid_for: 30d

- name: Add a cluster to my own kubeconfig, from files
  certwright.kube.kubeconfig:
    dest: ~/.kube/config
    merge: true
    cluster_name: staging
    server: https://staging.example:6443
    ca_cert: ~/staging/ca.crt
    client_cert: ~/staging/me.crt
    client_key: ~/staging/me.key

- name: Add the kubeconfig that k3s wrote, under a name and an address of its own
  certwright.kube.kubeconfig:
    dest: ~/.kube/config
    src: ~/Downloads/k3s.yaml
    cluster_name: edge
    server: https://edge.example:6443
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
"dest":
  description:
    - "The kubeconfig's absolute path."
  type: str
"context":
  description:
    - "The name of the context."
  type: str
"not_after":
  description:
    - "The certificate's end, as in RFC 3339. In check mode it is absent if a new one would be issued."
  type: str
"tarball":
  description:
    - "The path of the tarball on the CA host, for M(certwright.kube.cert_deploy)."
  type: str
"checksum":
  description:
    - "Its SHA-256. In check mode it is absent if the tarball would change."
  type: str
"""
