package judge

import (
	"crypto/x509"
	"path"
	"strings"

	"github.com/certwright/certwright/internal/core/plan"
)

// SelfSignedKubelet recognizes the serving certificate that a kubelet makes for itself, under
// a throw-away CA, and never renews. The API server does not verify it.
func SelfSignedKubelet(file string, certs plan.Certs) bool {
	return path.Base(file) == "kubelet.crt" && len(certs) > 0 && SelfSignedServing(certs[0])
}

// SelfSignedServing recognizes it by its names, which are "<node>@<time>" and "<node>-ca@<time>".
func SelfSignedServing(cert *x509.Certificate) bool {
	node, _, stamped := strings.Cut(cert.Subject.CommonName, "@")
	return stamped && strings.HasPrefix(cert.Issuer.CommonName, node+"-ca@")
}

// DropKubeletPair is the command after which a kubelet makes that pair anew.
func DropKubeletPair(file string) string {
	return Command("rm", "-f", Operand(file), Operand(strings.TrimSuffix(file, ".crt")+".key")) + " && systemctl restart kubelet"
}
