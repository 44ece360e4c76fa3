# Generated from the Go sources by "make docs". Do not edit.
# Binary: certwright
"""The documentation of cluster_ca. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: cluster_ca
short_description: "Make or import the CAs of an etcd or Kubernetes cluster"
description:
  - "Keeps the CAs of one cluster as plain PEM files in a directory on the CA host."
  - "A CA is made only if the directory shows no sign of ever having had it, and is never replaced. A damaged or half-missing CA is an error. Give I(members), so that none is made while a host of the cluster still has an earlier one."
  - "To replace the CAs while the cluster runs, run your role three times, with I(rotation) set to C(trust), then C(switch), then C(drop). In each run this module comes first. Then the tasks that issue certificates run for every member, then M(certwright.kube.cert_deploy), and then the members restart, one at a time."
  - "A phase is refused, with the names of those that hold it up, until every member has the files of the phase before and has restarted on them. A restart is proved by a handshake with the I(endpoints) that cert_deploy was given, or confirmed by you in I(restarted). C(drop) also waits for every other certificate of the old CA to be issued again or revoked."
  - "A phase that the rotation has reached or passed changes nothing, so a run can be repeated. After C(drop) the rotation has ended, and C(trust) begins a new one. A directory from which the role C(pki) serves hosts, and those of k3s and RKE2, are rotated with the playbook C(certwright.kube.rotate_ca) instead."
  - "Calls on one directory wait for each other, so any number of hosts may delegate to it at once."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
  async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}
  action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}
options:
  "path":
    description:
      - "The CA directory. It is made, private, if it is absent."
    type: path
    required: true
  "layout":
    description:
      - "Which CAs to have, and under which names. It takes what the role's variable C(pki_layout) does, such as C(kubeadm) or C(k3s). Unset, it is the directory's own, or C(etcd) for a new one."
    type: str
  "cluster_name":
    description:
      - "Recorded in the directory. A call with another name fails before any write."
    type: str
  "key_type":
    description:
      - "For new CAs. Unset, it follows the layout. An existing CA keeps its key."
    type: str
    choices: ["ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096", "ed25519"]
  "valid_for":
    description:
      - "The lifetime of a new or renewed CA, such as C(10y) or C(90d); a bare number is days. Ten years unless the layout differs."
    type: raw
  "subject":
    description:
      - "The subject of new CAs, in place of the layout's bare common name. A CA that exists keeps its own. Give it to the phase C(trust) of a rotation too, which makes new ones."
    type: dict
    suboptions:
      "common_name":
        description:
          - "CN. Where the layout has several CAs, it goes before each one's usual name. The successor in a rotation also gets C(@) and the time."
        type: str
      "organization":
        description:
          - "O."
        type: str
      "organizational_unit":
        description:
          - "OU."
        type: str
      "country":
        description:
          - "C, as two capital letters. Quote C(NO), which YAML takes for false."
        type: str
      "state":
        description:
          - "ST, the state or province."
        type: str
      "locality":
        description:
          - "L, the town."
        type: str
  "passphrase":
    description:
      - "Opens encrypted CA keys, and encrypts those that certwright makes or imports."
      - "This value is never logged."
    type: str
  "encrypt_keys":
    description:
      - "Whether C(passphrase) also encrypts the CA keys that the directory already has, retired ones included. Unset, it does for all but those that another tool put there."
    type: bool
  "old_passphrase":
    description:
      - "To change the passphrase, the one that the keys have now."
      - "This value is never logged."
    type: str
  "import_from":
    description:
      - "A copy of an existing C(pki_root), whose CAs and shared secrets are taken over. Nothing is made then, and nothing is replaced."
    type: path
  "parent_cert":
    description:
      - "The certificate file, with its chain, of a CA that signs the new CAs as its intermediates."
    type: path
  "parent_key":
    description:
      - "The parent's key file. It is read only to make or renew a CA, and is never copied."
    type: path
  "parent_passphrase":
    description:
      - "Opens the parent's key. Unset, C(passphrase) is tried."
      - "This value is never logged."
    type: str
  "csr":
    description:
      - "Have an offline root sign the new CAs. Their keys are made here, and C(requests) is returned until C(signed_certs) answers all of them."
    type: bool
    default: false
  "signed_certs":
    description:
      - "The certificates that the offline root made, with its chain up to the root, in any order. PEM text, or the path of a file or a folder."
    type: str
  "renew":
    description:
      - "Give each CA that has expired, or is in the last third of its life, a new end. Its key stays, so its certificates stay valid."
    type: bool
    default: false
  "persistent":
    description:
      - "Confirms that C(path) outlasts the AWX, execution-environment or CI job that this runs in."
    type: bool
    default: false
  "signer":
    description:
      - "Where the keys of new CAs live, as one address or a map from a CA's name to one. An address is C(file), C(vault://MOUNT/NAME) for a transit key, or C(ssh-agent://SHA256:FINGERPRINT). With several CAs, a single NAME is a prefix. Unset, a CA's next key goes where its present one is, and its first in a file."
    type: raw
  "use_existing_key":
    description:
      - "Lets a new CA take over a transit key that exists already."
    type: bool
    default: false
  "parent_signer":
    description:
      - "The address of the key of C(parent_cert), in place of C(parent_key); or C(vault-pki://MOUNT), for Vault's PKI engine as the parent."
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
  "members":
    description:
      - "The inventory hosts that will trust the CAs, such as C(groups['etcd']). A CA is then made only if every one of them answers and none has a certificate in I(member_path), whatever C(--limit) or C(serial) say. So a rebuilt CA host, or a mistyped I(path), gets no second CA. They are asked only when a CA is missing, each over its own connection."
    type: list
    elements: str
  "member_path":
    description:
      - "The folder, or the file, in which I(members) keep their certificates. It is usually the I(dest) of M(certwright.kube.cert_deploy). Unset, each member's variable C(pki_root)."
    type: str
  "rotation":
    description:
      - "Go to this phase of replacing the CAs. C(trust) makes a new CA, which CA files then hold beside the old one. C(switch) has the new CA sign, so that every certificate is issued again. C(drop) takes the old CA out. Unset or empty, the CAs stay in the phase that they are in."
    type: str
    choices: ["trust", "switch", "drop"]
  "rotate_cas":
    description:
      - "The CAs that C(trust) begins to replace, by their names in C(cas). Unset, all."
    type: list
    elements: str
  "restarted":
    description:
      - "Members that you know to have restarted since they last got files. Give it with the NEXT phase. It is needed for those whose M(certwright.kube.cert_deploy) task has no I(endpoints), such as clients and control planes. It never stands in for files that a member lacks."
    type: list
    elements: str
  "skip_members":
    description:
      - "Members, or other names that a refusal lists, for which I(rotation) does not wait. What is recorded of them is forgotten, and C(drop) locks them out. A member whose certificates are all revoked or expired is skipped without this."
    type: list
    elements: str
  "reason":
    description:
      - "Why this is done, such as the number of a ticket. It goes into the ledger with all that the task records, and changes nothing by itself. By default the variable C(pki_reason)."
    type: str
"""

