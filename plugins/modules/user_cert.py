# Generated from the Go sources by "make docs". Do not edit.
# Binary: certwright
"""The documentation of user_cert. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: user_cert
short_description: "Sign a Kubernetes user's certificate request"
description:
  - "Runs on the CA host, and returns the certificate. The user's key stays where it was made."
  - "Without I(have), every call with a I(csr) issues a new certificate. For a whole kubeconfig, use M(certwright.kube.kubeconfig) or the playbook C(certwright.kube.access)."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
  async: {support: none, description: "An action plugin runs the module, and Ansible can detach only a module that it has copied itself. Use forks to work on hosts in parallel."}
  action_group: {support: full, membership: [certwright.kube.all], description: "Use C(group/certwright.kube.all) in C(module_defaults) to give every module the C(passphrase). A module that has no use for it ignores it."}
options:
  "ca_path":
    description:
      - "The CA directory. Unset, the default of C(pki_ca_dir)."
    type: path
  "cluster_name":
    description:
      - "If set, the CA directory must be this cluster's."
    type: str
  "user":
    description:
      - "The user's name in Kubernetes: the certificate's common name."
    type: str
  "groups":
    description:
      - "The user's groups in Kubernetes: the certificate's organizations."
    type: list
    elements: str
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
  "default_valid_for":
    description:
      - "The lifetime of a new certificate if I(valid_for) is unset. Unlike that, it never replaces a longer one."
    type: str
  "have":
    description:
      - "The public side of the certificate and the key that the user has."
    type: dict
  "csr":
    description:
      - "A certificate request, of which only the key is used. Without one, nothing is signed."
    type: str
  "dest":
    description:
      - "Where the certificate goes, for the ledger."
    type: str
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
"""

EXAMPLES = r"""
- name: Sign the request that Jo sent
  certwright.kube.user_cert:
    ca_path: /var/lib/cluster-ca
    user: jo
    groups: [developers]
    valid_for: 30d
    csr: "{{ lookup('file', 'jo.csr') }}"
  register: signed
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
"reason":
  description:
    - "Why a new certificate is needed, if it is."
  type: str
"new_key":
  description:
    - "The type of key to make for it. Absent, the old key stays."
  type: str
"profile":
  description:
    - "What it would say."
  type: str
"cert":
  description:
    - "The certificate that the user should have, with its chain."
  type: str
"trust":
  description:
    - "The CA of the API server's certificate."
  type: str
"cluster":
  description:
    - "The cluster's name, if the CA directory has one."
  type: str
"known":
  description:
    - "Whether the certificate in I(have) is one that this CA directory gave this user."
  type: bool
"notes":
  description:
    - "Warnings about the certificate."
  type: list
  elements: str
"""
