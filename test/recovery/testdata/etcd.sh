#!/bin/sh
# An etcd PKI as people make one by hand: an encrypted CA key that stays in the folder
# "offline", common names of their own, no usages, and no client certificate.
# Arguments: NAME ADDRESS ROOT, for each member.
set -eu
mkdir offline
openssl ecparam -name secp384r1 -genkey | openssl ec -aes256 -passout pass:hunter2 -out offline/ca.key
openssl req -x509 -key offline/ca.key -passin pass:hunter2 -days 3650 -subj '/O=Example/CN=Our etcd' -out offline/ca.crt
while [ $# -gt 0 ]; do
  mkdir -p "$3"
  cp offline/ca.crt "$3"
  for profile in server peer; do
    openssl ecparam -name prime256v1 -genkey -out "$3/$profile.key"
    openssl req -config /dev/null -x509 -key "$3/$profile.key" -CA offline/ca.crt -CAkey offline/ca.key -passin pass:hunter2 \
      -days 730 -subj "/O=Example/CN=etcd $profile" -addext "subjectAltName = IP:$2, DNS:etcd.example.com" -out "$3/$profile.crt"
  done
  shift 3
done
