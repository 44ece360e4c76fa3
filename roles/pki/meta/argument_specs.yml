---
# The binary checks every value and has the defaults. The types here are loose where it
# takes several forms, so that Ansible's check never refuses what the binary accepts.
argument_specs:
  main:
    short_description: Make every host's certificates, keys and kubeconfigs right
    description:
      - Issues what is missing, and reissues what has drifted from the inventory or is about to expire. It restarts nothing.
      - The groups C(etcd), C(etcd_clients), C(control_plane) and C(workers) say what a host gets. Those of kubespray and
        k3s-ansible work too. A host of C(pki_hosts) gets only what it declares in I(pki_certificates).
      - Sets the facts C(pki_changed), C(pki_restart_needed) and C(pki_restart_services), and in a layout whose nodes join
        by the hash of a CA, C(pki_discovery_hash).
      - A duration is such as C(10y), C(90d), C(12h) or C(30m); a bare number is days. A list of names may also be one
        string with commas. Passphrases and tokens are listed under C(secrets).
    author: The certwright authors
    options:
      # The CA directory
      pki_ca_host:
        type: str
        description: The inventory host that keeps the CAs, or C(localhost). It must be set, so that reordering the
          inventory cannot move the CAs.
      pki_ca_dir:
        type: str
        description: The CA directory on that host. By default it is below C(/var/lib/certwright) for root, and
          C(~/.local/share/certwright) for another user.
      pki_cluster_name:
        type: str
        description: Part of the default I(pki_ca_dir), and recorded in it. Another name fails the run before any write.
      pki_ca_key_type:
        type: str
        description: The key type of new CAs, as for I(pki_key_type).
      pki_ca_valid_for:
        type: str
        description: The lifetime of new CAs. By default the layout's.
      pki_parent_cert:
        type: str
        description: The path, on the CA host, of a certificate that signs new CAs, which makes them intermediates.
      pki_parent_key:
        type: str
        description: The path of that certificate's key.
      pki_ca_dir_persistent:
        type: bool
        description: Says that I(pki_ca_dir) outlasts an AWX or execution-environment job, or the workspace of a CI job. Without it no CA is made there.

      # Declared certificates
      pki_certificates:
        type: raw
        description: A list of further certificates for this host. Each entry has C(name); C(ca), which is C(etcd), C(kubernetes),
          C(front-proxy) or a name in I(pki_cas); C(usage), which is C(client), C(server) or C(both); and the paths C(cert) and C(key), or
          C(kubeconfig). It may have C(ca_file), C(sans), C(common_name), C(groups), C(privileged), C(owner), C(group), C(mode),
          C(key_type), C(valid_for), C(renew_before) and C(reload).
      pki_cas:
        type: raw
        description: A list of further CAs for the cluster. Each entry has C(name), and may have C(common_name), C(key_type) and C(valid_for).

      # The cluster
      pki_layout:
        type: str
        description: Whose files to make. One of C(etcd), C(kubeadm), C(kubespray), C(k3s), C(k3s-legacy), C(rke2),
          C(openshift) and C(none), which has only what is declared. It must be set if there are Kubernetes hosts, and is otherwise C(etcd).
      pki_kubernetes_version:
        type: str
        description: Picks the subjects that changed between versions, on a host whose API server does not show its own.
          Quote it, since YAML reads 1.30 as 1.3. If it is unset, new certificates are as for 1.29 to 1.36.0, and
          existing ones keep their groups.
      pki_api_endpoint:
        type: str
        description: The API's address, as C(https://host:port). By default the first control-plane host's.
      pki_api_port:
        type: raw
        description: The API server's port on each control-plane host.
      pki_api_sans:
        type: raw
        description: Further names for every API server's certificate.
      pki_etcd_sans:
        type: raw
        description: Further names for every etcd member's certificates.
      pki_service_cidr:
        type: raw
        description: The service network, or two for dual stack. By default the distribution's.
      pki_cluster_domain:
        type: str
        description: The cluster's DNS domain. By default the distribution's.
      pki_external_etcd:
        type: bool
        description: Leaves etcd's PKI to someone else.
      pki_ca_keys_on_nodes:
        type: bool
        description: If false, no CA key is put on a control-plane host. k3s and RKE2 do not allow that.
          Unset, keys go there unless the cluster was taken over without them.
      pki_hardened:
        type: bool
        description: Makes the files for RKE2's C(cis) profile.
      pki_encrypt_secrets:
        type: bool
        description: Makes a key and a configuration for encrypting Secrets at rest.
      pki_kubelet_serving:
        type: bool
        description: Gives each kubelet a certificate from the cluster's CA to serve, for its own name and addresses. The
          kubelets of k3s and RKE2 have one in any case.
      pki_restart:
        type: str
        choices: [needed, always]
        description: With C(needed), the default, a service needs a restart only if it is neither seen nor known to take
          its new files by itself. With C(always), every service whose files changed does.
      pki_endpoints:
        type: raw
        description: The C(host:port) listeners, as seen from each host, whose certificates are compared with the disk. Each
          layout has defaults, and an empty list means none.
      pki_kubelet_dir:
        type: str
        description: The folder of the kubelet's own certificates. By default the one that C(kubelet.conf) points to, or
          C(/var/lib/kubelet/pki).
      pki_retired_hosts:
        type: raw
        description: The inventory names of hosts that have left for good. Their certificates are revoked without any
          contact with them, whether or not the inventory still lists them.
      pki_reason:
        type: str
        description: Why this run is made, such as the number of a ticket. It goes into the ledger with all that the run
          records.
      pki_backup_dir:
        type: str
        description: A folder on the controller. Each run that changes a CA or a secret leaves an encrypted backup there, and a
          rotation takes one before it starts. It needs I(pki_backup_passphrase) or I(pki_backup_recipients).
      pki_backup_recipients:
        type: raw
        description: The age public keys to which backups are encrypted, so that no secret is needed to take one.
      pki_revoke_hosts:
        type: raw
        description: For the playbook C(revoke), the inventory hosts, or names given to a module, whose certificates to revoke.
      pki_revoke_users:
        type: raw
        description: For the playbook C(revoke), the users whose kubeconfigs to revoke.
      pki_revoke_serials:
        type: raw
        description: For the playbook C(revoke), the serial numbers to revoke, in hex and in quotes.
      pki_revoke_certs:
        type: raw
        description: For the playbook C(revoke), certificate files or kubeconfigs on the controller. The ledger need not know them.
      pki_crl:
        type: bool
        description: Gives the hosts etcd's revocation list before anything is revoked, so that etcd can be started with it.
          Unset, a new cluster of the layout C(etcd) has it.

      # A host
      pki_name:
        type: str
        description: The host's name in certificates and file names. By default its inventory name.
      pki_addresses:
        type: raw
        description: The host's addresses, with the one that it advertises first. By default the one that Ansible uses.
      pki_extra_sans:
        type: raw
        description: Further names for the host's certificates.
      pki_root:
        type: str
        description: Where the files go. By default where the layout's distribution looks for them.
      pki_config_root:
        type: str
        description: The second folder of a layout that has one, such as C(/etc/rancher/k3s).
      pki_state_dir:
        type: str
        description: Where the host keeps its sealing key, staged keys, replaced files and pending restarts.
      pki_owner:
        type: str
        description: The files' owner. By default the layout's, or the connecting user if that is not root.
      pki_group:
        type: str
        description: The files' group, with the same default.
      pki_key_type:
        type: str
        description: One of C(ecdsa-p256), C(ecdsa-p384), C(rsa-2048), C(rsa-3072), C(rsa-4096) and C(ed25519). If it is
          unset, new keys follow the layout and existing ones are kept.
      pki_valid_for:
        type: str
        description: The lifetime of new leaf certificates. One year, unless the layout differs. If it is set, a leaf
          with more than twice as much left is reissued.
      pki_renew_before:
        type: str
        description: How long before its end a leaf is reissued. By default a third of its lifetime.

      # Reaching a host
      pki_transport:
        type: str
        description: C(ansible) (the default) uses Ansible's connection plugins. C(direct) uses the binary's own SSH.
      pki_cache_dir:
        type: str
        description: Where the host keeps the binary. By default C(/var/lib/certwright/bin) for root, and
          C(~/.cache/certwright/bin) for another user.
      pki_call_timeout:
        type: str
        description: How long one call may take over the direct transport, with its unit. By default C(15m).

      # What an error may ask for. Give these for one run, with --extra-vars.
      pki_adopt:
        type: bool
        description: Takes over the CAs and secrets that the hosts already have.
      pki_drop_names:
        type: bool
        description: Drops the names that adoption kept and the inventory lacks.
      pki_drop_adopted:
        type: bool
        description: Drops all that adoption kept, so that the inventory alone decides.
      pki_ca_key_lost:
        type: bool
        description: Adopts a CA whose key no host has, so that it can be rotated away.
      pki_renew_ca:
        type: bool
        description: Gives a CA that is in the last third of its life, or past it, a new end with the same key.
      pki_remove_dropped_ca_keys:
        type: bool
        default: false
        description: Deletes from this host, and from its state folder, the keys of the CAs that a rotation has dropped. No copy
          is kept there. The key of a CA that is still trusted is never deleted.
      pki_overwrite:
        type: bool
        description: Lets this host's CAs and secrets be replaced by the CA directory's. The old files are kept.
      pki_ignore_unreachable:
        type: bool
        description: Lets a CA or secret be made although a host could not be asked whether it has one.
      pki_plan_out:
        type: str
        description: A file on the controller to which C(site) saves its plan. The run then changes nothing, as in check mode.
      pki_plan:
        type: str
        description: A saved plan on the controller. C(site) makes its changes and no other, or else shows the difference and changes nothing.
      pki_report:
        type: str
        description: A file on the controller to which any playbook writes its result, as the JSON of the matching command.
          It is written in check mode and after a failure too.
      pki_confirm_ca_dir:
        type: bool
        description: Accepts a CA directory that knows none of this inventory's hosts.

  # Ansible's check of "main" would quote a secret that looks like a broken template.
  secrets:
    short_description: The variables of main that hold secrets; not a task file
    description: Set them like the variables of C(main). They stand apart so that no error of Ansible quotes one.
    author: The certwright authors
    options:
      pki_ca_passphrase:
        type: str
        description: Opens encrypted CA keys, and encrypts new ones.
      pki_ca_encrypt_keys:
        type: bool
        description: Whether I(pki_ca_passphrase) also encrypts the CA keys that exist, retired ones included. Unset, it does for all but another tool's.
      pki_ca_old_passphrase:
        type: str
        description: To change I(pki_ca_passphrase), the one that the keys have now.
      pki_ca_signer:
        type: raw
        description: Where the keys of new CAs live, as one address or a map from a CA's name to one. An address is C(file),
          C(vault://MOUNT/NAME) for a transit key, or C(ssh-agent://SHA256:FINGERPRINT). With several CAs, a single NAME is a
          prefix. Unset, a CA's next key goes where its present one is, and its first in a file.
      pki_ca_use_existing_key:
        type: bool
        default: false
        description: Lets a new CA take over a transit key that exists already.
      pki_parent_signer:
        type: str
        description: The address of the key of I(pki_parent_cert), in place of I(pki_parent_key); or C(vault-pki://MOUNT),
          for Vault's PKI engine as the parent.
      pki_vault_addr:
        type: str
        description: The URL of Vault or OpenBao. Unset, C(VAULT_ADDR) on the CA host.
      pki_vault_token:
        type: str
        description: A token for Vault. With neither this nor I(pki_vault_role_id), C(VAULT_TOKEN) on the CA host.
      pki_vault_role_id:
        type: str
        description: Logs in to Vault with AppRole, in place of a token.
      pki_vault_secret_id:
        type: str
        description: The secret ID for I(pki_vault_role_id). A run may log in several times.
      pki_vault_approle_mount:
        type: str
        description: Where AppRole is mounted, below C(auth/). By default C(approle).
      pki_vault_ca_cert:
        type: str
        description: The CA that verifies Vault's certificate, as PEM text or a path on the CA host. Unset, C(VAULT_CACERT)
          or the system's CAs.
      pki_vault_namespace:
        type: str
        description: The namespace in Vault. Unset, C(VAULT_NAMESPACE) on the CA host.
      pki_ssh_agent_socket:
        type: str
        description: The socket of the ssh-agent on the CA host. Unset, C(SSH_AUTH_SOCK) there, which C(become) drops.
      pki_backup_passphrase:
        type: str
        description: Encrypts backups, in place of I(pki_backup_recipients).
      pki_ca_csr:
        type: bool
        default: false
        description: Have an offline root sign new CAs. The run stops with the paths of the requests until they are answered.
      pki_ca_signed_certs:
        type: str
        description: The offline root's answers with its chain, as PEM text or as the path of a file or folder on the CA host.
      pki_parent_passphrase:
        type: str
        description: Opens I(pki_parent_key). By default I(pki_ca_passphrase).
      pki_ca_leave_parent:
        type: bool
        description: Lets a rotation replace a CA that has a parent by a self-signed one, which cuts off the clients that trust only the root.
      pki_accept_shared_root:
        type: bool
        description: Lets k3s or RKE2 have CAs with a parent, although each service then accepts every certificate under the root, and etcd a worker's.
      pki_token:
        type: str
        description: The token with which k3s and RKE2 servers join. By default a random one.
      pki_agent_token:
        type: str
        description: The token with which agents join. By default a random one of their own, or C(pki_token) if that is set.
