package inventory

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/certwright/certwright/internal/sys/disk"
)

// A Config is what ansible.cfg and Ansible's environment variables say about finding
// and reaching hosts, so that the command line logs in as a playbook would.
type Config struct {
	Inventory []string
	// VaultIDs are where vault passwords come from, each as for --vault-id.
	VaultIDs []string
	// Defaults holds the connection settings, as the variables that stand for them.
	Defaults map[string]any
}

// configSettings lists "section.key", the environment variable, and the host variable.
var configSettings = [][3]string{
	{"defaults.transport", "ANSIBLE_TRANSPORT", "ansible_connection"},
	{"defaults.remote_user", "ANSIBLE_REMOTE_USER", "ansible_user"},
	{"defaults.remote_port", "ANSIBLE_REMOTE_PORT", "ansible_port"},
	{"defaults.private_key_file", "ANSIBLE_PRIVATE_KEY_FILE", "ansible_private_key_file"},
	{"defaults.host_key_checking", "ANSIBLE_HOST_KEY_CHECKING", "ansible_host_key_checking"},
	{"defaults.timeout", "ANSIBLE_TIMEOUT", "ansible_timeout"},
	{"ssh_connection.timeout", "ANSIBLE_SSH_TIMEOUT", "ansible_timeout"},
	{"ssh_connection.retries", "ANSIBLE_SSH_RETRIES", "ansible_ssh_retries"},
	{"ssh_connection.ssh_args", "ANSIBLE_SSH_ARGS", "ansible_ssh_args"},
	{"ssh_connection.ssh_common_args", "ANSIBLE_SSH_COMMON_ARGS", "ansible_ssh_common_args"},
	{"ssh_connection.ssh_extra_args", "ANSIBLE_SSH_EXTRA_ARGS", "ansible_ssh_extra_args"},
	{"ssh_connection.ssh_executable", "ANSIBLE_SSH_EXECUTABLE", "ansible_ssh_executable"},
	{"privilege_escalation.become", "ANSIBLE_BECOME", "ansible_become"},
	{"privilege_escalation.become_method", "ANSIBLE_BECOME_METHOD", "ansible_become_method"},
	{"privilege_escalation.become_user", "ANSIBLE_BECOME_USER", "ansible_become_user"},
	{"privilege_escalation.become_exe", "ANSIBLE_BECOME_EXE", "ansible_become_exe"},
	{"privilege_escalation.become_flags", "ANSIBLE_BECOME_FLAGS", "ansible_become_flags"},
}

// ReadConfig reads the ansible.cfg that Ansible would, if there is one.
func ReadConfig() (*Config, error) {
	file := findConfig()
	values, err := readConfigFile(file)
	if err != nil {
		return nil, err
	}
	// get also returns the folder that a relative path starts from.
	get := func(key, env string) (value, dir string) {
		if value, ok := os.LookupEnv(env); ok {
			return value, "."
		}
		return values[key], filepath.Dir(file)
	}
	locate := func(path, dir string) string {
		path, _ = disk.ExpandHome(os.ExpandEnv(strings.TrimSpace(path))) // Reading it says what is wrong.
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	c := &Config{Defaults: variables{}}
	if file := locate(get("defaults.vault_password_file", "ANSIBLE_VAULT_PASSWORD_FILE")); file != "" {
		c.VaultIDs = []string{"default@" + file}
	}
	ids, _ := get("defaults.vault_identity_list", "ANSIBLE_VAULT_IDENTITY_LIST")
	c.VaultIDs = append(c.VaultIDs, strings.FieldsFunc(ids, func(r rune) bool { return r == ',' || r == ' ' })...)
	paths, dir := get("defaults.inventory", "ANSIBLE_INVENTORY")
	for _, path := range strings.FieldsFunc(paths, func(r rune) bool { return r == ',' }) {
		c.Inventory = append(c.Inventory, locate(path, dir))
	}
	for _, s := range configSettings {
		value, dir := get(s[0], s[1])
		if s[2] == "ansible_private_key_file" {
			value = locate(value, dir)
		}
		if value != "" {
			c.Defaults[s[2]] = Verbatim(value)
		}
	}
	return c, nil
}

func findConfig() string {
	own, _ := disk.ExpandHome("~/.ansible.cfg") // Without a home there is none.
	named := os.Getenv("ANSIBLE_CONFIG")
	if isFolder(named) {
		named = filepath.Join(named, "ansible.cfg")
	}
	here := "ansible.cfg"
	// Anyone could have put a ProxyCommand in a folder that all can write to.
	if info, err := os.Stat("."); err != nil || info.Mode()&0o002 != 0 {
		here = ""
	}
	for _, path := range []string{named, here, own, "/etc/ansible/ansible.cfg"} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// readConfigFile returns values by "section.key".
func readConfigFile(path string) (map[string]string, error) {
	values := map[string]string{}
	if path == "" {
		return values, nil
	}
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read Ansible's configuration: %w", err)
	}
	section, key, keyIndent := "", "", 0
	for raw := range strings.SplitSeq(text, "\n") {
		line, _, _ := strings.Cut(strings.TrimSpace(raw), " ;")
		indent := len(raw) - len(strings.TrimLeft(raw, " \t"))
		switch at := strings.IndexAny(line, "=:"); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case key != "" && indent > keyIndent:
			values[key] = strings.TrimSpace(values[key] + " " + line)
		case line[0] == '[':
			section, _, _ = strings.Cut(line[1:], "]")
			key = ""
		case at > 0:
			key, keyIndent = section+"."+strings.ToLower(strings.TrimSpace(line[:at])), indent
			values[key] = strings.TrimSpace(line[at+1:])
		}
	}
	for key, value := range values {
		values[key] = unquote(value)
	}
	return values, nil
}
