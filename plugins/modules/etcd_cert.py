# Generated from the Go sources by "make docs". Do not edit.
# Binary: certwright
"""The documentation of etcd_cert. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: etcd_cert
short_description: "Keep a host's etcd certificates on the CA host, with a tarball of them"
description:
  - "Runs on the CA host, so give it C(delegate_to). It makes the keys and certificates of one host, or of a batch, and reissues those that are missing, damaged, expiring, revoked, from another CA or for other names. The CA directory must exist: M(certwright.kube.cluster_ca) makes it. This module is M(certwright.kube.certificate) with etcd's CA and etcd's usages."
  - "The folder I(dest) and the tarball beside it hold C(<prefix>ca.crt) and, for each profile, C(<prefix><profile>.crt) and C(.key). Once the CA has revoked something, they also hold its revocation list, C(<prefix>ca.crl). The tarball's bytes change only when one of these files does. Tasks for one host with other profiles or prefixes share the tarball, and another host's I(dest) is refused."
  - "Give C(tarball) to M(certwright.kube.cert_deploy), which installs the files on the host. C(changed) describes only the CA host, so notify handlers from that task and not from this one. The tarball is a plain one that C(fetch) and C(unarchive) can move too, but it holds private keys."
  - "During a rotation of the CA, run this module and deploy after each phase. C(ca.crt) then holds both CAs, and a certificate from the new CA carries a cross-certificate from the old one."
  - "Calls on one CA directory take turns, so any number of forks is safe."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
  async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}
  action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}
options:
  "ca_path":
    description:
      - "The CA directory: one that M(certwright.kube.cluster_ca) made, or any folder with C(ca.crt) and C(ca.key). If it has OpenSSL's C(index.txt), C(serial) and C(certs/), those are kept true."
    type: path
    required: true
  "state":
    description:
      - "C(revoked) revokes the certificates, and those that they replaced. C(absent) also removes their files from the CA host. Unless further options pick a certificate, that is all that the module has issued for I(name). The new revocation list reaches the other hosts with their next tarball. A later C(present) issues a new certificate with a new key."
    type: str
    default: "present"
    choices: ["present", "revoked", "absent"]
  "crl":
    description:
      - "Put the CA's revocation list in the tarball even while it is empty. Set this if etcd runs with C(--client-crl-file) or C(--peer-crl-file), since it needs the file to exist. The list is named after the CA file, as in C(ca.crl)."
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
  "passphrase":
    description:
      - "Opens an encrypted CA key."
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
  "name":
    description:
      - "The host. It names the host's folder, and is the common name unless another is given. If it is a host name or an address, a server's certificate is valid for it."
    type: str
  "sans":
    description:
      - "Further host names and addresses of a server's certificate: a list, or a string with commas."
    type: raw
  "profiles":
    description:
      - "The certificates of etcd to keep, each as C(<profile>.crt) and C(.key). C(server) and C(peer) have both server and client usage. Unless a usage is given, the default is those two."
    type: list
    elements: str
    choices: ["server", "peer", "client"]
  "prefix":
    description:
      - "Starts the name of every file."
    type: str
  "dest":
    description:
      - "The host's folder on the CA host. Unset, C(<ca_path>/hosts/<name>)."
    type: path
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
  "hosts":
    description:
      - "A batch, in place of I(name). What an entry leaves unset comes from the options beside I(hosts), where I(dest) is the folder that holds each host's own."
    type: list
    elements: dict
    suboptions:
      "name":
        description:
          - "The host. It names the host's folder, and is the common name unless another is given. If it is a host name or an address, a server's certificate is valid for it."
        type: str
      "sans":
        description:
          - "Further host names and addresses of a server's certificate: a list, or a string with commas."
        type: raw
      "profiles":
        description:
          - "The certificates of etcd to keep, each as C(<profile>.crt) and C(.key). C(server) and C(peer) have both server and client usage. Unless a usage is given, the default is those two."
        type: list
        elements: str
        choices: ["server", "peer", "client"]
      "prefix":
        description:
          - "Starts the name of every file."
        type: str
      "dest":
        description:
          - "The host's folder on the CA host. Unset, C(<ca_path>/hosts/<name>)."
        type: path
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
"""

EXAMPLES = r"""
- name: Issue this member's certificates on the CA host
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    name: "{{ inventory_hostname }}"
    sans: ["{{ ansible_host }}", localhost, 127.0.0.1]
    crl: true
  delegate_to: ca-1
  register: certs

- name: Install them
  certwright.kube.cert_deploy:
    src: "{{ certs.tarball }}"
    ca_host: ca-1
    dest: /etc/etcd/pki
    owner: etcd
  notify: Restart etcd

- name: Issue for several hosts in one call
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    valid_for: 90d
    hosts:
      - {name: etcd-1, sans: [10.0.0.1]}
      - {name: etcd-2, sans: [10.0.0.2]}
      - {name: backup, profiles: [client], prefix: etcd-}
  delegate_to: ca-1
  run_once: true

# Do this before the first two tasks, so that the other members get the new list.
- name: Revoke the certificates of a member that has left, and remove its files
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    name: etcd-3
    state: absent
  delegate_to: ca-1
  run_once: true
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
"tarball":
  description:
    - "The tarball's path on the CA host, C(<dest>.tgz)."
  type: str
"checksum":
  description:
    - "Its SHA-256. In check mode it is absent if the tarball would change."
  type: str
"certs":
  description:
    - "The certificates, by the name of their file without the prefix and C(.crt), such as C(server)."
  type: dict
  contains:
    "cert":
      description:
        - "The certificate's path on the CA host."
      type: str
    "key":
      description:
        - "Its key's path, unless the key stays on the host."
      type: str
    "subject":
      description:
        - "Its subject."
      type: str
    "names":
      description:
        - "Its host names and addresses."
      type: list
      elements: str
    "serial":
      description:
        - "Its serial number, in hexadecimal."
      type: str
    "fingerprint":
      description:
        - "Its SHA-256."
      type: str
    "not_after":
      description:
        - "Its end, as in RFC 3339."
      type: str
"hosts":
  description:
    - "For a batch, each host's C(tarball), C(checksum), C(certs) and C(changed), by name."
  type: dict
"""
