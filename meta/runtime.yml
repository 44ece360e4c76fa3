---
# Generated from the Go sources by "make docs". Do not edit.
requires_ansible: ">=2.14.0,<2.22.0"
plugin_routing:
  modules:
    cert_deploy:
      action_plugin: certwright.kube.cert_deploy
    cert_info:
      action_plugin: certwright.kube.member_module
    certificate:
      action_plugin: certwright.kube.host_module
    certificate_request:
      action_plugin: certwright.kube.member_module
    cluster_ca:
      action_plugin: certwright.kube.cluster_ca
    cluster_secrets:
      action_plugin: certwright.kube.host_module
    etcd_cert:
      action_plugin: certwright.kube.host_module
    kubeconfig:
      action_plugin: certwright.kube.host_module
    pod_security:
      action_plugin: certwright.kube.controller_module
    user_cert:
      action_plugin: certwright.kube.host_module
action_groups:
  all:
    - cert_deploy
    - cert_info
    - certificate
    - certificate_request
    - cluster_ca
    - cluster_secrets
    - etcd_cert
    - kubeconfig
    - pod_security
    - user_cert
