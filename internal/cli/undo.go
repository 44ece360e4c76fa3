package cli

import "github.com/certwright/certwright/internal/fleet"

func undoCommand() Command {
	return Command{
		Name: "undo", Usage: "-i INVENTORY [flags]", Summary: "Put back the files that each host's last change replaced",
		Description: `Does what the playbook certwright.kube.undo does. It needs no CA host and restarts nothing.
It removes no file, drops no key that may be in use, and brings back nothing that has expired.
Each host's last change may be an old one, so name the hosts with --limit, or look first with
--check --diff. Correct the inventory too, or the next apply makes the same change again.

` + operationStatusHelp,
		Examples: `certwright undo -i inventory.yml --check --diff
certwright undo -i inventory.yml --limit etcd2`,
		Setup: operationSetup(fleet.Undo, false),
	}
}
