package shown

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
)

func TestSecretsAreHiddenHoweverTheyAreQuoted(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	for range 50 {
		der := make([]byte, 121)
		_, _ = random.Read(der)
		key := string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
		body, wrapped := base64.StdEncoding.EncodeToString(der), base64.StdEncoding.EncodeToString([]byte(key))
		for text, secret := range map[string]string{
			key: body[130:150], strings.ReplaceAll(key, "\n", " "): body[130:150], key[:120]: body[65:85], body: body[20:40], wrapped: wrapped[60:80],
			"AGE-SECRET-KEY-1QQPQZRFR7ZZ2WCV":                    "QQPQZRFR7",
			"K10" + strings.Repeat("0a", 32) + "::server:sesame": "sesame",
			"eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0.c2VzYW1l":      "c2VzYW1l",
			"hvs.CAESIsesameAbCdEfGhIjKlMnOpQr":                  "sesame",
			"https://jo:sesame@api.example":                      "sesame",
		} {
			for _, quoted := range []string{text, fmt.Sprintf("%q", text), filepath.Join("/home/jo", text)} {
				if strings.HasPrefix(text, "https") && quoted[0] == '/' {
					continue
				}
				if got := Text("open " + quoted + ": no such file"); strings.Contains(got, secret) || !strings.HasSuffix(got, " no such file") {
					t.Fatalf("got %s", got)
				}
			}
		}
	}
}

func TestOrdinaryMessagesStay(t *testing.T) {
	for _, text := range []string{
		"/tmp/TestACAHasOneLedger538986431/001/kube/pki/etcd/ca.key\n\tis missing",
		"/tmp/tmp.Xk3Vb9QzR1/cp1/etc/kubernetes/pki/apiserver.crt", "https://[fd00::1]:6443/a@b",
		"its key SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU is unknown", "sha256:" + strings.Repeat("e3b0c442", 8),
		"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl", "bücher.example", "-----BEGIN CERTIFICATE-----",
	} {
		if got := Text(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestATerminalObeysNothing(t *testing.T) {
	if got := Text("a\x1b[2J\r\u009b\u202e\nb"); got != `a\x1b[2J\r\u009b\u202e`+"\nb" {
		t.Errorf("got %q", got)
	}
}
