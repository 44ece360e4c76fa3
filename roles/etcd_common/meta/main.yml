---
galaxy_info:
  author: The certwright authors
  description: Variables and shared tasks of the OpenShift etcd roles
  license: Apache-2.0
  min_ansible_version: "2.14"
dependencies: []
