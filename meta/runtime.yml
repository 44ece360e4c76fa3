---
# Generated from the Go sources by "go generate ./cmd/...". Do not edit.
requires_ansible: ">=2.14.0"
plugin_routing:
  modules:
    pod_security:
      action_plugin: certwright.kube.controller_module
