// Package rollout is the role pod_security: it runs the module of that name on the
// controller and, between labelling and handing over, gives the API servers their
// cluster-wide default one at a time. It never talks to the Kubernetes API itself.
package rollout

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/internal/sys/launch"
)

// Operation is what the role runs.
func Operation(ctx context.Context, job *site.Job) (*site.Result, error) {
	return run(ctx, job, callModule)
}

// callModule runs the module, which is in a binary of its own, as a child process.
func callModule(ctx context.Context, args []byte) ([]byte, error) {
	binary, err := launch.Binary(ctx, "certwright-pod-security", launch.Native)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, binary, "module", "pod_security", "-")
	// An interrupt lets it clear its probes away.
	cmd.Stdin, cmd.Cancel = bytes.NewReader(args), func() error { return cmd.Process.Signal(os.Interrupt) }
	out, err := cmd.Output()
	if len(out) == 0 {
		return nil, fmt.Errorf("%s gave no answer: %w", binary, err)
	}
	return out, nil
}

type rollout struct {
	job    *site.Job
	api    func(context.Context, []byte) ([]byte, error)
	result *site.Result
	// options are the module's, as the variables give them. The module checks them.
	options map[string]any
	// findings are the hosts', and doubts say what could not be learnt from them.
	findings wire.Findings
	doubts   []string
}

// An outcome is what the role reads of the module's result.
type outcome struct {
	Failed, Ready, Rancher bool
	Msg                    string
	Changes                []change.Change
	Warnings, Report       []string
	Default                wire.AdmissionDefault
}

func run(ctx context.Context, job *site.Job, api func(context.Context, []byte) ([]byte, error)) (*site.Result, error) {
	r := &rollout{job: job, api: api, options: map[string]any{}, result: &site.Result{Place: "cluster", Hosts: map[string]*site.HostResult{}}}
	if len(job.Selected) == 0 {
		return r.result, nil
	}
	vars := config.HostVars(job.Inventory.Hosts[job.Selected[0]])
	for _, name := range config.PodSecurityOptions {
		if value, _ := vars.Raw(name); value != nil {
			r.options[strings.TrimPrefix(name, "pod_security_")] = value
		}
	}
	state := vars.String("pod_security_state")
	if vars.Err != nil {
		return nil, vars.Err
	}
	servers, err := findServers(job)
	if err != nil && state == wire.SecurityMigrated {
		return r.result, fmt.Errorf("%w. Without hosts, use the module pod_security", err)
	}
	if err == nil {
		if _, named := r.options["api_servers"]; !named {
			r.options["api_servers"] = servers.urls()
		}
		err = r.inspect(ctx, servers)
	}
	if err := r.identified(err, state); err != nil {
		return r.result, err
	}
	if state == wire.SecurityMigrated {
		return r.result, r.migrate(ctx, servers)
	}
	return r.result, r.step(ctx, nil)
}

// ask runs the module, with some options overridden.
func (r *rollout) ask(ctx context.Context, check bool, overrides map[string]any) (*outcome, error) {
	options := maps.Clone(r.options)
	options["servers"] = r.findings
	maps.Copy(options, overrides)
	options["_ansible_check_mode"], options["_ansible_diff"] = check, r.job.Diff
	args, err := json.Marshal(options)
	if err != nil {
		return nil, err
	}
	out, err := r.api(ctx, args)
	if err != nil {
		return nil, err
	}
	o := &outcome{}
	err = json.Unmarshal(out, o)
	o.Msg = words.Rename(o.Msg, variableFor)
	for _, lines := range [][]string{o.Warnings, o.Report} {
		for i := range lines {
			lines[i] = words.Rename(lines[i], variableFor)
		}
	}
	if o.Failed {
		return o, errors.New(o.Msg)
	} else if err != nil {
		return nil, fmt.Errorf("the answer of pod_security is damaged: %w", err)
	}
	return o, nil
}

// variableFor returns the role's variable for one of the module's options, unless that is also a plain word.
func variableFor(option string) string {
	if variable := "pod_security_" + option; strings.Contains(option, "_") && slices.Contains(config.PodSecurityOptions, variable) {
		return variable
	}
	return ""
}

// step is ask for a call that counts.
func (r *rollout) step(ctx context.Context, overrides map[string]any) error {
	o, err := r.ask(ctx, r.job.Check, overrides)
	if o == nil {
		return err
	}
	r.result.Changes, r.result.Warnings, r.result.Report = append(r.result.Changes, o.Changes...), slices.Concat(r.doubts, o.Warnings), o.Report
	for _, name := range r.job.Selected {
		r.host(name).Facts = map[string]any{"pod_security_ready": o.Ready}
	}
	return err
}

func (r *rollout) host(name string) *site.HostResult {
	if r.result.Hosts[name] == nil {
		r.result.Hosts[name] = &site.HostResult{}
	}
	return r.result.Hosts[name]
}

// migrate labels first: a default that came before the labels would stop workloads.
func (r *rollout) migrate(ctx context.Context, servers *servers) error {
	// A rehearsal checks the options and permissions of every step. Blockers get their turn later.
	plan, err := r.ask(ctx, true, map[string]any{"accept_blockers": []string{"all"}})
	if err != nil {
		return err
	}
	servers.wanted = plan.Default
	if !plan.Rancher {
		if err := servers.survey(ctx); err != nil {
			return err
		}
	}
	if plan.Rancher || servers.rancher() {
		err := r.step(ctx, nil)
		if err != nil && !plan.Rancher {
			r.result.Report = append(r.result.Report, "", "Rancher owns the servers' configuration, so the role leaves them alone.")
			r.result.Report = append(r.result.Report, strings.Split(plan.Default.RancherChange(r.findings.RancherFile), "\n")...)
		}
		return err
	}
	todo, waiting := servers.outdated(ctx)
	if len(todo) > 0 {
		if err := servers.spare(todo[0]); err != nil {
			return err
		}
	}
	if r.job.Check {
		for _, m := range todo {
			r.host(m.Name).Changes = servers.plans[m.Name].Changes
		}
		return r.step(ctx, nil)
	}
	// It comes before the labels, so that a run which is turned away has changed nothing.
	var lease *roll.Lease
	if len(todo) > 0 {
		lease, err = servers.Borrow(ctx)
		defer lease.Release(ctx)
		if err := cmp.Or(err, lease.Hold(ctx)); err != nil {
			return err
		}
	}
	if len(todo)+len(waiting) > 0 {
		if err := r.step(ctx, map[string]any{"state": wire.SecurityLabelled, "helm_upgrade": false}); err != nil {
			return err
		}
	}
	for _, m := range todo {
		if err = lease.Hold(ctx); err == nil {
			r.host(m.Name).Changes, err = servers.update(ctx, m)
		}
		if err != nil {
			return errors.Join(fmt.Errorf("host %s: %w", m.Name, err), errors.New("no further server was touched, and PSP is as it was; run again to resume"))
		}
	}
	lease.Release(ctx) // Helm may take long, and restarts no server.
	if len(waiting) > 0 {
		r.result.Warnings = append(r.result.Warnings, "PSP is not handed over until these servers, which this run leaves out, have the default too: "+strings.Join(waiting.Names(), ", "))
		return nil
	}
	if len(todo) > 0 {
		if err := r.identified(r.inspect(ctx, servers), wire.SecurityMigrated); err != nil {
			return err
		}
	}
	return r.step(ctx, nil)
}
