package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/kubeapi"
	"github.com/certwright/certwright/internal/sys/replace"
)

// Repair takes the policies out of the revisions that Helm reads next. Each record is
// first saved in dir, in a form that "kubectl replace -f" puts back. It returns those files.
func (r *Release) Repair(ctx context.Context, c *kubeapi.Client, dir string) (backups []string, err error) {
	if err := disk.Mkdir(dir, 0o700, nil); err != nil {
		return nil, fmt.Errorf("cannot make backup_dir: %w", err)
	}
	for _, name := range r.records {
		backup, err := r.repairRecord(ctx, c, name, dir)
		if err != nil {
			return backups, fmt.Errorf("cannot repair release %s: %w", r.ID(), err)
		}
		backups = append(backups, backup)
	}
	return backups, nil
}

func (r *Release) repairRecord(ctx context.Context, c *kubeapi.Client, name, dir string) (backup string, err error) {
	path := r.Store.Path(r.Namespace, name)
	var object, content map[string]any
	if err := c.Get(ctx, path, &object); err != nil {
		return "", err
	}
	if err := decode(r.Store, text(object, "data", "release"), &content); err != nil {
		return "", err
	}
	strip(content)
	repaired, err := encode(r.Store, content)
	if err != nil {
		return "", err
	}

	version := text(object, "metadata", "resourceVersion")
	// The UID keeps two clusters' backups apart, and the version two states of one record.
	backup = filepath.Join(dir, fmt.Sprintf("%s_%s_%.8s-%s.json", r.Namespace, name, text(object, "metadata", "uid"), version))
	unstructured.RemoveNestedField(object, "metadata", "resourceVersion")
	unstructured.RemoveNestedField(object, "metadata", "managedFields")
	saved, err := json.Marshal(object)
	if err != nil {
		return "", err
	}
	output := replace.Output{What: "the backup of a release", Ours: func(string) bool { return true }}
	if _, err := output.Write(disk.File{Path: backup, Data: saved, Mode: 0o600}, clock.Now(ctx)); err != nil {
		return "", err
	}
	patch := map[string]any{"metadata": map[string]string{"resourceVersion": version}, "data": map[string]string{"release": repaired}}
	return backup, c.Patch(ctx, path, patch)
}

// strip edits the decoded JSON in place, so that fields unknown here survive.
func strip(content map[string]any) {
	content["manifest"], _ = withoutPolicies(text(content, "manifest"))
	if hooks, ok := content["hooks"].([]any); ok {
		content["hooks"] = slices.DeleteFunc(hooks, func(hook any) bool {
			rest, names := withoutPolicies(text(hook, "manifest"))
			if fields, ok := hook.(map[string]any); ok {
				fields["manifest"] = rest
			}
			return len(names) > 0 && text(hook, "kind") == policyKind
		})
	}
}
