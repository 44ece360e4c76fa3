package cli

import (
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/site"
)

func planCommand() Command {
	return Command{
		Name: "plan", Usage: "-i INVENTORY [flags]", Summary: "Show what apply would change, and why",
		Description: `Compares each host's certificates, keys and kubeconfigs with the inventory, over SSH and
without Ansible. It writes nothing but the cached copy of this binary on each host.

` + operationStatusHelp,
		Examples: `certwright plan -i inventory.yml
certwright plan -i hosts.ini --limit 'etcd:!etcd3' --diff
certwright plan -i inventory/ --format json --exit-code
certwright plan -i inventory.yml --out plan.json
certwright plan --clusters 'inventories/*/hosts.yml'`,
		Setup: siteSetup(true, "out", "pki_plan_out", "also save the plan to `FILE`, for apply --plan"),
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
certwright apply -i inventory.yml --plan plan.json
certwright apply -i inventory.yml -e pki_adopt=true
certwright apply -i aws_ec2.yml --via-ansible`,
		Setup: siteSetup(false, "plan", "pki_plan", "make the changes of the saved plan in `FILE` and no other, or else show the difference"),
	}
}

// siteSetup is the Setup of plan and of apply, each of which has a flag for the file of a saved plan.
func siteSetup(preview bool, flag, variable, usage string) func(*pflag.FlagSet) Run {
	return func(flags *pflag.FlagSet) Run {
		hosts := addJobFlags(flags)
		run := hosts.addOperation(record.Keeping(site.Site), preview)
		file := flags.String(flag, "", usage)
		return func(ctx context.Context, env *Env, args []string) error {
			// An unset shell variable must not turn an approved change into any change.
			if flags.Changed(flag) && strings.TrimSpace(*file) == "" {
				return Usagef("--%s is empty; name the plan's file", flag)
			}
			if *file != "" && hosts.many() {
				return Usagef("--out saves the plan of one cluster; give -i in place of --clusters")
			}
			hosts.override(variable, *file)
			return run(ctx, env, args)
		}
	}
}
