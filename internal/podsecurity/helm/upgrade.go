package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/certwright/certwright/internal/sys/kubeapi"
)

// An Upgrader turns releases' policies off with the helm program.
type Upgrader struct {
	Client              *kubeapi.Client
	Kubeconfig, Context string
	// Charts gives a chart's reference, by a release's ID or by the chart's name. Helm
	// does not record where a chart came from.
	Charts map[string]string
}

func (u *Upgrader) reference(r *Release) string { return cmp.Or(u.Charts[r.ID()], u.Charts[r.Chart]) }

func (u *Upgrader) arguments(r *Release, chart string) []string {
	args := []string{"upgrade", r.Name, chart, "--namespace", r.Namespace, "--version", r.Version, "--reuse-values"}
	for _, name := range r.Switches {
		args = append(args, "--set", name+"=false")
	}
	if u.Kubeconfig != "" {
		args = append(args, "--kubeconfig", u.Kubeconfig)
	}
	if u.Context != "" {
		args = append(args, "--kube-context", u.Context)
	}
	return args
}

// Command returns the shell command that upgrades the release to the same chart with its
// policies off, or "" if no value is known to do that. REPO stands for an unknown repository.
func (u *Upgrader) Command(r *Release) string {
	if len(r.Switches) == 0 {
		return ""
	}
	words := []string{"helm"}
	if r.Store == kubeapi.ConfigMaps {
		words = []string{"HELM_DRIVER=configmap", "helm"}
	}
	return shellescape.QuoteCommand(append(words, u.arguments(r, cmp.Or(u.reference(r), path.Join(cmp.Or(r.repository, "REPO"), r.Chart)))...))
}

// Obstacle says why Upgrade cannot work, or returns nil.
func (u *Upgrader) Obstacle(r *Release) error {
	switch {
	case r.Unreadable != "" || r.Pending:
		return r.Obstacle()
	case strings.HasPrefix(r.Name, "-"):
		return fmt.Errorf("release %s has a name that Helm does not allow", r.ID())
	case len(r.Switches) == 0:
		return fmt.Errorf("release %s: no value of chart %s is known to turn its PSP off; upgrade it by hand to a version without one", r.ID(), r.Chart)
	case r.subcharts && u.reference(r) == "":
		return fmt.Errorf("release %s: Helm keeps no copy of the subcharts of %s; give the chart's reference in helm_charts", r.ID(), r.Chart)
	}
	return nil
}

// Obstacle says why the release must not be touched, or returns nil.
func (r *Release) Obstacle() error {
	switch {
	case r.Unreadable != "":
		return fmt.Errorf("release %s: %s; restore or delete it", r.ID(), r.Unreadable)
	case r.Pending:
		return fmt.Errorf("release %s is in the middle of a Helm operation; let it finish, or roll it back", r.ID())
	}
	return nil
}

// Upgrade runs the release's command. Without a reference it uses the copy of the chart
// that the release holds, so that nothing changes but the switches.
func (u *Upgrader) Upgrade(ctx context.Context, r *Release) error {
	chart := u.reference(r)
	if chart == "" {
		dir, err := os.MkdirTemp("", "certwright-chart-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		if err := u.unpack(ctx, r, dir); err != nil {
			return fmt.Errorf("release %s: cannot unpack its chart (%w); give the chart's reference in helm_charts", r.ID(), err)
		}
		chart = dir
	}
	command := exec.CommandContext(ctx, "helm", u.arguments(r, chart)...)
	// Interrupted, Helm marks the revision as failed. Killed, it would leave it pending.
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	command.Env = append(os.Environ(), "HELM_DRIVER="+strings.TrimSuffix(r.Store.Name, "s"))
	// Standard output has the chart's notes, where passwords are often printed.
	var complaint strings.Builder
	command.Stderr = &complaint
	if err := command.Run(); err != nil {
		return fmt.Errorf("release %s: helm upgrade failed (%w): %.2000s", r.ID(), err, strings.TrimSpace(complaint.String()))
	}
	return nil
}

func (u *Upgrader) unpack(ctx context.Context, r *Release, dir string) error {
	var stored record
	live := r.Store.Path(r.Namespace, r.records[len(r.records)-1])
	if err := u.Client.Get(ctx, live, &stored); err != nil {
		return err
	}
	var rev revision
	if err := decode(r.Store, stored.Data.Release, &rev); err != nil {
		return err
	}
	files := slices.Concat(rev.Chart.Templates, rev.Chart.Files)
	if len(rev.Chart.Schema) > 0 {
		files = append(files, file{"values.schema.json", rev.Chart.Schema})
	}
	for name, content := range map[string]any{"Chart.yaml": rev.Chart.Metadata, "values.yaml": rev.Chart.Values} {
		data, err := json.Marshal(content)
		if err != nil {
			return err
		}
		files = append(files, file{name, data})
	}
	// The names come from the cluster, and a Root keeps them inside the folder.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for _, f := range files {
		if err := cmp.Or(root.MkdirAll(filepath.Dir(f.Name), 0o700), root.WriteFile(f.Name, f.Data, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
