package cli

import (
	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/rotate"
)

func renewCommand() Command {
	return Command{
		Name: "renew", Usage: "-i INVENTORY [flags]", Summary: "Reissue what is due, and restart one member at a time",
		Description: `Does what the playbook certwright.kube.renew does, over SSH and without Ansible. It restarts only
what runs with old files. A member that does not come back gets its old files again, and the run stops.

` + operationStatusHelp,
		Examples: `certwright renew -i inventory.yml --check
certwright renew -i inventory.yml -e pki_force=true`,
		Setup: operationSetup(record.Keeping(rotate.Renew)),
	}
}

func rotateCACommand() Command {
	return Command{
		Name: "rotate-ca", Usage: "-i INVENTORY [flags]", Summary: "Replace CAs without downtime",
		Description: `Does what the playbook certwright.kube.rotate_ca does: everyone trusts both CAs, leaves move to
the new one, and the old one is dropped. It resumes a rotation that is under way, and otherwise starts one.

` + operationStatusHelp,
		Examples: `certwright rotate-ca -i inventory.yml --check
certwright rotate-ca -i inventory.yml -e pki_rotate_cas=etcd/ca
certwright rotate-ca -i inventory.yml -e pki_rotation_pause_after=switch
certwright rotate-ca -i inventory.yml -e pki_rotation_abandon=true`,
		Setup: operationSetup(record.Rotating(rotate.CAs)),
	}
}

func rotateSecretsCommand() Command {
	return Command{
		Name: "rotate-secrets", Usage: "-i INVENTORY [flags]", Summary: "Replace the service-account key and the encryption key",
		Description: `Does what the playbook certwright.kube.rotate_secrets does. The old service-account key is accepted
for another day (pki_token_overlap), after which a second run drops it.

` + operationStatusHelp,
		Examples: `certwright rotate-secrets -i inventory.yml
certwright rotate-secrets -i inventory.yml -e pki_rotate_secrets=encryption`,
		Setup: operationSetup(record.Rotating(rotate.Secrets)),
	}
}
