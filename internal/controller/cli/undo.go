package cli

import "github.com/certwright/certwright/internal/controller/site"

func undoCommand() Command {
	return Command{
		Name: "undo", Usage: "-i INVENTORY [flags]", Summary: "Put back the files that the last run replaced",
		Description: `Does what the playbook certwright.kube.undo does. It restarts nothing, and works without the
CA host. It removes no file, drops no key that may be in use, and brings back nothing that has
expired, was revoked or was dropped. With --limit, each of those hosts goes back one change,
however old. Correct the inventory too, or the next apply makes the same change again.

` + operationStatusHelp,
		Examples: `certwright undo -i inventory.yml --check --diff
certwright undo -i inventory.yml --limit etcd2`,
		Setup: operationSetup(site.Undo),
	}
}
