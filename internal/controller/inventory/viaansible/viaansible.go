// Package viaansible has Ansible resolve an inventory, with its filters, lookups, scripts
// and plugins. No host is called, and no resolved value touches the disk.
package viaansible

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/plugins"
)

//go:embed resolve.py
var action []byte

// settings make Ansible stop where it would carry on with fewer hosts, and ask for no login.
var settings = []string{
	"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=true", "ANSIBLE_INVENTORY_UNPARSED_FAILED=true",
	"ANSIBLE_ASK_PASS=false", "ANSIBLE_BECOME_ASK_PASS=false", "ANSIBLE_NOCOLOR=true",
}

// Load runs the program ansible with args, which name the inventory and what opens it.
// Defaults are the variables that anything else overrides.
func Load(ctx context.Context, args []string, wants inventory.Wants, defaults map[string]any) (*inventory.Inventory, error) {
	folder, err := os.MkdirTemp("", "certwright-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	answer, err := prepare(folder, wants)
	if err != nil {
		return nil, err
	}
	defer answer.Close()

	var inv *inventory.Inventory
	read := make(chan error, 1)
	go func() {
		decoder := json.NewDecoder(answer)
		decoder.UseNumber()
		read <- decoder.Decode(&inv)
	}()
	ansible := exec.CommandContext(ctx, "ansible", append([]string{"localhost", "--module-name", "certwright_resolve"}, args...)...)
	ansible.Env = append(append(os.Environ(), settings...), "ANSIBLE_ACTION_PLUGINS="+folder)
	ansible.Stdin = os.Stdin
	if said, err := ansible.CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("--via-ansible needs the program ansible on PATH; install ansible-core")
	} else if err != nil {
		return nil, errors.New(complaint(said))
	}
	// This ends the wait if Ansible wrote nothing.
	if _, err := answer.WriteString("\nnull\n"); err != nil {
		return nil, err
	}
	if err := <-read; err != nil || inv == nil || len(inv.Groups["all"]) == 0 {
		return nil, errors.New("the inventory has no hosts, as Ansible reads it; check it with ansible-inventory --graph")
	}
	for name, host := range inv.Hosts {
		vars := maps.Clone(defaults)
		for name, value := range vars {
			vars[name] = fmt.Sprint(value)
		}
		maps.Copy(vars, host.Vars)
		host.Name, host.Vars = name, vars
	}
	return inv, nil
}

// prepare writes the action plugin into the folder, and returns the pipe for its answer.
func prepare(folder string, wants inventory.Wants) (*os.File, error) {
	text, err := json.Marshal(wants)
	answer := filepath.Join(folder, "answer")
	if err := errors.Join(err,
		os.CopyFS(folder, plugins.Utils),
		os.WriteFile(filepath.Join(folder, "certwright_resolve.py"), action, 0o600),
		os.WriteFile(filepath.Join(folder, "wants.json"), text, 0o600),
		syscall.Mkfifo(answer, 0o600),
	); err != nil {
		return nil, err
	}
	return os.OpenFile(answer, os.O_RDWR, 0)
}

// place matches where Ansible names a file that it cannot read, and perhaps the line.
var place = lazy.Regexp(`(?:Origin:|be\s+in|inventory\s+source)\s+'?(/[^\s':]+)(?:':\s+line\s+|:)?(\d*)`)

// complaint words what Ansible said. Its own text quotes lines and values, which may be secrets.
func complaint(said []byte) string {
	text := "Ansible cannot read the inventory"
	if m := place().FindSubmatch(said); m != nil {
		if text += ": it stops at " + string(m[1]); len(m[2]) > 0 {
			text += ", line " + string(m[2])
		}
	}
	if bytes.Contains(bytes.ToLower(said), []byte("vault secret")) {
		text += "; no vault password that was given opens it, so check --vault-password-file, --vault-id or --ask-vault-pass"
	}
	return text + "; ansible-inventory --list, with the same inventory, gives its own message"
}
