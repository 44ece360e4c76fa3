package usercert

import (
	"fmt"
	"slices"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
)

func TestOnlyTheKeyIsTakenFromARequest(t *testing.T) {
	dir := t.TempDir()
	ca, key := mt.WriteCA(t, dir+"/ca", pki.Year, nil), mt.Must(pki.GenerateKey(pki.ECDSAP256))
	args := mt.Args{"ca_path": dir, "user": "jo", "groups": []string{"developers"}, "valid_for": "30d", "csr": string(mt.Must(pki.NewCSR(key, "admin", "")))}
	mt.Untouched(t, dir, func() { mt.Call(t, Module, args.Check()).OK() })

	signed := mt.Call(t, Module, args).OK()
	cert := mt.Must(pki.ParseCerts(fmt.Append(nil, signed.Values["cert"])))[0]
	if cert.Subject.CommonName != "jo" || !slices.Equal(cert.Subject.Organization, []string{"developers"}) ||
		!pki.SameKey(cert.PublicKey, key.Public()) || time.Until(cert.NotAfter) > 30*pki.Day || signed.Values["changed"] != true {
		t.Errorf("the certificate is for %s until %s, and the result is %v", cert.Subject, cert.NotAfter, signed.Values)
	}
	mt.Call(t, Module, args.With("csr", string(mt.Must(pki.NewCSR(ca.Key, "jo", ""))))).Fails("a CA's")
}
