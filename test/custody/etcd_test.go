package custody_test

import (
	"maps"
	"slices"
	"strings"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/load"
)

// etcdMoves takes a real cluster, under writes, from a key in a file to one in Vault.
func etcdMoves(s scene) {
	hosts, app := s.Hosts("etcd", 3), s.Host("app")
	groups := lab.Groups{"etcd": hosts, "etcd_clients": {app}}
	s.Certwright("apply", "-i", s.Inventory(groups, nil)).OK()
	etcd := s.Etcd(lab.Nodes("etcd", hosts...)...)
	for i, m := range etcd.Members {
		hosts[i].Vars["pki_restart_command"] = m.RestartCommand()
	}
	vars := lab.Vars{"pki_accept_dependents": "client/app", "pki_ca_signer": "vault://transit/prod"}
	withoutLogin := s.Inventory(groups, vars)
	maps.Copy(vars, s.vault.Login(s.vault.Policy("prod")))
	inventory := s.Inventory(groups, vars)

	check := load.Writes(etcd, app.Node("etcd").Etcd().Client)
	moved := s.Certwright("rotate-ca", "-i", inventory).OK("is complete")
	result := check()
	if result.Err != nil || result.Done == 0 {
		s.Fatalf("after %d writes: %v", result.Done, result.Err)
	}
	s.Logf("%d writes; the longest pause was %s", result.Done, result.Pause)

	inVault := s.vault.Read("transit/keys/prod")["keys"].(map[string]any)["1"].(map[string]any)["public_key"].(string)
	for _, h := range hosts {
		s.Verify(h.File("ca.crt"), h.File("peer.crt"))
		s.Lab.Run(s.Tool("openssl"), "x509", "-noout", "-pubkey", "-in", h.File("ca.crt")).OK(strings.TrimSpace(inVault))
	}
	keys := holding(s.Lab, s.CADir, "PRIVATE KEY")
	if len(keys) == 0 || slices.ContainsFunc(keys, func(name string) bool { return !strings.HasPrefix(name, "retired/") }) {
		s.Fatalf("these files hold a key: %q", keys)
	}
	if s.shell(moved.Output, "shred -u"); len(holding(s.Lab, s.CADir, "PRIVATE KEY")) > 0 {
		s.Errorf("the command has left %q", holding(s.Lab, s.CADir, "PRIVATE KEY"))
	}
	s.Certwright("audit", "-i", withoutLogin).OK()
	s.Certwright("plan", "-i", withoutLogin, "--exit-code").OK()

	play := s.Playbook(inventory, "certwright.kube.renew", "-vvvv", "--limit", app.Name, "-e", "pki_force=true").Changed(app)
	if secret := vars["pki_vault_secret_id"].(string); strings.Contains(play.Output+moved.Output, secret) || strings.Contains(play.Output, "hvs.") {
		s.Error("the login was printed")
	}
	s.Etcdctl(etcd, app.Node("etcd").Etcd().Client, "put", "signed", "by Vault").OK()
}
