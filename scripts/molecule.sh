#!/bin/sh
# Runs molecule on the scenarios in molecule/, as in: scripts/molecule.sh test -s k3s
set -eu
cd "$(dirname "$0")/.."
molecule=$(scripts/tools.sh molecule)
# In a collection, molecule would look in extensions/molecule.
export MOLECULE_GLOB='molecule/*/molecule.yml'
PATH=$(dirname "$molecule"):$PATH exec "$molecule" --base-config .config/molecule/config.yml "$@"
