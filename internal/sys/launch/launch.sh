#!/bin/sh
# Runs certwright on a host from a cache, or puts it there. The action plugin and the
# direct transport both send this file as a command line:
#
#   launch.sh CACHE BUILD INPUT run MODULE            INPUT holds the module's arguments
#   launch.sh CACHE BUILD INPUT install ENCODING SIZE INPUT holds the binary
#
# CACHE is a folder, or empty for the default. BUILD is certwright-ID or certwright-node-ID.
# INPUT is - for standard input, or a file, which is removed at once. The answer is one of
# these lines:
#
#   certwright-launch: result JSON
#   certwright-launch: missing PLATFORM ENCODING...   those that the host can unpack, the best first
#   certwright-launch: installed
#   certwright-launch: error TEXT
#
# Comment lines are dropped and the rest is joined with spaces, because some login
# shells cannot quote a newline. So every statement ends in a semicolon.

say() { echo "certwright-launch: $*"; };
fail() { say "error $*"; exit 1; };
refuse() { fail "the binary cache $dir $*; fix that, or set pki_cache_dir to a private folder"; };
missing() {
  encodings=plain;
  for tool in gzip zstd; do
    if command -v $tool >/dev/null; then encodings="$tool $encodings"; fi;
  done;
  say missing "$platform" "$encodings";
  exit 0;
};

if [ "$3" = - ]; then :; else exec <"$3"; rm -f "$3" 2>/dev/null; fi;

machine=$(uname -sm);
case $machine in
  "Linux x86_64") platform=linux-amd64;;
  "Linux aarch64" | "Linux arm64") platform=linux-arm64;;
  "Darwin x86_64") platform=darwin-amd64;;
  "Darwin arm64") platform=darwin-arm64;;
  *) fail "certwright runs on Linux on amd64 or arm64, and this host is $machine";;
esac;

dir=${1%/};
case $dir in
  "") if [ "$(id -u)" = 0 ]; then dir=/var/lib/certwright/bin; else dir=$HOME/.cache/certwright/bin; fi;;
  [~]/*) dir=$HOME/${dir#??};;
  /*) ;;
  *) refuse "is not an absolute path";;
esac;

if [ -L "$dir" ]; then refuse "is a symbolic link"; fi;
[ -d "$dir" ] || (umask 077 && mkdir -p "$dir") 2>/dev/null || refuse "cannot be created";

# From here on all is relative to the folder that was checked, so that someone who can
# rename one of its parents gains nothing. The binary returns to CERTWRIGHT_CWD.
export CERTWRIGHT_CWD="$PWD";
cd "$dir" 2>/dev/null || refuse "cannot be entered";
# The whole certwright does a node's work too, so the CA host needs no second upload.
binary=certwright-${2##*-}-$platform;
if [ "$4" = run ] && [ -s "$binary" ] && [ -x "$binary" ]; then :; else binary=$2-$platform; fi;
if [ -L "$binary" ]; then refuse "holds a symbolic link, $binary"; fi;
for entry in . "$binary"; do
  # Every shell that serves as /bin/sh on Linux has test -O.
  # shellcheck disable=SC3067
  if [ -e "$entry" ]; then [ -O "$entry" ] || refuse "or its binary belongs to another user"; fi;
done;
[ -z "$(find . "$binary" -prune "(" -perm -020 -o -perm -002 ")" 2>/dev/null)" ] ||
  refuse "or its binary can be written by other users";

if [ "$4" = run ]; then
  if [ -s "$binary" ] && [ -x "$binary" ]; then :; else missing; fi;
  CERTWRIGHT_FRAME=1 "./$binary" module "$5" -;
  status=$?;
  # A copy that cannot even print its version was damaged, as by a crash after the upload.
  [ $status -le 1 ] || "./$binary" version >/dev/null 2>&1 || { rm -f "$binary"; missing; };
  exit $status;
fi;

# Hosts may share this folder, so each upload has its own name until it is whole.
upload=$(mktemp upload.XXXXXXXX) || refuse "cannot be written";
discard() { rm -f "$upload"; };
trap discard EXIT;
trap "exit 1" HUP INT TERM PIPE;
case $5 in gzip | zstd) "$5" -dc;; *) cat;; esac >"$upload" || : >"$upload";
[ "$(($(wc -c <"$upload")))" = "$6" ] ||
  fail "the upload to $dir is incomplete; if that disk is full, free some space or set pki_cache_dir";
chmod 700 "$upload";
"./$upload" version >/dev/null 2>&1 || refuse "does not let programs run (is it mounted noexec?)";
mv -f "$upload" "$binary" || refuse "cannot be written";

# Two older versions stay, for controllers that have not been upgraded yet.
# shellcheck disable=SC2012
ls -t certwright-*????????????????-"$platform" | tail -n +4 | while read -r old; do
  [ "$old" = "$binary" ] || rm -f "$old";
done;
find upload.???????? -prune -mmin +60 -exec rm -f {} + 2>/dev/null;
say installed;
