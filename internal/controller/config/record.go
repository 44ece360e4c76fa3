package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/sealing"
	"github.com/certwright/certwright/internal/sys/proc"
)

// readOrigin says who runs this and why, for the ledger.
func readOrigin(v *Vars) cadir.Origin {
	caller := proc.Caller()
	caller.Job, caller.Launcher = v.String("awx_job_id", "tower_job_id"), v.String("awx_user_name", "tower_user_name")
	var secrets []string
	for _, name := range SecretVariables {
		apart := *v // One that cannot be read fails only the runs that need it.
		secrets = append(secrets, apart.Secret(name))
	}
	reason := ReadText(v, func(text string) (string, error) { return cadir.CheckReason(text, secrets...) }, "pki_reason")
	return cadir.Origin{Actor: caller.Actor(), Reason: reason, Run: proc.NewRun()}
}

// SecretVariables hold passphrases, passwords and logins. The last is k3s-ansible's.
var SecretVariables = []string{
	"pki_ca_passphrase", "pki_ca_old_passphrase", "pki_parent_passphrase", "pki_backup_passphrase",
	"pki_vault_token", "pki_vault_role_id", "pki_vault_secret_id", "pki_token", "pki_agent_token", "token",
}

// Backups says where the controller keeps backups, and how they are encrypted. Any part may be unset.
type Backups struct {
	Dir, Passphrase string
	Recipients      []string
}

// Backups reads that.
func (c *Cluster) Backups() (Backups, error) {
	v := c.Vars()
	// A passphrase that comes from a file or a YAML block must be the one that --passphrase-file reads.
	b := Backups{Dir: ReadText(v, caPath, "pki_backup_dir"), Passphrase: strings.TrimRight(v.Secret("pki_backup_passphrase"), "\r\n")}
	if strings.ContainsAny(b.Passphrase, "\r\n\x00") {
		v.Fail("pki_backup_passphrase", errors.New("it must be one line, or certwright restore could not take it"))
	}
	b.Recipients = Read(v, parseRecipients, "pki_backup_recipients")
	if b.Passphrase != "" && len(b.Recipients) > 0 {
		v.Fail("pki_backup_recipients", errors.New("a backup cannot have both these and pki_backup_passphrase; set one of the two"))
	}
	return b, v.Err
}

func parseRecipients(raw any) ([]string, error) {
	keys, err := parseHosts(raw)
	if err != nil {
		return nil, errors.New("give a list of age public keys")
	}
	if len(keys) > 0 {
		_, err = sealing.Recipients("", keys)
	}
	return keys, err
}

// A Revocation is what the playbook revoke is to revoke. Files are on the controller.
type Revocation struct{ Hosts, Users, Serials, Files []string }

// Revocation reads that.
func (c *Cluster) Revocation() (Revocation, error) {
	v := c.Vars()
	r := Revocation{
		Hosts: Read(v, parseHosts, "pki_revoke_hosts"), Users: Read(v, ParseGroups, "pki_revoke_users"),
		Serials: Read(v, parseSerials, "pki_revoke_serials"), Files: Read(v, ParseGroups, "pki_revoke_certs"),
	}
	if v.Err == nil && len(r.Hosts)+len(r.Users)+len(r.Serials)+len(r.Files) == 0 {
		return r, errors.New("say what to revoke with pki_revoke_hosts, pki_revoke_users, pki_revoke_serials or pki_revoke_certs, as in: -e pki_revoke_hosts=w1")
	}
	return r, v.Err
}

// parseSerials takes only text, since YAML reads 0x1f and 017 as numbers that name other certificates.
func parseSerials(raw any) ([]string, error) {
	if slices.ContainsFunc(asList(raw), func(serial any) bool { _, isText := serial.(string); return !isText }) {
		return nil, errors.New("a serial was read as a number; put it in quotes")
	}
	return ParseGroups(raw)
}

// WantsBackups reports whether any host has pki_backup_dir, without the cost of reading the whole cluster.
func WantsBackups(inv *inventory.Inventory) bool {
	for _, h := range inv.Hosts {
		if dir, err := h.Lookup("pki_backup_dir"); err != nil || !empty(dir) {
			return true
		}
	}
	return false
}
