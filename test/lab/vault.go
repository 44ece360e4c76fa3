package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
)

// A Vault is a real server with TLS, AppRole and a transit engine. It keeps its data in memory.
type Vault struct {
	*Process
	// URL is on a loopback address of the lab's, and CA is the file that verifies it.
	URL, CA string
	// Root is its root token.
	Root string

	lab       *Lab
	unsealKey string
	// admin uses a Unix socket, which also reaches a server on the nodes' network.
	admin *http.Client
}

// Vault starts one, unsealed.
func (l *Lab) Vault() *Vault {
	l.t.Helper()
	address := l.Address()
	dir, socket := "vault-"+address, l.Path("vault-"+address+".sock")
	key, err := pki.GenerateKey(pki.ECDSAP256)
	l.check(err)
	ca, err := pki.NewCA("vault-ca", key, pki.Year, nil, time.Now())
	l.check(err)
	key, err = pki.GenerateKey(pki.ECDSAP256)
	l.check(err)
	cert, err := ca.Issue(pki.Profile{CommonName: "vault", Names: []string{address}, Usage: pki.ServerAuth, ValidFor: pki.Day}, key.Public(), time.Now())
	l.check(err)
	keyFile, err := pki.EncodeKey(key)
	l.check(err)
	v := &Vault{URL: "https://" + address + ":8200", CA: l.WriteFile(dir+"/ca.crt", string(pki.EncodeCerts(ca.Cert))), lab: l}
	v.admin = &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}}
	config := l.WriteFile(dir+"/config.hcl", fmt.Sprintf(`
disable_mlock = true
disable_clustering = true
api_addr = %q
storage "inmem" {}
listener "unix" { address = %q }
listener "tcp" {
  address = "%s:8200"
  tls_cert_file = %q
  tls_key_file = %q
}`, v.URL, socket, address, l.WriteFile(dir+"/tls.crt", string(pki.EncodeCerts(cert))), l.WriteFile(dir+"/tls.key", string(keyFile))))
	v.Process = l.Server("vault", func() error { _, err := v.Try(http.MethodGet, "sys/init", nil); return err }, l.Tool("vault"), "server", "-config", config)
	made := v.Write("sys/init", Vars{"secret_shares": 1, "secret_threshold": 1})
	v.Root, v.unsealKey = made["root_token"].(string), made["keys"].([]any)[0].(string)
	v.Unseal()
	v.Write("sys/mounts/transit", Vars{"type": "transit"})
	v.Write("sys/auth/approle", Vars{"type": "approle"})
	return v
}

// Unseal opens it, at first or after a write to sys/seal.
func (v *Vault) Unseal() {
	v.lab.t.Helper()
	v.Write("sys/unseal", Vars{"key": v.unsealKey})
	v.lab.Eventually("Vault to be active", func() error { _, err := v.Try(http.MethodGet, "sys/mounts", nil); return err })
}

// Try makes a call as root. It returns the answer's data or, where that has none, all of it.
func (v *Vault) Try(method, path string, body Vars) (answer map[string]any, err error) {
	text, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(method, "http://localhost/v1/"+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Vault-Token", v.Root)
	response, err := v.admin.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(response.Body); err != nil || len(text) == 0 && response.StatusCode/100 == 2 {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	err = json.Unmarshal(text, &answer)
	if data, ok := answer["data"].(map[string]any); ok {
		answer = data
	}
	return answer, err
}

func (v *Vault) must(method, path string, body Vars) map[string]any {
	v.lab.t.Helper()
	answer, err := v.Try(method, path, body)
	v.lab.check(err)
	return answer
}

// Read is a call that must succeed.
func (v *Vault) Read(path string) map[string]any { return v.must(http.MethodGet, path, nil) }

// Write is a call that must succeed.
func (v *Vault) Write(path string, body Vars) map[string]any {
	return v.must(http.MethodPost, path, body)
}

// Delete is a call that must succeed.
func (v *Vault) Delete(path string) { v.must(http.MethodDelete, path, nil) }

// policies returns those that the manual prints: for a transit key, and for the PKI engine.
func (v *Vault) policies() [][]string {
	return regexp.MustCompile("(?s)```hcl\n(.*?)```").FindAllStringSubmatch(v.lab.ReadFile(v.lab.Checkout("docs/tasks/key-custody.md")), -1)
}

// Policy returns the manual's policy, for transit keys of these names.
func (v *Vault) Policy(keys ...string) (policy string) {
	for _, key := range keys {
		policy += strings.ReplaceAll(v.policies()[0][1], "prod", key)
	}
	return policy
}

// EnginePolicy returns the manual's policy for a parent in the PKI engine.
func (v *Vault) EnginePolicy() string { return v.policies()[1][1] }

// Login returns the variables for a new AppRole that has this policy and no other.
func (v *Vault) Login(policy string) Vars {
	v.lab.t.Helper()
	name := fmt.Sprint("role", time.Now().UnixNano())
	role := "auth/approle/role/" + name
	v.Write("sys/policies/acl/"+name, Vars{"policy": policy})
	v.Write(role, Vars{"token_policies": name, "token_no_default_policy": true, "token_ttl": "10m"})
	return Vars{
		"pki_vault_addr": v.URL, "pki_vault_ca_cert": v.CA,
		"pki_vault_role_id": v.Read(role + "/role-id")["role_id"], "pki_vault_secret_id": v.Write(role+"/secret-id", Vars{})["secret_id"],
	}
}
