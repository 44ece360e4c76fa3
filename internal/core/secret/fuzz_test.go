package secret

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnEncryptionConfigurationHasLimits(t *testing.T) {
	const start = "kind: EncryptionConfiguration\n"
	laughs := start + "a0: &a0 {identity: {}}\n"
	for i := 1; i < 40; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i, i-1)
	}
	for name, text := range map[string]string{
		"large":   string(newEncryption()) + strings.Repeat("\n", maxEncryptionSize),
		"deep":    start + "resources: " + strings.Repeat("[", 100_000),
		"aliases": laughs + "resources: [{providers: [*a39]}]",
		"square":  start + "resources: [{resources: [" + strings.Repeat("secrets,", 10_000) + "], providers: [" + strings.Repeat("{identity: {}},", 10_000) + "]}]",
	} {
		if _, err := Parts(Encryption, []byte(text), nil); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func FuzzParts(f *testing.F) {
	f.Add(newEncryption())
	f.Add([]byte("kind: EncryptionConfig\nresources: [{resources: [secrets], providers: [{kms: {name: a, endpoint: b}}, {aesgcm: {keys: [{secret: hunter2}]}}]}]"))
	f.Add([]byte("\ufeffhunter2,node,node,k3s:agent\r\n\"a,b\",server,server\n"))
	f.Add([]byte("-----BEGIN PRIVATE KEY-----\nhunter2=\n-----END PRIVATE KEY-----\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range []Format{PrivateKeys, PublicKeys, Passwd, PreShared, Encryption} {
			parts, err := Parts(format, data, []byte("salt"))
			if strings.Contains(fmt.Sprint(parts, err), "hunter2") {
				t.Fatalf("%s: a secret shows in %v, %v", format, parts, err)
			}
		}
		// Merging loses no password of ours.
		wanted := []byte("s,server,server,k3s:server\nn,node,node,k3s:agent\n")
		if got, err := ReadPasswords(Merge(Passwd, wanted, data)); err != nil || got != (Passwords{"s", "n"}) {
			t.Fatalf("merged to %v, %v", got, err)
		}
	})
}

func FuzzToken(f *testing.F) {
	for _, token := range []string{"plain", ` a,"b" `, "K10abc::server:pass:word", "K10abc::server: x", "K10::", "abcdef.0123456789abcdef", "\ufeffx", "{{ x }}"} {
		f.Add(token)
	}
	f.Fuzz(func(t *testing.T, token string) {
		password, err := ParseToken(token)
		if err != nil || password == "" {
			return
		}
		// What is accepted survives the passwd file and the join token.
		passwd, err := SetPasswords(nil, Passwords{Server: password}, "k3s")
		if got, readErr := ReadPasswords(passwd); err != nil || readErr != nil || got != (Passwords{password, password}) {
			t.Fatalf("%q was read back as %q (%v, %v)", password, got, err, readErr)
		}
		joined, err := JoinToken(ServerToken, passwd, nil)
		if again, parseErr := ParseToken(string(joined)); err != nil || parseErr != nil || again != password {
			t.Fatalf("%q came back from its token as %q (%v, %v)", password, again, err, parseErr)
		}
	})
}
