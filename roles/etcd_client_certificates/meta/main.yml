---
galaxy_info:
  author: The certwright authors
  description: Keep the certificate of an OpenShift etcd client right
  license: Apache-2.0
  min_ansible_version: "2.14"
dependencies:
  - role: certwright.kube.etcd_ca
