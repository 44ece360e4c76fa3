package audit

import (
	"path"
	"strings"

	"github.com/certwright/certwright/internal/plan"
)

// selfSignedKubelet recognizes the serving certificate that a kubelet makes for itself, under
// a throw-away CA, and never renews. The API server does not verify it.
func selfSignedKubelet(file string, certs plan.Certs) bool {
	return path.Base(file) == "kubelet.crt" && len(certs) > 0 && strings.Contains(certs[0].Issuer.CommonName, "-ca@") &&
		strings.Contains(certs[0].Subject.CommonName, "@")
}

// dropKubeletPair is the command after which a kubelet makes that pair anew.
func dropKubeletPair(file string) string {
	return Command("rm", "-f", operand(file), operand(strings.TrimSuffix(file, ".crt")+".key")) + " && systemctl restart kubelet"
}
