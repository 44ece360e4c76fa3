# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
# Binary: certwright
"""The documentation of etcd_cert. An action plugin runs the module, which is written in Go."""

DOCUMENTATION = r"""
module: etcd_cert
short_description: "Keep a host's etcd certificates on the CA host, with a tarball of them"
description:
  - "Runs on the CA host. Makes the keys and certificates of one host, or of a batch, and reissues those that are missing, damaged, expiring, revoked, from another CA or for other names."
  - "The folder I(dest) and the tarball beside it hold C(<prefix>ca.crt) and, for each profile, C(<prefix><profile>.crt) and C(.key). The tarball's bytes change only when one of them does. Tasks for one host with other profiles or prefixes share the tarball; another host's I(dest) is refused."
  - "C(changed) describes the CA host. Distribute the tarball whatever it says, or a rebuilt host gets nothing. The tarball holds private keys, so give the task that fetches it C(no_log)."
  - "Calls on one CA directory take turns, so any number of forks is safe."
author: The certwright authors
attributes:
  check_mode: {support: full, description: Says what would change and changes nothing.}
  diff_mode: {support: full, description: "Describes each change, and never shows a secret."}
options:
  "ca_path":
    description:
      - "The CA directory: one that M(certwright.kube.cluster_ca) made, or any folder with C(ca.crt) and C(ca.key). If it has OpenSSL's C(index.txt), C(serial) and C(certs/), those are kept true."
    type: path
    required: true
  "name":
    description:
      - "The certificates' common name. If it is a host name or an address, server and peer certificates are valid for it."
    type: str
  "sans":
    description:
      - "Further host names and addresses of server and peer certificates: a list, or a string with commas."
    type: raw
  "profiles":
    description:
      - "The certificates to keep. Unset, C(server) and C(peer), which both have server and client usage."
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
          - "The certificates' common name. If it is a host name or an address, server and peer certificates are valid for it."
        type: str
      "sans":
        description:
          - "Further host names and addresses of server and peer certificates: a list, or a string with commas."
        type: raw
      "profiles":
        description:
          - "The certificates to keep. Unset, C(server) and C(peer), which both have server and client usage."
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
  "passphrase":
    description:
      - "Opens an encrypted CA key."
      - "This value is never logged."
    type: str
  "reason":
    description:
      - "Why this is done, such as the number of a ticket. It goes into the ledger with all that the task records, and changes nothing by itself. By default the variable C(pki_reason)."
    type: str
"""

EXAMPLES = r"""
- name: Keep this host's certificates on the CA host
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    name: "{{ inventory_hostname }}"
    sans: ["{{ ansible_host }}", localhost, 127.0.0.1]
  delegate_to: ca-1
  register: etcd_cert

- name: Do the same for several hosts in one call
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    valid_for: 90d
    hosts:
      - {name: etcd-1, sans: [10.0.0.1]}
      - {name: etcd-2, sans: [10.0.0.2]}
      - {name: backup, profiles: [client], prefix: etcd-}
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
    - "The certificates, by profile."
  type: dict
  contains:
    "cert":
      description:
        - "The certificate's path."
      type: str
    "key":
      description:
        - "Its key's path."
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
