package pki

import (
	"bytes"
	"encoding/asn1"
)

var oidSignedData = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 2}

var signedDataDER, _ = asn1.Marshal(oidSignedData)

// unwrapPKCS7 returns the certificates of an RFC 2315 bundle, which is how Windows' CAs
// hand out a chain. Anything else is returned as it is.
func unwrapPKCS7(der []byte) (certs []byte, wrapped bool) {
	// Every certificate that is read comes by here, and a parser's error is slow to make.
	if !bytes.Contains(der, signedDataDER) {
		return der, false
	}
	var info struct {
		Type   asn1.ObjectIdentifier
		Signed struct {
			Version          int
			Digests, Content asn1.RawValue
			Certs            asn1.RawValue `asn1:"optional,tag:0"`
		} `asn1:"explicit,tag:0"`
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil || !info.Type.Equal(oidSignedData) {
		return der, false
	}
	return info.Signed.Certs.Bytes, true
}
