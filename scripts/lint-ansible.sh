#!/bin/sh
# Runs ansible-lint offline. It finds the collection's own modules and roles only if
# the checkout is linked into a collections path.
set -eu
cd "$(dirname "$0")/.."
lint=$(scripts/tools.sh ansible-lint)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/ansible_collections/certwright"
ln -s "$PWD" "$scratch/ansible_collections/certwright/kube"
PATH=$(dirname "$lint"):$PATH ANSIBLE_COLLECTIONS_PATH=$scratch ANSIBLE_HOME=$scratch/home "$lint" "$@"
