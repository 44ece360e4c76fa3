#!/bin/sh
# Builds the binaries into bin/<platform>/, unless they match the sources already.
#
#   build.sh                   all for this machine, with bin/certwright and bin/modules/*
#   build.sh NAME [PLATFORM]   one binary, as in: build.sh certwright linux-arm64
#
# The action plugin calls this before each use of a checkout, so finding that there is
# nothing to do must be quick and must not need Go.
set -eu
cd "$(dirname "$0")/.."

case $(uname -sm) in
  "Linux x86_64") native=linux-amd64 ;;
  "Linux aarch64" | "Linux arm64") native=linux-arm64 ;;
  "Darwin x86_64") native=darwin-amd64 ;;
  "Darwin arm64") native=darwin-arm64 ;;
  *) echo "certwright builds on Linux or macOS, on amd64 or arm64, not on $(uname -sm)" >&2; exit 1 ;;
esac

# Content, not dates: a copied or restored tree keeps no useful dates.
sources=$(find cmd internal modules plugins/*.go plugins/plugin_utils/*.py roles/*.go roles/*/meta go.mod go.sum scripts/build.sh -name testdata -prune -o \
  -type f ! -name '*_test.go' ! -name '.*' -exec cksum {} + | LC_ALL=C sort | cksum)

# Replaces a file in one step, since another process may be about to run it.
link() {
  # shellcheck disable=SC3013 # Every /bin/sh on Linux and macOS has -ef.
  [ "$1" -ef "$2" ] || { ln -f "$1" "$2.$$" && mv -f "$2.$$" "$2"; }
}

build() {
  out=bin/$2/$1
  if [ -x "$out" ] && [ "$(cat "$out.sources" 2>/dev/null)" = "$sources" ]; then
    return
  fi
  if ! command -v go >/dev/null; then
    echo "$PWD has no up-to-date $1 for $2, and Go is not on PATH to build it." \
      "Install Go, or install the collection from its release tarball, which has the binaries." >&2
    exit 1
  fi
  if ! mkdir -p "bin/$2" 2>/dev/null || [ ! -w "bin/$2" ]; then
    echo "$PWD has no up-to-date $1 for $2, and cannot be written. As its owner, run: sh $PWD/scripts/build.sh $1 $2" >&2
    exit 1
  fi
  trap 'rm -f "$out.$$"' EXIT
  # Go leaves a binary alone if it is current, which spares the link step.
  [ ! -f "$out" ] || cp "$out" "$out.$$"
  CGO_ENABLED=0 GOOS=${2%-*} GOARCH=${2#*-} GOWORK=off \
    go build -trimpath -buildvcs=false -ldflags='-s -w' -o "$out.$$" "./cmd/$1"
  chmod 755 "$out.$$"
  # The other names of the old binary must not go on running old code.
  for alias in "bin/$1" bin/modules/*; do
    # shellcheck disable=SC3013 # As in link.
    if [ "$alias" -ef "$out" ]; then link "$out.$$" "$alias"; fi
  done
  mv -f "$out.$$" "$out"
  echo "$sources" >"$out.sources"
}

if [ $# -gt 0 ]; then
  build "$1" "${2:-$native}"
  exit
fi

for main in cmd/*/; do
  name=$(basename "$main")
  build "$name" "$native"
  link "bin/$native/$name" "bin/$name"
done
mkdir -p bin/modules
for module in bin/modules/*; do
  [ -f "plugins/modules/${module##*/}.py" ] || rm -f "$module"
done
for stub in plugins/modules/*.py; do
  name=$(sed -n 's/^# Binary: //p' "$stub")
  [ -z "$name" ] || link "bin/$native/$name" "bin/modules/$(basename "$stub" .py)"
done
