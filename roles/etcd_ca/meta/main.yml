---
galaxy_info:
  author: The certwright authors
  description: Check or make the CA of an OpenShift etcd cluster
  license: Apache-2.0
  min_ansible_version: "2.14"
dependencies:
  - role: certwright.kube.etcd_common
