#!/bin/sh
# An etcd PKI as kubespray has it: the same names in every leaf, no key usage, a hundred
# years, and every pair and the CA's key on every member.
# Arguments: NAME ADDRESS ROOT, for each member, which is a control-plane host too.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
hosts='' roots=''
names=DNS:localhost,DNS:etcd.kube-system.svc.cluster.local,DNS:etcd.kube-system.svc,DNS:etcd.kube-system,DNS:etcd,IP:127.0.0.1
while [ $# -gt 0 ]; do
  hosts="$hosts $1" roots="$roots $3" names="$names,DNS:$1,IP:$2,IP:$2"
  shift 3
done
printf 'basicConstraints = CA:FALSE\nextendedKeyUsage = clientAuth, serverAuth\nsubjectAltName = %s\n' "$names" >leaf.cnf

openssl req -x509 -newkey rsa:2048 -nodes -days 36500 -subj /CN=etcd-ca -keyout ca-key.pem -out ca.pem
for host in $hosts; do
  for kind in member admin node; do
    openssl req -new -newkey rsa:2048 -nodes -subj "/CN=etcd-$kind-${host%%.*}" -keyout "$kind-$host-key.pem" |
      openssl x509 -req -CA ca.pem -CAkey ca-key.pem -CAcreateserial -days 36500 -extfile leaf.cnf -out "$kind-$host.pem"
  done
done
mode=700
for root in $roots; do
  mkdir -p "$root"
  install -m $mode ./*.pem "$root"
  mode=640
done
