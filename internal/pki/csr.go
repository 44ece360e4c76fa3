package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// NewCSR makes a certificate request in PEM. The organizational unit may be empty.
func NewCSR(key crypto.Signer, commonName, unit string, names ...string) ([]byte, error) {
	subject := pkix.Name{CommonName: CommonName(commonName)}
	if unit != "" {
		subject.OrganizationalUnit = []string{unit}
	}
	request := &x509.CertificateRequest{Subject: subject}
	request.DNSNames, request.IPAddresses = splitNames(names)
	der, err := x509.CreateCertificateRequest(rand.Reader, request, key)
	if err != nil {
		return nil, fmt.Errorf("cannot make a certificate request: %w", err)
	}
	return encodeBlock("CERTIFICATE REQUEST", der), nil
}

// ParseCSR reads the one certificate request of a file and checks its signature.
func ParseCSR(data []byte) (*x509.CertificateRequest, error) {
	found, err := parseAll(data, errors.New("it holds no certificate request"), func(block *pem.Block) ([][]byte, error) {
		if block.Type != typeDER && !strings.HasSuffix(block.Type, "CERTIFICATE REQUEST") {
			return nil, nil
		}
		return [][]byte{block.Bytes}, nil
	})
	if err != nil {
		return nil, err
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("it holds %d certificate requests instead of one", len(found))
	}
	csr, err := x509.ParseCertificateRequest(found[0])
	if err != nil {
		return nil, errors.New("its certificate request is damaged")
	}
	if err := csr.CheckSignature(); err != nil {
		return nil, fmt.Errorf("its certificate request has a bad signature: %w", err)
	}
	return csr, nil
}
