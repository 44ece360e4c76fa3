---
# Put the tarball from "make dist" beside this file, then: ansible-builder build --tag certwright-ee
version: 3
images:
  base_image:
    name: quay.io/ansible/awx-ee:latest
dependencies:
  system:
    - openssh-clients [platform:rpm]
additional_build_files:
  - src: certwright-kube-*.tar.gz
    dest: collections
additional_build_steps:
  append_final:
    - COPY _build/collections /tmp/collections
    - RUN ansible-galaxy collection install -p /usr/share/ansible/collections /tmp/collections/*.tar.gz
