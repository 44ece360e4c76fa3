---
namespace: certwright
name: kube
version: 0.1.0
readme: README.md
repository: https://github.com/certwright/certwright
authors:
  - The certwright authors
description: Issue, distribute, repair, rotate and audit the PKI of etcd and Kubernetes clusters.
license:
  - Apache-2.0
tags: [security, infrastructure, kubernetes, etcd, pki, certificates]
dependencies: {}
# An install from git keeps the Go sources, from which the binaries are built on first
# use. The release tarball is made by scripts/dist.sh, from a list of its own.
build_ignore:
  - .*
  - bench
  - bin
  - dist
  - molecule
  - test
  - "*.key"
  - "*_test.go"
  - "*/testdata"
