package audit

import (
	"crypto/x509"
	"path"
	"strings"

	"github.com/certwright/certwright/internal/core/plan"
)

// selfSignedKubelet recognizes the serving certificate that a kubelet makes for itself, under
// a throw-away CA, and never renews. The API server does not verify it.
func selfSignedKubelet(file string, certs plan.Certs) bool {
	return path.Base(file) == "kubelet.crt" && len(certs) > 0 && selfSignedServing(certs[0])
}

// selfSignedServing recognizes it by its names, which are "<node>@<time>" and "<node>-ca@<time>".
func selfSignedServing(cert *x509.Certificate) bool {
	node, _, stamped := strings.Cut(cert.Subject.CommonName, "@")
	return stamped && strings.HasPrefix(cert.Issuer.CommonName, node+"-ca@")
}

// dropKubeletPair is the command after which a kubelet makes that pair anew.
func dropKubeletPair(file string) string {
	return Command("rm", "-f", operand(file), operand(strings.TrimSuffix(file, ".crt")+".key")) + " && systemctl restart kubelet"
}
