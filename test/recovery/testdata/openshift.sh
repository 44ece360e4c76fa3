#!/bin/sh
# An etcd PKI as OpenShift 3 has it: "openssl ca" on the first member, a text dump before
# each certificate, the CA's serial number in every leaf, and no loopback names.
# Arguments: NAME ADDRESS ROOT, for each member.
set -eu
D=$3/ca
mkdir -p "$D/certs"
: >"$D/index.txt"
printf 01 >"$D/serial"
cat >"$D/openssl.cnf" <<CNF
[req]
distinguished_name = any
[any]
commonName = optional
[ca]
default_ca = etcd
[etcd]
database = $D/index.txt
serial = $D/serial
new_certs_dir = $D/certs
certificate = $D/ca.crt
private_key = $D/ca.key
default_md = sha256
default_days = 365
policy = any
unique_subject = no
copy_extensions = copy
[self]
basicConstraints = critical, CA:TRUE, pathlen:0
keyUsage = critical, digitalSignature, keyEncipherment, keyCertSign
subjectKeyIdentifier = hash
[server]
basicConstraints = critical, CA:FALSE
keyUsage = digitalSignature, keyEncipherment
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid, issuer:always
[peer]
basicConstraints = critical, CA:FALSE
keyUsage = digitalSignature, keyEncipherment
extendedKeyUsage = clientAuth, serverAuth
authorityKeyIdentifier = keyid, issuer:always
CNF
openssl req -config "$D/openssl.cnf" -x509 -extensions self -newkey rsa:2048 -nodes -days 365 \
  -subj /CN=etcd-signer@1500000000 -keyout "$D/ca.key" -out "$D/ca.crt"

while [ $# -gt 0 ]; do
  mkdir -p "$3"
  cp "$D/ca.crt" "$3/ca.crt"
  for profile in server peer; do
    openssl req -config "$D/openssl.cnf" -new -newkey rsa:2048 -nodes -subj "/CN=$1.internal.example" \
      -addext "subjectAltName = IP:$2" -keyout "$3/$profile.key" -out "$3/$profile.csr"
    openssl ca -config "$D/openssl.cnf" -batch -extensions $profile -in "$3/$profile.csr" -out "$3/$profile.crt"
  done
  chmod 600 "$3"/*.crt
  shift 3
done
