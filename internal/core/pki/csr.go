package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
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
	return signRequest(request, key)
}

// NewCARequest makes the request for a CA's certificate, in PEM. With old it asks for a
// renewal, which must keep that certificate's subject and key identifier.
func NewCARequest(key crypto.Signer, subject pkix.Name, old *x509.Certificate) ([]byte, error) {
	subject.CommonName = CommonName(subject.CommonName)
	request := &x509.CertificateRequest{Subject: subject}
	id := keyIdentifier(key.Public())
	if old != nil {
		if request.RawSubject = old.RawSubject; len(old.SubjectKeyId) > 0 {
			id = old.SubjectKeyId
		}
	}
	identifier, err := asn1.Marshal(id)
	if err != nil {
		return nil, err
	}
	request.ExtraExtensions = []pkix.Extension{
		{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Critical: true, Value: []byte{0x30, 3, 1, 1, 0xff}}, // CA:TRUE
		{Id: asn1.ObjectIdentifier{2, 5, 29, 15}, Critical: true, Value: []byte{3, 2, 1, 0x86}},       // digitalSignature, keyCertSign, cRLSign
		{Id: asn1.ObjectIdentifier{2, 5, 29, 14}, Value: identifier},
	}
	return signRequest(request, signer(key))
}

func signRequest(request *x509.CertificateRequest, key crypto.Signer) ([]byte, error) {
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
