---
- name: Move from PodSecurityPolicy to Pod Security Admission
  certwright.kube.cluster_pki:
    operation: pod_security
  run_once: true  # noqa: run-once[task]
  register: pod_security_run

- name: Report each host
  certwright.kube.host_result:
    of: pod_security_run
  connection: local  # It reaches no host, so Ansible need not set up SSH for each.
