#!/bin/sh
# Builds the collection's tarballs, binaries included.
#
#   dist.sh          dist/certwright-kube-<version>.tar.gz, with every platform
#   dist.sh galaxy   dist/galaxy/, with a tarball for each platform, since Galaxy takes none over 20 MB.
#                    certwright.kube depends on them. It holds the first platform's binaries itself,
#                    except certwright-pod-security, with which it would be too large.
#
#   PLATFORMS               of certwright and, for Linux, certwright-node (default: Linux and macOS, amd64 and arm64)
#   POD_SECURITY_PLATFORMS  of certwright-pod-security, which is slow to build (default: the same)
#   DIST_DIR                where the tarballs go (default: dist)
set -eu
cd "$(dirname "$0")/.."

: "${PLATFORMS:=linux-amd64 linux-arm64 darwin-amd64 darwin-arm64}"
: "${POD_SECURITY_PLATFORMS=$PLATFORMS}"
: "${DIST_DIR:=dist}"
galaxy=${1:-}
galaxy_limit=20000000
version=$(sed -n 's/^version: //p' galaxy.yml)

if ! command -v ansible-galaxy >/dev/null; then
  echo "ansible-galaxy is not on PATH; install ansible-core" >&2
  exit 1
fi

# ansible-galaxy packs whatever lies in a folder, keys included. So it gets a clean
# folder, with only those files of these paths that git tracks.
shipped="README.md CHANGELOG.md LICENSE docs examples inventory-examples meta playbooks plugins roles internal/sys/launch/launch.sh"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# shellcheck disable=SC2086 # $shipped is a list.
if [ -e .git ]; then
  git ls-files -- $shipped ':!*.go'
else
  find $shipped -type f \( -name '*.yml' -o -name '*.ini' -o -name '*.md' -o -name '*.py' -o -name '*.j2' \
    -o -name launch.sh -o -name LICENSE \)
fi >"$stage/files"
mkdir "$stage/kube"
tar -cf "$stage/files.tar" -T "$stage/files"
tar -xf "$stage/files.tar" -C "$stage/kube"

# collection_of prints the name of the collection that holds a binary for a platform.
collection_of() {
  if [ -z "$galaxy" ] || { [ "$2" = "${PLATFORMS%% *}" ] && [ "$1" != certwright-pod-security ]; }; then
    echo kube
  else
    echo "kube_${2%-*}_${2#*-}"
  fi
}

add() {
  sh scripts/build.sh "$1" "$2"
  bin=$stage/$(collection_of "$1" "$2")/bin
  mkdir -p "$bin/$2"
  cp "bin/$2/$1" "$bin/$2/"
  # Collections lend each other binaries only if this checksum of their sources is the same.
  cp "bin/$2/$1.sources" "$bin/sources"
}
for platform in $PLATFORMS; do
  add certwright "$platform"
  case $platform in linux-*) add certwright-node "$platform" ;; esac
done
for platform in $POD_SECURITY_PLATFORMS; do add certwright-pod-security "$platform"; done

dependencies=
for folder in "$stage"/kube_*; do
  [ -d "$folder" ] || continue
  name=${folder##*/}
  about="Binaries of certwright.kube for $(echo "${name#kube_}" | tr _ -)."
  mkdir "$folder/meta"
  grep '^requires_ansible:' meta/runtime.yml >"$folder/meta/runtime.yml"
  cp CHANGELOG.md LICENSE "$folder"
  printf '# certwright.%s\n\n%s Install certwright.kube, which depends on this collection.\n' "$name" "$about" >"$folder/README.md"
  sed "/^  - bin$/d; s/^name: .*/name: $name/; s/^description: .*/description: $about/" galaxy.yml >"$folder/galaxy.yml"
  dependencies="${dependencies:+$dependencies, }certwright.$name: '==$version'"
done
sed "/^  - bin$/d; s/^dependencies: {}/dependencies: {$dependencies}/" galaxy.yml >"$stage/kube/galaxy.yml"

for folder in "$stage"/kube*; do
  ansible-galaxy collection build --output-path "$stage/built" "$folder" </dev/null >/dev/null
done
if [ -n "$galaxy" ]; then
  if find "$stage/built" -type f -size "+${galaxy_limit}c" | grep . >&2; then
    echo "Galaxy takes no tarball over $galaxy_limit bytes; make the binaries smaller" >&2
    exit 1
  fi
  DIST_DIR=$DIST_DIR/galaxy
  rm -f "$DIST_DIR"/certwright-kube*.tar.gz
fi
mkdir -p "$DIST_DIR"
for tarball in "$stage"/built/*; do
  mv -f "$tarball" "$DIST_DIR"
  echo "$DIST_DIR/${tarball##*/}"
done
