# Generated from the Go sources by "make docs". Do not edit.
# Binary: certwright
"""The documentation of certificate_request. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: certificate_request
short_description: "Make a key on a host, and return a certificate request for it"
description:
  - "Runs on the host that will use the key, so that the key never leaves it. Give C(csr) to M(certwright.kube.certificate), and that module's tarball to M(certwright.kube.cert_deploy). The key must lie where the certificate will, under the same name: C(server.key) for C(server.crt)."
  - "A key that exists is never replaced here, since its certificate may be in use. With I(force) or another I(key_type), the new key waits beside it as C(<key>.new), and the request is for the new one. M(certwright.kube.cert_deploy) then switches the key and the certificate together."
  - "The request holds only the public key. The subject and the names are options of M(certwright.kube.certificate)."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
  async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}
  action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}
options:
  "key":
    description:
      - "The key's file. Its folder is made if it is absent."
    type: path
    required: true
  "key_type":
    description:
      - "The type of the key. Unset, an existing key is kept, and a first one is C(ecdsa-p256)."
    type: str
    choices: ["ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096", "ed25519"]
  "force":
    description:
      - "Make a new key even if there is one, as is needed after a revocation."
    type: bool
    default: false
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
"""

EXAMPLES = r"""
- name: Have a key on this host
  certwright.kube.certificate_request:
    key: /etc/backup/pki/client.key
    owner: backup
  register: request

- name: Have the CA host certify it
  certwright.kube.certificate:
    ca_path: /var/lib/cluster-ca
    name: "{{ inventory_hostname }}"
    ca: etcd
    usage: client
    csr: "{{ request.csr }}"
  delegate_to: ca-1
  register: certs

- name: Install client.crt and ca.crt beside the key
  certwright.kube.cert_deploy:
    src: "{{ certs.tarball }}"
    ca_host: ca-1
    dest: /etc/backup/pki
    owner: backup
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
"csr":
  description:
    - "The certificate request, in PEM. In check mode, that for a key which would be made is a throwaway sample."
  type: str
"key":
  description:
    - "The file with the request's key: I(key), or the new one beside it."
  type: str
"""
