package lab

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// This file is how a Rancher signs and checks certificates.

const day = 24 * time.Hour

func parseCerts(file []byte) (certs []*x509.Certificate) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

// sign returns a certificate like another, followed by its CA's whole file, and its key. It lasts 365 days, of which left remain.
func (n *RancherNode) sign(ca string, like *x509.Certificate, left time.Duration) (pair [2][]byte, err error) {
	file := n.read("server/tls/" + ca + ".crt")
	signer, err := tls.X509KeyPair(file, n.read("server/tls/"+ca+".key"))
	if err != nil {
		return pair, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pair, err
	}
	end := time.Now().Add(left)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: like.Subject, DNSNames: like.DNSNames, IPAddresses: like.IPAddresses, ExtKeyUsage: like.ExtKeyUsage,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment, NotBefore: end.Add(-365*day - time.Hour), NotAfter: end,
	}, signer.Leaf, key.Public(), signer.PrivateKey)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	pair[0] = append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), file...)
	pair[1] = pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	return pair, errors.Join(err, keyErr)
}

// verify is what TLS does with a chain and a file of CAs.
func verify(chain, cas []byte) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	options.Roots.AppendCertsFromPEM(cas)
	options.Intermediates.AppendCertsFromPEM(chain)
	_, err := parseCerts(chain)[0].Verify(options)
	return err
}

// chain verifies a CA with k3s's own idea of a root, which it looks for among the anchors only.
func chain(ca *x509.Certificate, anchors, others []*x509.Certificate) ([]*x509.Certificate, error) {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for i, c := range slices.Concat(anchors, others) {
		if i < len(anchors) && (len(c.AuthorityKeyId) == 0 || bytes.Equal(c.AuthorityKeyId, c.SubjectKeyId)) {
			options.Roots.AddCert(c)
		} else if len(c.AuthorityKeyId) > 0 {
			options.Intermediates.AddCert(c)
		}
	}
	chains, err := ca.Verify(options)
	if err != nil {
		return nil, err
	}
	return chains[0], nil
}

// hashCA is that of pkg/clientaccess/token.go: of the root if the file has one above its first certificate, and else of the file.
func hashCA(file []byte) string {
	if certs := parseCerts(file); len(certs) > 1 {
		if found, err := chain(certs[0], certs[1:], nil); err == nil {
			file = found[len(found)-1].Raw
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(file))
}

func checkHash(token string, ca []byte) error {
	if strings.HasPrefix(token, "K10") && !strings.HasPrefix(token, "K10"+hashCA(ca)+"::") {
		return errors.New("token CA hash does not match the Cluster CA certificate hash")
	}
	return nil
}

// replaceCAs is caCertReplace in pkg/server/handlers/cert.go. It changes only the datastore. For
// what is not staged, that gets this server's present file.
func (n *RancherNode) replaceCAs(dir string, force bool) error {
	next, staged := maps.Clone(n.cluster.datastore), map[string][]byte{}
	for rel := range next {
		data, _ := os.ReadFile(filepath.Join(dir, rel))
		if len(data) > 0 && strings.HasPrefix(rel, "tls/") {
			next[rel], staged[rel] = storedFile{data, time.Now()}, data
		} else if info, err := os.Stat(n.File("server/" + rel)); err == nil {
			next[rel] = storedFile{n.read("server/" + rel), info.ModTime()}
		}
	}
	var refusal error
	for _, ca := range rancherCAs {
		file := "tls/" + ca + ".crt"
		if certs := parseCerts(staged[file]); len(certs) == 1 {
			refusal = errors.Join(refusal, fmt.Errorf("%s has only a single certificate", file))
		} else if len(certs) > 1 {
			_, err := chain(certs[0], parseCerts(n.read("server/"+file)), certs[1:])
			refusal = errors.Join(refusal, err)
		}
		_, err := tls.X509KeyPair(next[file].data, next["tls/"+ca+".key"].data)
		refusal = errors.Join(refusal, err)
	}
	if signing, _ := pem.Decode(n.read("server/tls/service.key")); !bytes.Contains(next["tls/service.key"].data, pem.EncodeToMemory(signing)) {
		refusal = errors.Join(refusal, errors.New("the new service.key lacks the key that signs"))
	}
	if refusal != nil && !force {
		return refusal
	}
	if n.cluster.datastore = next; n.cluster.Triggers {
		return n.write("server/tls/dynamic-cert-regenerate", nil)
	}
	return nil
}
