// Package rollout is the role pod_security: it runs the module of that name on the
// controller and, between labelling and handing over, gives the API servers their
// cluster-wide default one at a time. It never talks to the Kubernetes API itself.
package rollout

import (
	"bytes"
	"cmp"
	"context"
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
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/node/admission"
	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/internal/sys/launch"
)

// Operation is what the role runs.
func Operation(ctx context.Context, job *site.Job) (*site.Result, error) {
	return run(ctx, job, controller{})
}

// controller runs modules of the second binary as a child process.
type controller struct{}

func (controller) Call(ctx context.Context, _, module string, args []byte) ([]byte, error) {
	binary, err := launch.Binary(ctx, "certwright-pod-security", launch.Native)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, binary, "module", module, "-")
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
	api    transport.Transport
	result *site.Result
	// options are the module's, as the variables give them. The module checks them.
	options map[string]any
	// findings are the hosts', and doubts say what could not be learnt from them.
	findings podsecurity.Findings
	doubts   []string
}

type outcome struct {
	podsecurity.Outcome
	Warnings []string `json:"warnings"`
}

func run(ctx context.Context, job *site.Job, api transport.Transport) (*site.Result, error) {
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
	if err != nil && state == podsecurity.Migrated {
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
	if state == podsecurity.Migrated {
		return r.result, r.migrate(ctx, servers)
	}
	return r.result, r.step(ctx, nil)
}

// ask runs the module, with some options overridden.
func (r *rollout) ask(ctx context.Context, check bool, overrides map[string]any) (*outcome, error) {
	options := maps.Clone(r.options)
	options["servers"] = r.findings
	maps.Copy(options, overrides)
	return site.Call[outcome](ctx, &site.Job{Transport: r.api, Check: check, Diff: r.job.Diff}, "localhost", "pod_security", options)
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
			r.result.Report = append(r.result.Report, strings.Split(admission.RancherChange(plan.Default, r.findings.RancherFile), "\n")...)
		}
		return err
	}
	todo, waiting := servers.outdated()
	if len(todo) > 0 {
		if err := servers.spare(todo[0]); err != nil {
			return err
		}
	}
	if r.job.Check {
		for _, name := range todo {
			r.host(name).Changes = servers.status[name].Changes
		}
		return r.step(ctx, nil)
	}
	// It comes before the labels, so that a run which is turned away has changed nothing.
	var lease *roll.Lease
	if len(todo) > 0 {
		fleet, err := roll.NewFleet(servers.run, "pod_security")
		if err != nil {
			return err
		}
		lease, err = fleet.Borrow(ctx)
		defer lease.Release(ctx)
		if err := cmp.Or(err, lease.Hold(ctx)); err != nil {
			return err
		}
	}
	if len(todo)+len(waiting) > 0 {
		if err := r.step(ctx, map[string]any{"state": podsecurity.Labelled, "helm_upgrade": false}); err != nil {
			return err
		}
	}
	for _, name := range todo {
		if err = lease.Hold(ctx); err == nil {
			r.host(name).Changes, err = servers.update(ctx, name)
		}
		if err != nil {
			return errors.Join(fmt.Errorf("host %s: %w", name, err), errors.New("no further server was touched, and PSP is as it was; run again to resume"))
		}
	}
	lease.Release(ctx) // Helm may take long, and restarts no server.
	if len(waiting) > 0 {
		r.result.Warnings = append(r.result.Warnings, "PSP is not handed over until these servers, which this run leaves out, have the default too: "+strings.Join(waiting, ", "))
		return nil
	}
	if len(todo) > 0 {
		if err := r.identified(r.inspect(ctx, servers), podsecurity.Migrated); err != nil {
			return err
		}
	}
	return r.step(ctx, nil)
}
