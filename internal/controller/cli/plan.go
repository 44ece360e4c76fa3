package cli

import "github.com/certwright/certwright/internal/controller/site"

func planCommand() Command {
	return Command{
		Name: "plan", Usage: "-i INVENTORY [flags]", Summary: "Show what apply would change, and why",
		Description: `Compares each host's certificates, keys and kubeconfigs with the inventory, over SSH and
without Ansible. It writes nothing but the cached copy of this binary on each host.

` + operationStatusHelp,
		Examples: `certwright plan -i inventory.yml
certwright plan -i hosts.ini --limit 'etcd:!etcd3' --diff
certwright plan -i inventory/ --format json --exit-code`,
		Setup: operationSetup(site.Site, true),
	}
}

func applyCommand() Command {
	return Command{
		Name: "apply", Usage: "-i INVENTORY [flags]", Summary: "Make every host's certificates and keys right",
		Description: `Does what the playbook certwright.kube.site does, over SSH and without Ansible. It restarts
nothing. A host that fails does not stop the others, and after Ctrl-C the next run finishes.

` + operationStatusHelp,
		Examples: `certwright apply -i inventory.yml
certwright apply -i hosts.ini --limit etcd4 --user deploy --become
certwright apply -i inventory.yml -e pki_adopt=true
certwright apply -i aws_ec2.yml --via-ansible`,
		Setup: operationSetup(site.Site, false),
	}
}
