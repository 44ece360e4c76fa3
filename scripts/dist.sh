#!/bin/sh
# Builds dist/certwright-kube-<version>.tar.gz, binaries included.
#
#   PLATFORMS               of certwright and, for Linux, certwright-node (default: Linux and macOS, amd64 and arm64)
#   POD_SECURITY_PLATFORMS  of certwright-pod-security, which is slow to build (default: the same)
#   DIST_DIR                where the tarball goes (default: dist)
set -eu
cd "$(dirname "$0")/.."

: "${PLATFORMS:=linux-amd64 linux-arm64 darwin-amd64 darwin-arm64}"
: "${POD_SECURITY_PLATFORMS=$PLATFORMS}"
: "${DIST_DIR:=dist}"

if ! command -v ansible-galaxy >/dev/null; then
  echo "ansible-galaxy is not on PATH; install ansible-core" >&2
  exit 1
fi

# ansible-galaxy packs whatever lies in a folder, keys included. So it gets a clean
# folder, with only those files of these paths that git tracks.
shipped="galaxy.yml README.md LICENSE docs examples inventory-examples meta playbooks plugins roles internal/sys/launch/launch.sh"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# shellcheck disable=SC2086 # $shipped is a list.
if [ -e .git ]; then
  git ls-files -- $shipped ':!*.go'
else
  find $shipped -type f \( -name '*.yml' -o -name '*.ini' -o -name '*.md' -o -name '*.py' -o -name '*.j2' \
    -o -name launch.sh -o -name LICENSE \)
fi >"$stage/files"
mkdir "$stage/collection"
tar -cf "$stage/files.tar" -T "$stage/files"
tar -xf "$stage/files.tar" -C "$stage/collection"

add() {
  sh scripts/build.sh "$1" "$2"
  mkdir -p "$stage/collection/bin/$2"
  cp "bin/$2/$1" "$stage/collection/bin/$2/"
}
for platform in $PLATFORMS; do
  add certwright "$platform"
  case $platform in linux-*) add certwright-node "$platform" ;; esac
done
for platform in $POD_SECURITY_PLATFORMS; do add certwright-pod-security "$platform"; done

sed "/^  - bin$/d" galaxy.yml >"$stage/collection/galaxy.yml"

mkdir -p "$DIST_DIR"
ansible-galaxy collection build --force --output-path "$DIST_DIR" "$stage/collection" </dev/null
