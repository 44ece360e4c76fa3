#!/bin/sh
# The folder of a k3s or RKE2 server that has started: CAs with serial number 0, leaves that
# carry their CA, two service-account keys and a password of the agents' own.
# Arguments: NAME ADDRESS ROOT, for each server. LAYOUT is k3s, k3s-legacy or rke2.
set -eu
program=${LAYOUT%-legacy} first=$3 port=6444
[ "$program" = k3s ] || port=6443
key() { openssl ecparam -name prime256v1 -genkey -noout -out "tls/$1.key"; }

# leaf FILE CA SUBJECT USAGE [NAMES]
leaf() {
  key "$1"
  openssl req -config /dev/null -x509 -key "tls/$1.key" -CA "tls/$2.crt" -CAkey "tls/$2.key" -days 365 -subj "$3" \
    -addext 'keyUsage = critical, digitalSignature, keyEncipherment' -addext "extendedKeyUsage = $4" \
    ${5:+-addext "subjectAltName = $5"} | cat - "tls/$2.crt" >"tls/$1.crt"
}

# user KUBECONFIG FILE SUBJECT
user() {
  leaf "client-$2" client-ca "$3" clientAuth
  cat >"cred/$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: Default
preferences: {}
clusters: [{name: local, cluster: {server: "https://127.0.0.1:$port", certificate-authority: $PWD/tls/server-ca.crt}}]
contexts: [{name: Default, context: {cluster: local, namespace: default, user: user}}]
users: [{name: user, user: {client-certificate: $PWD/tls/client-$2.crt, client-key: $PWD/tls/client-$2.key}}]
YAML
}

mkdir -p "$first/tls/etcd" "$first/cred" "$first/db"
cd "$first"
for ca in client-ca server-ca request-header-ca etcd/server-ca etcd/peer-ca; do
  key $ca
  openssl req -x509 -key tls/$ca.key -set_serial 0 -days 3650 -subj "/CN=$program-${ca#*/}@1700000000" \
    -addext 'keyUsage = critical, digitalSignature, keyEncipherment, keyCertSign' -out tls/$ca.crt
done
openssl genrsa -traditional 2048 >tls/service.key
[ "$LAYOUT" = k3s-legacy ] || openssl genrsa -traditional 2048 >>tls/service.key
printf 'for-agents,node,node,%s:agent\nfor-servers,server,server,%s:server\n' "$program" "$program" >cred/passwd
openssl rand -hex 48 >cred/ipsec.psk
if [ "$program" = rke2 ]; then
  printf '{"kind":"EncryptionConfiguration","apiVersion":"apiserver.config.k8s.io/v1","resources":[{"resources":["secrets"],"providers":[{"aescbc":{"keys":[{"name":"aescbckey","secret":"%s"}]}},{"identity":{}}]}]}' \
    "$(openssl rand -base64 32)" >cred/encryption-config.json
  printf 'start-%s' "$(openssl sha256 -r cred/encryption-config.json | cut -c1-64)" >cred/encryption-state.json
fi
echo "K10$(openssl sha256 -r tls/server-ca.crt | cut -c1-64)::server:for-servers" >token
ln -s token node-token

while [ $# -gt 0 ]; do
  [ "$3" = "$first" ] || { mkdir -p "$3" && cp -a "$first/." "$3"; }
  cd "$3"
  node="DNS:localhost,IP:127.0.0.1,IP:::1,DNS:node-$1,IP:$2,IP:10.43.0.1,DNS:lb.example.com"
  user admin admin /O=system:masters/CN=system:admin
  user controller controller /CN=system:kube-controller-manager
  user scheduler scheduler /CN=system:kube-scheduler
  if [ "$LAYOUT" = k3s-legacy ]; then
    user api-server kube-apiserver /CN=kube-apiserver
    user cloud-controller cloud-controller /CN=k3s-cloud-controller-manager
    leaf client-kube-proxy client-ca /CN=system:kube-proxy clientAuth
    leaf client-k3s-controller client-ca /CN=system:k3s-controller clientAuth
  else
    user api-server kube-apiserver /O=system:masters/CN=system:apiserver
    user cloud-controller "$program-cloud-controller" "/CN=$program-cloud-controller-manager"
    user supervisor supervisor "/O=system:masters/CN=system:$program-supervisor"
    key client-kube-proxy
    key "client-$program-controller"
  fi
  key client-kubelet
  key serving-kubelet
  leaf serving-kube-apiserver server-ca /CN=kube-apiserver serverAuth "DNS:kubernetes,DNS:kubernetes.default,DNS:kubernetes.default.svc.cluster.local,$node"
  leaf client-auth-proxy request-header-ca /CN=system:auth-proxy clientAuth
  leaf etcd/client etcd/server-ca /CN=etcd-client clientAuth
  leaf etcd/server-client etcd/server-ca /CN=etcd-server serverAuth,clientAuth "$node"
  leaf etcd/peer-server-client etcd/peer-ca /CN=etcd-peer serverAuth,clientAuth "$node"
  find . -type f ! -name '*.crt' -exec chmod 600 {} +
  shift 3
done