EXAMPLES = r"""
- name: Have an etcd CA
  certwright.kube.cluster_ca:
    path: /var/lib/certwright/ca/etcd
    members: "{{ groups['etcd'] }}"
    member_path: /etc/etcd/pki
  delegate_to: ca.example.com
  run_once: true

- name: Take over a kubeadm cluster's CAs, and encrypt their keys
  certwright.kube.cluster_ca:
    path: /var/lib/certwright/ca/prod
    layout: kubeadm
    import_from: /etc/kubernetes
    passphrase: "{{ vault_ca_passphrase }}"

# Run the play with -e rotation=trust, then -e rotation=switch, then -e rotation=drop.
- name: Have an etcd CA, in the phase of a rotation that the command line names
  certwright.kube.cluster_ca:
    path: /var/lib/certwright/ca/etcd
    rotation: "{{ rotation | default('') }}"
  delegate_to: ca.example.com
  run_once: true

- name: Go on, once the client backup-1 has restarted, and without etcd-4, which is lost
  certwright.kube.cluster_ca:
    path: /var/lib/certwright/ca/etcd
    rotation: switch
    restarted: [backup-1]
    skip_members: [etcd-4]
  delegate_to: ca.example.com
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
"requests":
  description:
    - "Each CA that waits for the offline root, by its name in the layout."
  type: dict
  contains:
    "csr":
      description:
        - "The certificate request, in PEM."
      type: str
    "path":
      description:
        - "Its file."
      type: str
"cas":
  description:
    - "Each CA by its name in the layout. In check mode, a CA that would be made is a throwaway sample."
  type: dict
  contains:
    "cert":
      description:
        - "The certificate, in PEM."
      type: str
    "path":
      description:
        - "Its file."
      type: str
    "subject":
      description:
        - "Its subject."
      type: str
    "fingerprint":
      description:
        - "Its SHA-256, in lower-case hex."
      type: str
    "signer":
      description:
        - "Where its key is: C(file), or an address."
      type: str
    "not_after":
      description:
        - "When it expires, in RFC 3339."
      type: str
"rotation":
  description:
    - "C(trust) or C(switch) while a rotation is in that phase. Otherwise it is empty, as it is after C(drop)."
  type: str
"waiting_for":
  description:
    - "With the option I(rotation), what each member has yet to do for the phase that the CAs are in. It is empty once all have finished."
  type: dict
"question":
  description:
    - "Only for the collection's action plugin."
  type: dict
"""
