---
argument_specs:
  main:
    short_description: Move a cluster from PodSecurityPolicy to Pod Security Admission
    description:
      - Prints a plan. With O(pod_security_state=migrated) it labels the namespaces, gives the API servers a cluster-wide
        default one at a time, and takes PodSecurityPolicy out of play once probes show that this is safe.
      - It finds the servers as the role C(pki) does, by C(pki_layout) and C(pki_root), and restarts them by C(pki_restart_command),
        C(pki_health_command) and C(pki_accept_downtime). It needs no CA directory, but takes the lease on restarts
        in the one on C(pki_ca_host), if there is one.
    options:
      pod_security_state:
        description: As C(state) of the module C(pod_security). Only C(migrated) changes hosts.
        type: str
        default: planned
        choices: [planned, labelled, migrated, reverted, repaired, ready]
      pod_security_kubeconfig:
        description: The full path of an administrator's kubeconfig on the controller. Unset, C(KUBECONFIG) or C(~/.kube/config).
        type: path
      pod_security_context:
        description: The kubeconfig's context, if not its current one.
        type: str
      pod_security_cluster_id:
        description: The UID of the namespace C(kube-system) in the inventory's cluster. It is needed only where no control-plane
          host can show which cluster it belongs to.
        type: str
      pod_security_exempt_namespaces:
        description: Namespaces to make C(privileged), though PSP did not admit host-level pods there.
        type: list
        elements: str
      pod_security_accept_blockers:
        description: Blockers to go on in spite of, by ID, workload, namespace or kind, or C(all).
        type: list
        elements: str
      pod_security_default_level:
        description: The level for new namespaces. Unset, what their PSP amounts to, and at least C(baseline).
        type: str
        choices: [baseline, restricted]
      pod_security_api_servers:
        description: The API servers to probe one by one. Unset, that of each control-plane host.
        type: list
        elements: str
      pod_security_helm_upgrade:
        description: Also run C(helm upgrade) for each release that holds a PSP.
        type: bool
        default: false
      pod_security_helm_charts:
        description: Chart references, by C(namespace/release) or by the chart's name.
        type: dict
      pod_security_backup_dir:
        description: Where the state C(repaired) saves Helm's records on the controller.
        type: path
      pod_security_admission_file:
        description: The admission file that a host's API server reads already, if its configuration files do not show that.
        type: path
      pod_security_timeout:
        description: How long an API server may take to come back before its old files are put back.
        type: str
        default: 5m
