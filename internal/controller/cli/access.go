package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/controller/access"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/pki"
)

func accessCommand() Command {
	const statuses = "Exit status: 0 success; 1 failure, with what is and is not done; 2 wrong usage; 130 interrupted."
	return Command{
		Name: "access", Summary: "Give people rights in the cluster that can be taken back",
		Description: `A grant is a short certificate with a group of its own, and a binding of that group to a role.
These commands reach the API through a control-plane host. Each also deletes the bindings of grants that have ended.`,
		Sub: []Command{{
			Name: "grant", Usage: "USER -i INVENTORY --out FILE [flags]", Summary: "Write a kubeconfig for a person, and bind it to a role",
			Description: "Each call makes a new grant, and leaves the person's earlier ones in force.\n\n" + statuses,
			Examples: `certwright access grant jo -i inventory.yml --for 8h --out jo.conf --cluster-role view
certwright access grant jo -i inventory.yml --out jo.conf --cluster-role edit --namespace shop
certwright access grant sam -i inventory.yml --out sam.conf --csr sam.csr --role deployer --namespace shop`,
			Setup: grantSetup,
		}, {
			Name: "list", Usage: "-i INVENTORY [flags]", Summary: "Show the grants that are in force",
			Description: "Reads them from the cluster, and needs no CA host.\n\n" + statuses,
			Examples:    "certwright access list -i inventory.yml",
			Setup:       listGrantsSetup,
		}, {
			Name: "revoke", Usage: "USER -i INVENTORY [flags]", Summary: "Take a person's grants back at once",
			Description: "Deletes the grants' bindings. The certificates still log in until they end, so it also lists\nany other binding to the person's name.\n\n" + statuses,
			Examples:    "certwright access revoke jo -i inventory.yml --reason 'left the team'",
			Setup: func(flags *pflag.FlagSet) Run {
				id := flags.String("grant", "", "take back only the grant with this `ID`, as list shows it")
				return forUser(flags, access.Revoke, func() (map[string]any, error) {
					if flags.Changed("grant") && *id == "" {
						return nil, Usagef("--grant is empty; give an ID, or leave the flag out to take back all of the person's grants")
					}
					return map[string]any{"pki_user_grant": *id}, nil
				})
			},
		}},
	}
}

// forUser runs an operation for the person that the argument names. Variables turns the command's own flags into the playbook's variables.
func forUser(flags *pflag.FlagSet, operation site.Operation, variables func() (map[string]any, error)) Run {
	hosts := addJobFlags(flags)
	run := hosts.addOperation(operation, false)
	return func(ctx context.Context, env *Env, args []string) (err error) {
		if len(args) != 1 || args[0] == "" {
			return Usagef("name one person, in quotes if the name has spaces")
		}
		if hosts.overrides, err = variables(); err != nil {
			return err
		}
		hosts.override("pki_user", args[0])
		return run(ctx, env, nil)
	}
}

func grantSetup(flags *pflag.FlagSet) Run {
	lifetime := flags.String("for", "", "how long the grant lasts, as a `DURATION` such as 30m or 2d (default 8h, or pki_user_valid_for)")
	out := flags.String("out", "", "write the kubeconfig to `FILE`")
	csr := flags.String("csr", "", "certify the key of the request in `FILE`, which then never leaves its owner")
	clusterRole := flags.String("cluster-role", "", "bind the ClusterRole `NAME`, in all namespaces unless --namespace is given")
	role := flags.String("role", "", "bind the Role `NAME` of --namespace")
	namespace := flags.StringP("namespace", "n", "", "grant the role only in the namespace `NAME`")
	return forUser(flags, access.Grant, func() (map[string]any, error) {
		_, badLifetime := pki.ParseDuration(*lifetime)
		switch {
		case *out == "":
			return nil, Usagef("--out is required; name the kubeconfig to write")
		case badLifetime != nil:
			return nil, Usagef("--for: %w", badLifetime)
		case *role != "" && *clusterRole != "":
			return nil, Usagef("a grant has one role; give either --role or --cluster-role")
		case *role != "" && *namespace == "":
			return nil, Usagef("--role needs --namespace; for a role of the whole cluster, use --cluster-role")
		// A script's unset variable must not widen the grant to the whole cluster, or make a key here.
		case flags.Changed("namespace") && *namespace == "", flags.Changed("csr") && *csr == "":
			return nil, Usagef("--namespace or --csr is empty; give it a value, or leave it out")
		}
		// What the inventory says for the playbooks has no part in whom a command gives what.
		set := map[string]any{
			"pki_user_dest": *out, "pki_user_csr": *csr, "pki_user_role": *role, "pki_user_cluster_role": *clusterRole, "pki_user_namespace": *namespace,
			"pki_user_groups": nil, "pki_user_merge": false, "pki_user_force": true,
		}
		if *lifetime != "" {
			set["pki_user_valid_for"] = *lifetime
		}
		return set, nil
	})
}

func listGrantsSetup(flags *pflag.FlagSet) Run {
	hosts := addJobFlags(flags)
	format := flags.String("format", "table", "`FORMAT` of the list: table or json")
	check := flags.BoolP("check", "C", false, "leave the bindings of grants that have ended")
	return func(ctx context.Context, env *Env, args []string) error {
		if err := checkFormat(*format, "table", "json"); err != nil {
			return err
		}
		job, done, err := hosts.job(ctx, env, args)
		if err != nil {
			return err
		}
		job.Check = *check
		grants, result, err := access.List(ctx, job)
		if done(); ctx.Err() != nil {
			return &ExitError{Status: statusInterrupted, Err: err}
		} else if err != nil {
			return err
		}
		env.warn(result.Warnings...)
		if *format == "json" {
			return json.NewEncoder(env.Stdout).Encode(grants)
		}
		_, err = fmt.Fprint(env.Stdout, access.Table(grants))
		return err
	}
}
