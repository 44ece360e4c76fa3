---
galaxy_info:
  author: The certwright authors
  description: Keep an OpenShift etcd member's server and peer certificates right
  license: Apache-2.0
  min_ansible_version: "2.14"
dependencies:
  - role: certwright.kube.etcd_ca
