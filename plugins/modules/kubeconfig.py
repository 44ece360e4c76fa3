# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of kubeconfig. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: kubeconfig
short_description: "Write a kubeconfig, or merge one into another"
description:
  - "With I(ca_path), it runs on the CA host and issues the user's certificate, and again when that is expiring, revoked, from another CA, or for another user or other groups. With I(ca_cert), I(client_cert) and I(client_key), it runs on any host and uses those files."
  - "The file gets mode 0600. A new server or namespace changes the file and keeps the certificate."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "dest":
    description:
      - "The kubeconfig."
    type: path
    required: true
  "server":
    description:
      - "The API server's URL, such as C(https://api.example:6443)."
    type: str
    required: true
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
  "passphrase":
    description:
      - "Opens an encrypted CA key, or an encrypted I(client_key) that is to be embedded."
      - "This value is never logged."
    type: str
  "reason":
    description:
      - "Why this is done, such as the number of a ticket. It goes into the ledger with all that the task records, and changes nothing by itself. By default the variable C(pki_reason)."
    type: str
"""

EXAMPLES = r"""
- name: Give the deployment job a kubeconfig
  certwright.kube.kubeconfig:
    dest: /srv/ci/kubeconfig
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
"""
