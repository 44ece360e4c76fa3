---
# The binary checks every value and has the defaults. All variables of the role pki hold here too.
argument_specs:
  main:
    short_description: Reissue what is due, and restart what must restart
    description:
      - Does what the role C(pki) does, sees by a handshake which services have taken their new files, and restarts the
        rest. A member that does not come back healthy gets its old files again, and the run stops. A restart for which
        there is no quorum to spare is put off.
      - The entry points C(rotate_ca) and C(rotate_secrets) restart in the same way, and take these variables too.
    author: The certwright authors
    options:
      pki_force:
        type: bool
        description: Reissue every leaf with a new key, due or not.
      pki_restart_command:
        type: raw
        description: A shell command that restarts a host's services, whose names it finds in C(PKI_SERVICES). By default
          a static pod's process is stopped for the kubelet to start again, and
          otherwise the layout's systemd unit is restarted.
      pki_health_command:
        type: raw
        description: A shell command that succeeds when the host's services are healthy. Their own health pages are asked
          in any case, where they can be found.
      pki_restart_timeout:
        type: str
        description: How long a service may take to be healthy after its restart, up to C(10m). By default a minute for
          etcd, four for a static pod, five for a pod that is replaced, and three for all else.
      pki_restart_batch:
        type: int
        description: How many hosts without etcd or an API server restart at once. By default one.
      pki_accept_downtime:
        type: bool
        description: Restart a member even if that costs etcd its quorum, or leaves no API server.
      pki_break_lease:
        type: bool
        description: Take over from a run on another controller that died less than 20 minutes ago.

  rotate_ca:
    short_description: Replace CAs without downtime
    description:
      - Goes through the phases C(trust), C(switch) and C(drop). It resumes a rotation that is under way, and otherwise
        starts one.
    author: The certwright authors
    options:
      pki_rotate_cas:
        type: raw
        description: The names of the CAs to replace, such as C(etcd/ca). By default all.
      pki_rotate_older_than:
        type: str
        description: Start a rotation only of what is older than this, so that a scheduled run does not rotate every time.
      pki_rotation_pause_after:
        type: str
        choices: [trust, switch]
        description: End the run once every host has finished this phase, so that outside clients can catch up.
      pki_rotation_abandon:
        type: bool
        description: Go back to the old key and drop the new one. That is possible until the phase C(drop) begins.
      pki_restart_pods:
        type: raw
        description: With C(true), the run evicts the pods that depend on the old CA or key, one of each workload at a time.
          Bare pods, Jobs and pods with an C(emptyDir) go only if this is a list that has them, as C(namespace/name).
      pki_accept_dependents:
        type: raw
        description: What may be cut off from the list that a run stops with. Give its entries, their kinds, or C(all).

  rotate_secrets:
    short_description: Replace the service-account key and the encryption key
    description:
      - Has the same phases as C(rotate_ca), and takes its variables but for I(pki_rotate_cas).
    author: The certwright authors
    options:
      pki_rotate_secrets:
        type: raw
        description: C(service-account), C(encryption) or, by default, both.
      pki_token_overlap:
        type: str
        description: How long tokens of the old service-account key go on working. By default C(24h), after which a second
          run drops the key. With C(0), which is the default under I(pki_restart_pods), the first run gets the pods new
          tokens and does so itself.
